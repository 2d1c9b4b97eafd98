"""Chooses among a clip's drafts: the one that is expected to tell most, and to invent least."""

from collections.abc import Sequence

from serving.captioning.describer.drafts import Draft
from serving.captioning.describer.prefill import Answer
from tracks.cues import Caption
from tracks.descriptions.wording import content_words

# benchmarks/drafts.py fits these. A score is in key facts told, less a price for each false fact.
WEIGHTS = {
    "words": 0.0,
    "root of words": 0.5,
    "agreement": 0.5,
    "contrast": 0.03,
    "log probability": 0.06,
    "start's log probability": -0.05,
}


def features(draft: Draft, packaged: Caption) -> dict[str, float]:
    """What is known of a draft's worth. `packaged` is the packaged model's caption of the clip."""
    words, theirs = content_words(draft.text), content_words(packaged)
    return {
        "words": len(words),
        "root of words": len(words) ** 0.5,
        "agreement": len(words & theirs) / max(len(theirs), 1) * (packaged.confidence or 0),
        "contrast": draft.contrast,
        "log probability": draft.log_probability,
        "start's log probability": draft.start_log_probability,
    }


def ranked(drafts: Sequence[Draft], packaged: Caption) -> list[Answer]:
    """Returns the drafts with their scores, best first."""
    answers = [
        Answer(draft.text, sum(WEIGHTS[name] * x for name, x in features(draft, packaged).items()))
        for draft in drafts
    ]
    return sorted(answers, key=lambda answer: -answer.score)
