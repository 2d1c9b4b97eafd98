"""Chooses among a clip's drafts: the one that is expected to tell most, and to invent least."""

import re
from collections.abc import Sequence

from serving.captioning.describer.drafts import Draft
from serving.captioning.describer.prefill import Answer
from tracks.cues import Caption
from tracks.words import content_words, is_stop_word

# benchmarks/drafts.py fits these. A score is in key facts told, less the price of each fault.
WEIGHTS = {
    "agreement": 0.993,
    "contrast": 0.034,
    "log probability": 0.021,
    "start's log probability": -0.027,
    "repeats": -0.194,
}


def features(draft: Draft, packaged: Caption) -> dict[str, float]:
    """What is known of a draft's worth. `packaged` is the packaged model's caption of the clip."""
    theirs = content_words(packaged)
    shared = len(content_words(draft.text) & theirs) / max(len(theirs), 1)
    words = [word for word in re.findall(r"\w+", draft.text) if not is_stop_word(word)]
    return {
        "agreement": shared * (packaged.confidence or 0),
        "contrast": draft.contrast,
        "log probability": draft.log_probability,
        "start's log probability": draft.start_log_probability,
        "repeats": len(words) - len(set(words)),
    }


def ranked(drafts: Sequence[Draft], packaged: Caption) -> list[Answer]:
    """Returns the drafts with their scores, best first."""
    answers = [
        Answer(draft.text, sum(WEIGHTS[name] * x for name, x in features(draft, packaged).items()))
        for draft in drafts
    ]
    return sorted(answers, key=lambda answer: -answer.score)
