import json
import shutil
from pathlib import Path

import pytest
from pycocoevalcap.cider.cider import Cider as CocoCider
from pycocoevalcap.meteor import meteor

from preprocessing.datasets import load_dataset
from trainer.metrics.bootstrap import interval
from trainer.metrics.cider import Cider
from trainer.metrics.coco import METRICS, Meteor, Scorer
from trainer.training.self_critical import with_end

PUBLISHED = {
    "msvd-scn": [51.10, 33.54, 70.55, 77.67],
    "msvd-lstm": [37.97, 30.02, 64.64, 60.42],
    "msvd-sgcap": [50.13, 38.04, 71.92, 91.52],
    "msrvtt-lstm": [39.67, 27.27, 59.68, 46.52],
}
REFERENCES = "a\ta dog runs fast\na\tthe dog is running\nb\ta cat sleeps on a bed\nc\ta man sings\n"


@pytest.fixture
def evaluate(cutline, tmp_path):
    def run(predictions, *flags):
        (tmp_path / "said").write_text(predictions)
        (tmp_path / "truth").write_text(REFERENCES)
        files = "--predictions", tmp_path / "said", "--references", tmp_path / "truth"
        return cutline("evaluate", *files, "--json", *flags)

    return run


def published_scores(cutline, shared, system):
    references = (
        "msvd/sents_test_lc_nopunc.txt" if "msvd" in system else "msrvtt/test_videodatainfo.json"
    )
    files = f"--predictions={shared}/published/{system}.tsv", f"--references={shared / references}"
    return cutline("evaluate", *files, "--json")


@pytest.fixture(scope="module")
def running_meteor(java):
    """It takes longer to load its paraphrases than to score a test split."""
    return Meteor()


@pytest.mark.parametrize("system", PUBLISHED)
def test_published_scores_are_reproduced(cutline, shared, running_meteor, monkeypatch, system):
    monkeypatch.setattr("trainer.metrics.coco.Meteor", lambda: running_meteor)
    scores = json.loads(published_scores(cutline, shared, system).out)
    assert [round(scores[metric], 2) for metric in METRICS] == PUBLISHED[system]


@pytest.mark.slow
def test_without_java_three_scores_remain(cutline, shared, no_java):
    result = published_scores(cutline, shared, "msvd-scn")
    scores = json.loads(result.out)
    assert [scores[m] and round(scores[m], 1) for m in METRICS] == [51.1, None, 70.6, 77.7]
    assert scores["tokenizer"] == "nltk" and "install a Java runtime" in result.err


def test_meteor_survives_its_traps(java, tmp_path, monkeypatch):
    spaced = shutil.copytree(Path(meteor.__file__).parent, tmp_path / "a space")
    monkeypatch.setattr(meteor, "__file__", str(spaced / "meteor.py"))
    monkeypatch.setenv("JAVA_TOOL_OPTIONS", "-Duser.language=de -Duser.country=DE")
    said = {"a": "a dog\r\nruns ||| fast", "b": "un café\u2028noir", "c": "two\x85men"}
    truth = {"a": ["a dog ||| runs\rfast"], "b": ["un café noir"], "c": ["two men"]}
    scores = Scorer().scores(said, truth)
    assert scores["METEOR"] == scores["ROUGE-L"] == pytest.approx(100)


def test_a_subset_keeps_the_frequencies_of_all_references(evaluate, no_java):
    lines = ["a\ta dog runs\n", "b\ta cat\n", "c\ta man sings\n"]
    each = [json.loads(evaluate(line, "--subset").out)["CIDEr"] for line in lines]
    assert min(each) > 0
    assert json.loads(evaluate("".join(lines)).out)["CIDEr"] == pytest.approx(sum(each) / 3)


@pytest.mark.parametrize(
    ("predictions", "words"),
    [
        ("a\tx\nb\tx\n", ["missing", "c", "--subset"]),
        ("a\tx\nb\tx\nc\tx\nd\tx\n", ["not in", "d"]),
        ("a\tx\nb\tx\nc\tx\na\ty\n", ["line 4", "duplicate"]),
    ],
)
def test_a_mismatch_is_never_scored(evaluate, predictions, words):
    evaluate(predictions).refused(*words)


def test_our_cider_is_pycocoevalcaps(tiny_shapes):
    references = load_dataset("shapes", tiny_shapes).references("train")
    texts = list(references.values())
    said = {clip: texts[n - n % 2][0] for n, clip in enumerate(references)}
    fast = Cider([[caption.split() for caption in clip] for clip in texts])
    found = [fast.score(n, caption.split()) for n, caption in enumerate(said.values())]
    truth = {clip: list(own) for clip, own in references.items()}
    theirs = CocoCider().compute_score(truth, {clip: [text] for clip, text in said.items()})[1]
    assert found == pytest.approx(100 * theirs)


def test_counting_the_end_stops_a_dangling_phrase_from_paying():
    clip = [f"a man plays with a {toy}" for toy in ("ball", "dog", "kite")] + ["a man plays"] * 2
    clips = [clip, *([f"the {n} sleeps"] for n in range(9))]
    for split, dangling_wins in (str.split, True), (with_end, False):
        cider = Cider([[split(caption) for caption in own] for own in clips])
        dangling, whole = (
            cider.score(0, split(f"a man plays with a{end}")) for end in ("", " dog")
        )
        assert (dangling > whole) == dangling_wins


def test_the_interval_is_about_two_standard_errors():
    found = interval([0, 10] * 50)
    assert (found.mean, found.low, found.high) == pytest.approx((5, 4, 6), abs=0.15)
