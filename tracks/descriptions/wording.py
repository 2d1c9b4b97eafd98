"""What a narrator might say of each scene and each text on the screen, and how long it takes."""

import bisect
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from preprocessing.vectors import unit
from tracks.cues import Cue
from tracks.descriptions.characters import subject_of
from tracks.formats.wording import sentence
from tracks.scenes.maker import scene_of
from tracks.text.lines import is_lettering
from tracks.words import content_words

_LETTERS_A_SECOND = 14.5  # The default voice's pace, or a little slower.
_SAID = 0.6  # The share of a text's words that, once spoken, make it needless to read it out.
_SAID_NEARBY = 20.0  # Seconds before a text appears and after it goes.
_SHORTEST_SCENE = 1.5  # Seconds. Nothing can be said of a shorter one before it has gone.
_SHORTEST_TEXT = 1.0  # Seconds. A viewer could not read it either.
_SURE_OF_TEXT = 0.85  # A reading's confidence. Below it there are garbled words.
_SMALL_PRINT = 0.03  # As a share of the picture's height.
_CROWDED = 12  # More lines than a slide has: a program's window, or a page.
_FEWEST_SLIDE_LINES = 3  # A name over a film, or a subtitle, has fewer.
_SLIDE_HEIGHT = 0.3  # The share of the picture's height that a slide's lines span, at least.
_LONGEST_READING = 140  # Characters that are read out in one pause.
_FEWEST_WORDS = 3  # After the subject, in a caption that has lost its last phrases.
_PREAMBLE = re.compile(
    r"^((in )?(the|this) (video|image|picture|scene|clip)( shows| is of| depicts| features|,)"
    r"|there is|this is( an? (\w+ )?(video|image|picture|photo|clip|rendering) of)?) (?!\w+ing )",
    re.IGNORECASE,
)
_QUOTATION = re.compile(r'["\u201c]([^"\u201d]+)')
_PHRASE_START = re.compile(
    r"(?<=[.!?]) |, (?=\w+(ing|ed|ly) (an?|the|its|his|her|their|by|with|at|up|down|in|on)\b)"
    r"|,? (?=(with|while|which|as|in front of|next to|near|under|behind|in|on) )"
)


@dataclass(frozen=True, eq=False)
class Candidate:
    """Something to tell, which is on the screen from `start` to `end`.

    Attributes:
        wordings: The fullest first, and then shorter ones for a shorter pause.
        kind: "scene" or "text".
        setting: The unit vector of what is shown, if it is known.
        edited: Its words are a person's, and are never changed or taken for a repetition.
    """

    start: float
    end: float
    wordings: tuple[str, ...]
    kind: str
    confidence: float | None
    setting: np.ndarray | None = None
    edited: bool = False


def speaking_seconds(text: str) -> float:
    """Returns how long the default voice needs, erring on the long side."""
    # In letters' worth of time: a digit or an abbreviation's letter is a word, a stop a breath.
    symbols, capitals = re.findall(r"[\d%$@/&+=]", text), re.findall(r"(?<=[A-Z])[A-Z]", text)
    spelled = 6 * len(symbols) + 3 * len(capitals)
    breaths = 4 * len(re.findall(r"[.,:;?!] ", text))
    return round(0.3 + (len(text) + spelled + breaths) / _LETTERS_A_SECOND, 2)


def scene_candidates(
    scenes: Iterable[Cue], speech: Sequence[Cue], texts: Sequence[Cue] = ()
) -> Iterator[Candidate]:
    """Leaves out scenes that flash by, captions that are guesses, and what the speech tells."""
    said = _Said(speech)
    for scene in scenes:
        if scene.edited:
            yield Candidate(scene.start, scene.end, (scene.text,), "scene", None, edited=True)
            continue
        caption = _PREAMBLE.sub("", scene.text.strip()).strip(" .")
        words = content_words(caption)
        if not words or scene.is_unsure or scene.end - scene.start < _SHORTEST_SCENE:
            continue
        if _is_about_text(scene, texts) or said.covers(words, scene):
            continue
        wordings = tuple(map(sentence, _wordings(caption)))
        setting = unit(scene_of(scene).frames.mean(0)) if "vectors" in scene.details else None
        yield Candidate(scene.start, scene.end, wordings, "scene", scene.confidence, setting)


def text_candidates(texts: Sequence[Cue], speech: Sequence[Cue]) -> Iterator[Candidate]:
    """Yields headings, and large text on an uncrowded screen, that nobody says and that is new."""
    said, seen, wanted = _Said(speech), set(), []
    starts, ends = sorted(cue.start for cue in texts), sorted(cue.end for cue in texts)
    for cue in texts:
        on_screen = bisect.bisect(starts, cue.start) - bisect.bisect(ends, cue.start)
        words = content_words(cue.text)
        if _is_important(cue, on_screen) and words not in seen:
            seen.add(words)
            wanted += [] if said.covers(words, cue) else [cue]
    for _, together in itertools.groupby(wanted, lambda cue: cue.start):
        reading: list[Cue] = []
        for cue in together:
            if reading and sum(len(line.text) for line in (*reading, cue)) > _LONGEST_READING:
                yield _reading(reading)
                reading = []
            reading.append(cue)
        yield _reading(reading)


def predicate_of(caption: str) -> str:
    """Returns what a caption says after its subject, or all of it if no subject is found."""
    subject = subject_of(caption)
    return caption[subject.span[1] :] if subject else caption


class _Said:
    def __init__(self, speech: Sequence[Cue]) -> None:
        self._starts = [cue.start for cue in speech]
        self._words = [content_words(cue.text) for cue in speech]

    def covers(self, words: frozenset[str], shown: Cue) -> bool:
        """Returns whether a few cues in a row, while it is `shown` or so, hold most `words`."""
        first = bisect.bisect(self._starts, shown.start - _SAID_NEARBY)
        last = bisect.bisect(self._starts, shown.end + _SAID_NEARBY)
        runs = (frozenset[str]().union(*self._words[n : n + 3]) for n in range(first, last))
        return any(len(words & run) >= _SAID * len(words) for run in runs)


def _is_about_text(scene: Cue, texts: Sequence[Cue]) -> bool:
    """A captioner guesses at lettering, which the track of text has read.

    So its caption is of no use if it copies the screen, quotes what is not there, or is of a slide.
    """
    beside = [line for line in texts if line.start < scene.end and scene.start < line.end]
    written = content_words(" ".join(line.text for line in beside))
    if any(not content_words(quoted) <= written for quoted in _QUOTATION.findall(scene.text)):
        return True
    middle = (scene.start + scene.end) / 2
    heights = [
        line.details["box"][1]
        for line in beside
        if line.start <= middle < line.end and "box" in line.details
        if not line.details.get("standing")
    ]
    is_slide = len(heights) >= _FEWEST_SLIDE_LINES and np.ptp(heights) >= _SLIDE_HEIGHT
    return is_slide or is_lettering(scene, beside)


def _is_important(cue: Cue, on_screen: int) -> bool:
    _, top, _, bottom = cue.details.get("box", (0, 0, 1, 1))
    is_prominent = bottom - top >= _SMALL_PRINT and (
        cue.details.get("heading") or on_screen <= _CROWDED
    )
    letters = sum(c.isalnum() or c.isspace() for c in cue.text)
    is_language = re.search(r"[^\W\d_]{3}", cue.text) and letters >= 0.75 * len(cue.text)
    is_legible = (cue.confidence or 1) >= _SURE_OF_TEXT and cue.end - cue.start >= _SHORTEST_TEXT
    return bool(
        is_prominent
        and is_language
        and is_legible
        and not cue.details.get("standing")
        and "code" not in cue.details
    )


def _reading(lines: Sequence[Cue]) -> Candidate:
    """A short pause gets the first lines, which hold the heading."""
    parts = [sentence(line.text.rstrip(":;, ")) for line in lines]
    wordings = tuple(f"Text reads: {' '.join(parts[:n])}" for n in range(len(parts), 0, -1))
    sure = min((line.confidence for line in lines if line.confidence is not None), default=None)
    return Candidate(lines[0].start, min(line.end for line in lines), wordings, "text", sure)


def _wordings(caption: str) -> list[str]:
    """Returns the caption, and then ever shorter ones. Its subject's attire is the first to go."""
    bare = caption
    if (subject := subject_of(caption)) and subject.attire:
        bare = caption[: subject.span[1] - len(subject.attire)] + predicate_of(caption)
    shorter = (bare[: found.start()] for found in _PHRASE_START.finditer(bare))
    return [*dict.fromkeys([caption, bare]), *reversed([*filter(_is_whole, shorter)])]


def _is_whole(beginning: str) -> bool:
    """Returns whether the start of a caption is a sentence, or has a verb and its object."""
    words = predicate_of(beginning).split()
    lacks_object = re.search(
        r"(ing|ed|, \w+|\b(is|are|an?|the|and|from|to|of|at|for|with|into))$", beginning
    )
    # A clause of its own may not have come to its verb, and "is a rabbit" tells nothing.
    lacks_action = re.search(r"\b(while|which|as) |\bis an? \w+$", beginning)
    is_clause = len(words) >= _FEWEST_WORDS and not (lacks_object or lacks_action)
    return is_clause or beginning.endswith((".", "!", "?"))
