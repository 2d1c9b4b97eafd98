"""The track of what a listener who cannot see the picture is told, in the pauses of the speech."""

import itertools
import logging
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.errors import VideoError, one_line
from preprocessing.backbones.picture_text import PICTURE_TEXT
from preprocessing.vectors import unit
from preprocessing.video import open_video
from tracks.cues import Cue, Track, clock
from tracks.descriptions.characters import Cast, subject_of
from tracks.descriptions.pauses import Pauses, SoundSurvey, survey
from tracks.descriptions.recognition import recognised
from tracks.descriptions.wording import (
    Candidate,
    predicate_of,
    scene_candidates,
    speaking_seconds,
    text_candidates,
)
from tracks.formats.wording import sentence
from tracks.media import chosen_soundtrack
from tracks.models import Captioner, Clip
from tracks.scenes.maker import scene_of
from tracks.words import content_words, is_stop_word

log = logging.getLogger("cutline")
_LEAD = 0.5  # Seconds that a description may begin before what it tells.
_OVERRUN = {"scene": 1.0, "text": 0.5}  # Seconds that its last words may come after that has gone.
_REST = 2.0  # Seconds after a scene's description that are left alone, if the next can wait.
_ALIKE = 0.6  # The share of a sentence's words that, once told, make it a repetition.
_REMEMBERED = 60.0  # Seconds for which nearly the same is not told again.
_BEAT = 6.0  # Seconds of a long scene for each sentence: enough to say one, and to rest.
_SHORTEST_PAUSE = 2.0  # Seconds. No sentence fits a shorter one, so none is asked for.
_UNCHANGED = 0.98  # The cosine of two beats' vectors, above which nothing new has happened.


class DescriptionMaker:
    """Words the scenes and the text on the screen for a narrator, and times them to the pauses.

    A cue lasts as long as it takes to say. Its details hold "kind" ("scene" or "text"), "shown"
    (the span that it tells of) and "fits", which is false if no pause has room for it.

    Args:
        captioner: The one that captioned the scenes. It is asked what happens later in a long one.
        soundtrack: The one whose pauses are used, counted from 1.
        context: The user's notes, which may name the characters.
    """

    name = "descriptions"
    needs = ("scenes", "speech", "text")

    def __init__(
        self,
        captioner: Captioner | None = None,
        *,
        soundtrack: int | None = None,
        context: str = "",
    ) -> None:
        self._captioner, self._soundtrack, self._context = captioner, soundtrack, context

    def provenance(self, video: Path) -> Mapping[str, Any]:
        return {"algorithm": 8, "soundtrack": self._soundtrack, "context": self._context}

    def make(self, video: Path, tracks: Mapping[str, Track], done: Sequence[Cue]) -> Iterator[Cue]:
        scenes, speech, texts = (tracks[n].cues if n in tracks else () for n in self.needs)
        if not (scenes or texts):
            return
        sound = survey(video, speech, chosen_soundtrack(video, self._soundtrack))
        cast = Cast(self._context)
        if self._captioner:
            beats = _captioned_beats(self._captioner, video, scenes, Pauses(sound))
            scenes = tuple(sorted([*scenes, *beats], key=lambda cue: cue.start))
        if scenes and (towers := PICTURE_TEXT.get(tracks["scenes"].provenance.get("backbone", ""))):
            scenes = tuple(recognised(scenes, cast.given_nouns, towers.sentences))
        shown = scene_candidates(scenes, speech, texts)
        cues = place(text_candidates(texts, speech), shown, sound, cast)
        yield from cues[len(done) :]


def _captioned_beats(
    captioner: Captioner, video: Path, scenes: Sequence[Cue], pauses: Pauses
) -> Iterator[Cue]:
    """Yields a caption for each later beat of a long scene that has a pause and shows news."""
    opened = open_video(video)
    wanted = [
        (Clip(video, span, vectors, earlier=(scene,), opened=opened), scene)
        for scene in scenes
        for span, vectors in _changed_beats(scene)
        if pauses.find(span[0], span[1] - _SHORTEST_PAUSE, _SHORTEST_PAUSE) is not None
    ]
    captions = captioner.caption_clips(clip for clip, _ in wanted) if wanted else ()
    for (clip, scene), caption in zip(wanted, captions, strict=True):
        if isinstance(caption, VideoError):
            raise caption
        assert clip.span
        yield Cue(*clip.span, str(caption), caption.confidence, scene.details)


def _changed_beats(cue: Cue) -> Iterator[tuple[tuple[float, float], np.ndarray]]:
    """Yields the span and the vectors of each beat but the first that differs from the last."""
    count = int((cue.end - cue.start) / _BEAT)
    if count < 2 or cue.edited or "vectors" not in cue.details:
        return
    scene, last = scene_of(cue), None
    # A very long scene keeps fewer vectors than it has beats.
    edges = np.linspace(cue.start, cue.end, min(count, len(scene.times)) + 1).round(3).tolist()
    for start, end in itertools.pairwise(edges):
        vectors = scene.frames[(start <= scene.times) & (scene.times < end)]
        if len(vectors) and (last is None or unit(vectors.mean(0)) @ last < _UNCHANGED):
            if last is not None:
                yield (start, end), vectors
            last = unit(vectors.mean(0))


def place(
    texts: Iterable[Candidate],
    scenes: Iterable[Candidate],
    sound: SoundSurvey,
    cast: Cast | None = None,
) -> list[Cue]:
    """Returns the descriptions in order. Text has the first choice of pauses, as it is surer.

    One that fits no pause has "fits": False in its details, and starts where the video can be held.
    """
    pauses, cast, cues = Pauses(sound), cast or Cast(), []
    told: list[Candidate] = []
    unfitted: list[tuple[Candidate, str]] = []
    rested = -math.inf
    for candidate in (*texts, *scenes):
        if not (candidate := _with_news(candidate, told)).wordings:
            continue
        named = _named(candidate, cast)
        if cue := _fitted(named, pauses, rested):
            pauses.take(cue.start, cue.end)
            rested = cue.end + _REST if candidate.kind == "scene" else rested
            cast.remember(candidate.wordings[0], candidate.setting)
            spoken = candidate.wordings[named.wordings.index(cue.text) :]
            told.append(replace(candidate, wordings=spoken))
            cues.append(cue)
        else:
            unfitted.append((candidate, named.wordings[0]))
    for candidate, text in unfitted:
        if _with_news(candidate, told).wordings:
            told.append(candidate)
            hold = sound.break_near(candidate.start, candidate.end)
            cues.append(_cue(candidate, text, hold, fits=False))
    return sorted(cues, key=lambda cue: cue.start)


def fitting(cues: Iterable[Cue]) -> list[Cue]:
    """Returns the descriptions that can be spoken while the video plays on."""
    return [cue for cue in cues if cue.details.get("fits", True)]


def report_unfitted(video: Path, cues: Iterable[Cue]) -> None:
    """Logs the descriptions that `fitting` leaves out."""
    report_left_out(video, [cue for cue in cues if not cue.details.get("fits", True)])


def report_left_out(video: Path, cues: Sequence[Cue]) -> None:
    if cues:
        count = f"{len(cues)} descriptions fit" if cues[1:] else "1 description fits"
        log.warning(
            "warning: %s: %s no pause; --extended holds the picture for them",
            one_line(video),
            count,
        )
    for cue in cues:
        log.warning("  %s  %s", clock(cue.start)[:8], one_line(cue.text))


def _named(candidate: Candidate, cast: Cast) -> Candidate:
    if candidate.edited or candidate.kind == "text":
        return candidate
    wordings = (sentence(cast.reworded(text, candidate.setting)) for text in candidate.wordings)
    return replace(candidate, wordings=tuple(wordings))


def _fitted(candidate: Candidate, pauses: Pauses, rested: float) -> Cue | None:
    """Returns the fullest wording that can be spoken while its subject is on the screen.

    It waits until the listener has `rested`, unless it would then run into the next scene.
    """
    for text in candidate.wordings:
        seconds = speaking_seconds(text)
        latest = candidate.end + min(_OVERRUN[candidate.kind], seconds / 2) - seconds
        for span in (
            (max(candidate.start, rested), candidate.end - seconds),
            (candidate.start, latest),
            (max(0.0, candidate.start - _LEAD), latest),
        ):
            if (start := pauses.find(*span, seconds)) is not None:
                return _cue(candidate, text, start, fits=True)
    return None


def _cue(candidate: Candidate, text: str, start: float, fits: bool) -> Cue:
    details = {"fits": fits, "kind": candidate.kind, "shown": [candidate.start, candidate.end]}
    span = round(start, 3), round(start + speaking_seconds(text), 3)
    return Cue(*span, text, candidate.confidence, details, candidate.edited)


def _with_news(candidate: Candidate, told: Sequence[Candidate]) -> Candidate:
    """Keeps the wordings down to the last that still tells something."""
    news = itertools.takewhile(lambda text: not _repeats(text, candidate, told), candidate.wordings)
    return candidate if candidate.edited else replace(candidate, wordings=tuple(news))


def _repeats(text: str, candidate: Candidate, told: Sequence[Candidate]) -> bool:
    """The same words are never said twice, nor soon that the same subject does much the same."""
    subject, predicate = subject_of(text), predicate_of(text)
    news = content_words(predicate)
    action = next(itertools.filterfalse(is_stop_word, predicate.split()), "")
    who_and_what = content_words(f"{subject.noun} {action}") if subject else frozenset()
    for other in told:
        if text in other.wordings:
            return True
        is_recent = max(candidate.start - other.end, other.start - candidate.end) < _REMEMBERED
        if is_recent and candidate.kind == "scene":
            known = content_words(other.wordings[0])
            if who_and_what <= known and len(news & known) >= _ALIKE * len(news):
                return True
    return False
