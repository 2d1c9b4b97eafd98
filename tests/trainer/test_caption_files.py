import json

import pytest

from pipeline.errors import CutlineError
from preprocessing.text.vocabulary import normalise, spelled_words
from trainer.metrics.coco import Scorer
from trainer.metrics.files import read_pair

COCO = {
    "images": [{"id": 1, "file_name": "a.mp4"}],
    "annotations": [{"id": 9, "image_id": 1, "caption": "y"}],
}
SPELLINGS = [
    "A man's sign-in page appears.",
    "Two dogs don\u2019t run. They sit, and/or lie down!",
    'Mr. Lee pays $5.50 (50% off) for a "T-shirt" at 5:30',
    "The U.S. team's 1,000 fans -- all in red & white",
]


@pytest.fixture
def pair(tmp_path):
    def read(predictions, references):
        (tmp_path / "said").write_text(predictions)
        (tmp_path / "truth").write_text(references)
        said, truth = read_pair(tmp_path / "said", tmp_path / "truth")
        return [(caption, truth[clip]) for clip, caption in said.items()]

    return read


@pytest.mark.parametrize(
    "text",
    [
        "video,prediction,reference\na,x,y\n",
        "id,caption,ground truth\na,x,y\n",
        "id,predicted_caption,caption\na,x,y\n",
        "id,prediction,label\na,x,y\n",
        '{"id": "a", "hypothesis": "x", "references": ["y"]}',
    ],
)
def test_one_file_may_hold_predictions_beside_references(pair, text):
    assert pair(text, text) == [("x", ["y"])]


def test_predictions_never_stand_in_for_references_of_an_unknown_name(pair):
    with pytest.raises(CutlineError, match="name one reference"):
        pair("a\tx\n", "video,prediction,human\na,x,y\n")


def test_english_by_any_of_its_names(pair):
    tags = ["en-US", "eng", "EN_gb", "English (UK)", "", "enm", "de"]
    rows = "".join(f"a,{n},{tag}\n" for n, tag in enumerate(tags))
    assert pair("a\tx\n", f"id,caption,language\n{rows}") == [("x", list("01234"))]


@pytest.mark.parametrize("clip", ["1", "a", "videos/a.mp4"])
@pytest.mark.parametrize("references", [json.dumps(COCO), "id,name,caption\n1,a.mp4,y\n"])
def test_a_clip_goes_by_its_id_or_its_file(pair, clip, references):
    assert pair(f"{clip}\tx\n", references) == [("x", ["y"])]


def test_timed_references_score_parts_or_whole_videos(pair):
    references = "video,start,end,caption\na.mp4,0,2,y\na.mp4,2,4.5,z\n"
    assert pair("a_0_2\tp\na_2_4.5\tq\n", references) == [("p", ["y"]), ("q", ["z"])]
    assert pair("a\tp\n", references) == [("p", ["y", "z"])]


@pytest.mark.parametrize("tokenizer", ["java", "no_java"])
def test_a_models_spelling_of_the_reference_is_perfect(request, tokenizer):
    request.getfixturevalue(tokenizer)
    said = {text: " ".join(spelled_words(text)) for text in SPELLINGS}
    scores = Scorer().cider_by_clip(said, {text: [text] for text in SPELLINGS})
    assert list(scores.values()) == pytest.approx([1000] * 4)
    assert all(normalise(spelled) == normalise(text) for text, spelled in said.items())
