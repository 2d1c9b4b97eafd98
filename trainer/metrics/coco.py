"""Every score that Cutline reports: pycocoevalcap's BLEU-4, METEOR and ROUGE-L, and CIDEr-D."""

import functools
import itertools
import logging
import shutil
import subprocess
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pycocoevalcap.bleu.bleu_scorer import BleuScorer
from pycocoevalcap.meteor import meteor
from pycocoevalcap.rouge.rouge import Rouge
from pycocoevalcap.tokenizer import ptbtokenizer
from pycocoevalcap.tokenizer.ptbtokenizer import PUNCTUATIONS

from pipeline.errors import CutlineError
from pipeline.manifest import fingerprint
from preprocessing.text.vocabulary import spelled_words
from trainer.metrics.cider import Cider

log = logging.getLogger("cutline")
METRICS = ("BLEU-4", "METEOR", "ROUGE-L", "CIDEr")
Captions = Mapping[str, Sequence[str]]
INSTALL = "install a Java runtime, such as Debian's default-jre-headless"
_JAVA = ["java", "-Duser.language=en", "-Duser.country=US", "-Dfile.encoding=UTF-8"]


def has_java() -> bool:
    # macOS has a `java` that only offers to install one.
    return bool(shutil.which("java")) and not _run(["-version"], "", Path.cwd()).returncode


def ptb_tokens(lines: Sequence[str]) -> list[list[str]]:
    """Through a pipe, since pycocoevalcap's wrapper writes into its own installation."""
    program = ["-cp", ptbtokenizer.STANFORD_CORENLP_3_4_1_JAR]
    program += ["edu.stanford.nlp.process.PTBTokenizer", "-preserveLines", "-lowerCase"]
    done = _run(program, "\n".join(lines) + "\n", Path(ptbtokenizer.__file__).parent)
    tokenised = done.stdout.split("\n")[:-1]
    if done.returncode or len(tokenised) != len(lines):
        raise CutlineError(
            f"The PTB tokenizer gave {len(tokenised)} lines for {len(lines)}: {done.stderr[:200]}"
        )
    return [line.split() for line in tokenised]


class Meteor(meteor.Meteor):
    """Names the paraphrase table by a relative path: METEOR misreads a space in its own."""

    def __init__(self) -> None:
        program = ["-Xmx2G", "-jar", meteor.METEOR_JAR, "-", "-", "-stdio", "-l", "en", "-norm"]
        self.lock = threading.RLock()  # Its destructor takes the lock, also after an error.
        self.meteor_p = subprocess.Popen(
            [*_JAVA, *program, "-a", "data/paraphrase-en.gz"],
            cwd=Path(meteor.__file__).parent,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )


def _run(program: list[str], text: str, folder: Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        [*_JAVA, *program], input=text, cwd=folder, capture_output=True, encoding="utf-8"
    )


class Scorer:
    """Scores, times 100, of the predicted clips. CIDEr's frequencies come from all references."""

    def __init__(self) -> None:
        self.tokenizer = "ptb" if has_java() else "nltk"
        self._tokens: dict[str, str] = {}
        self._ciders: dict[str, Cider] = {}

    def scores(self, predictions: Mapping[str, str], references: Captions) -> dict[str, Any]:
        if not predictions:
            return {**dict.fromkeys(METRICS), "clips": 0, "tokenizer": self.tokenizer}
        meteor = self._meteor  # It loads its tables while the others are computed.
        cider = self.cider_by_clip(predictions, references)
        said = self._tokenised({clip: [caption] for clip, caption in predictions.items()})
        truth = self._tokenised({clip: references[clip] for clip in predictions})
        bleu, rouge = _bleu(truth, said), Rouge().compute_score(truth, said)
        try:
            meteor_score = 100 * meteor.compute_score(truth, said)[0] if meteor else None
        except (OSError, ValueError) as error:
            raise CutlineError("METEOR's Java process died; it needs 2 GB of memory") from error
        return {
            "BLEU-4": 100 * bleu,
            "METEOR": meteor_score,
            "ROUGE-L": 100 * float(rouge[0]),
            "CIDEr": sum(cider.values()) / len(cider),
            "clips": len(predictions),
            "tokenizer": self.tokenizer,
        }

    def cider_by_clip(
        self, predictions: Mapping[str, str], references: Captions
    ) -> dict[str, float]:
        said = self._tokenised({clip: [caption] for clip, caption in predictions.items()})
        truth = self._tokenised(references)
        key = fingerprint(truth)
        if key not in self._ciders:
            self._ciders[key] = Cider(
                [[text.split() for text in texts] for texts in truth.values()]
            )
        cider, places = self._ciders[key], {clip: n for n, clip in enumerate(truth)}
        return {clip: cider.score(places[clip], text.split()) for clip, (text,) in said.items()}

    @functools.cached_property
    def _meteor(self) -> Meteor | None:
        if self.tokenizer == "ptb":
            return Meteor()
        log.warning("warning: METEOR needs Java, so it is null: %s", INSTALL)
        return None

    def _tokenised(self, captions: Captions) -> dict[str, list[str]]:
        every = itertools.chain.from_iterable(captions.values())
        if new := [caption for caption in dict.fromkeys(every) if caption not in self._tokens]:
            # Line breaks and "|||" are the Java programs' separators.
            lines = [" ".join(caption.replace("|||", " ").split()) for caption in new]
            split = ptb_tokens if self.tokenizer == "ptb" else _nltk_tokens
            for caption, tokens in zip(new, split(lines), strict=True):
                self._tokens[caption] = " ".join(t for t in tokens if t not in PUNCTUATIONS)
        return {
            clip: [self._tokens[caption] for caption in texts] for clip, texts in captions.items()
        }


def _bleu(truth: Captions, said: Captions) -> float:
    """As its `Bleu` does, but keeping only each clip's totals, not its references' n-grams."""
    scorer = BleuScorer(n=4)
    for clip, (caption,) in said.items():
        scorer.cook_append(caption, truth[clip])
        scorer.crefs[-1] = None
    return float(scorer.compute_score(option="closest")[0][3])


def _nltk_tokens(lines: Sequence[str]) -> list[list[str]]:
    from nltk.tokenize import TreebankWordTokenizer

    tokenizer = TreebankWordTokenizer()
    # Given a whole caption, it would leave all but the last full stop on their words.
    return [tokenizer.tokenize(" ".join(spelled_words(line))) for line in lines]


def describe(scores: Mapping[str, Any]) -> str:
    """Scores as one line."""
    figures = (f"{m} {'n/a' if scores[m] is None else format(scores[m], '.2f')}" for m in METRICS)
    return f"{'  '.join(figures)}  ({scores['clips']} clips, {scores['tokenizer']} tokenizer)"
