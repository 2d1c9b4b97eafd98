"""Puts descriptions into the pauses of the speech."""

from collections.abc import Iterable, Sequence

from serving._narration.pauses import Pauses, SoundSurvey
from serving._narration.wording import Candidate, speaking_seconds
from tracks.cues import Cue

_LEAD, _OVERRUN = 0.5, 1.5  # Seconds that a description may begin early, and end late.
_REST = 2.0  # Seconds after a scene's description in which the soundtrack is left alone.
_ALIKE = 0.6  # The share of a sentence's words that, once told, make it a repetition.
_REMEMBERED = 60.0  # Seconds.


def place(texts: Iterable[Candidate], scenes: Iterable[Candidate], sound: SoundSurvey) -> list[Cue]:
    """Returns the descriptions in order. Text has the first choice of pauses, as it is surer.

    One that fits no pause has "fits": False in its details, and starts where the video can be held.
    """
    pauses, cues = Pauses(sound), []
    told: list[Candidate] = []
    unfitted: list[Candidate] = []
    for candidate in (*texts, *scenes):
        if _repeats(candidate, told):
            continue
        if cue := _fitted(candidate, pauses):
            pauses.take(cue.start, cue.end + (_REST if candidate.kind == "scene" else 0))
            told.append(candidate)
            cues.append(cue)
        else:
            unfitted.append(candidate)
    for candidate in unfitted:
        if not _repeats(candidate, told):
            told.append(candidate)
            hold = sound.break_near(candidate.start, candidate.end)
            cues.append(_cue(candidate, candidate.wordings[0], hold, False))
    return sorted(cues, key=lambda cue: cue.start)


def _fitted(candidate: Candidate, pauses: Pauses) -> Cue | None:
    """The fullest wording that can be spoken while the thing is on the screen."""
    for text in candidate.wordings:
        seconds = speaking_seconds(text)
        # Text is still worth reading out when it has just gone. A scene is not.
        latest = candidate.end + (_OVERRUN if candidate.kind == "text" else _OVERRUN - seconds)
        for earliest in (candidate.start, max(0.0, candidate.start - _LEAD)):
            if (start := pauses.find(earliest, max(latest, candidate.start), seconds)) is not None:
                return _cue(candidate, text, start, True)
    return None


def _cue(candidate: Candidate, text: str, start: float, fits: bool) -> Cue:
    details = {"fits": fits, "kind": candidate.kind, "shown": [candidate.start, candidate.end]}
    end = start + speaking_seconds(text)
    return Cue(round(start, 3), round(end, 3), text, candidate.confidence, details)


def _repeats(candidate: Candidate, told: Sequence[Candidate]) -> bool:
    """The same words are never said twice, and a scene's nearly the same not soon."""
    for other in told:
        is_recent = max(candidate.start - other.end, other.start - candidate.end) < _REMEMBERED
        may_differ = is_recent and candidate.kind == "scene"
        is_alike = len(candidate.terms & other.terms) >= _ALIKE * len(candidate.terms)
        if (may_differ and is_alike) or not {*candidate.wordings}.isdisjoint(other.wordings):
            return True
    return False
