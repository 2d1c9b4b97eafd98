"""What a narrator might say of each scene and each text on the screen, and how long it takes."""

import bisect
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tracks.cues import Cue
from tracks.words import prepared, terms

_LETTERS_A_SECOND = 14.5  # The default voice's pace, or a little slower.
_SAID = 0.6  # The share of a text's words that, once spoken, make it needless to read it out.
_SAID_NEARBY = 20.0  # Seconds before a text appears and after it goes.
_SHORTEST_SCENE, _SHORTEST_TEXT = 1.5, 1.0  # Seconds.
_SURE_OF_SCENE, _SURE_OF_TEXT = 0.5, 0.85
_SMALL_PRINT = 0.03  # As a share of the picture's height.
_CROWDED = 12  # More lines than a slide has: a program's window, or a page.
_LONGEST_READING = 140  # Characters.
_PREAMBLE = re.compile(
    r"((in )?(the|this) (video|image|picture|scene|clip)( shows| is of| depicts| features|,)"
    r"|there (is|are)|(this is )?an? (\w+ )?(video|image|picture|photo|clip|rendering) (of|shows)"
    r"|this is) ",
    re.IGNORECASE,
)
# A captioner guesses at lettering. The track of text has read it.
_ABOUT_LETTERING = re.compile(
    r'["\u201c]|\b(text|words?|says?|reads?|titled?|written|slide|presentation|credits|logo)\b'
)
_DETAIL = re.compile(r",? (?=(with|while|and|as|in front of|next to|near|under|behind|in|on) )")
_FEWEST_WORDS = 5


@dataclass(frozen=True)
class Candidate:
    """Something to tell, which is on the screen from `start` to `end`.

    Attributes:
        wordings: The fullest first, and then shorter ones for a shorter pause.
        kind: "scene" or "text".
    """

    start: float
    end: float
    wordings: tuple[str, ...]
    kind: str
    confidence: float | None
    terms: frozenset[object]


def speaking_seconds(text: str) -> float:
    """How long the default voice needs, erring on the long side."""
    # A digit or a letter of an abbreviation is a word of its own, and a stop is a breath.
    spelled = 6 * len(re.findall(r"[\d%$@/&+=]", text)) + 3 * len(
        re.findall(r"(?<=[A-Z])[A-Z]", text)
    )
    breaths = 4 * len(re.findall(r"[.,:;?!] ", text))
    return round(0.3 + (len(text) + spelled + breaths) / _LETTERS_A_SECOND, 2)


def scene_candidates(scenes: Sequence[Cue], speech: Sequence[Cue]) -> Iterator[Candidate]:
    """Leaves out scenes that flash by, captions that are guesses, and what the speech tells."""
    said = _Said(speech)
    for scene in scenes:
        caption = (
            _PREAMBLE.sub("", scene.text.strip(), 1) if _PREAMBLE.match(scene.text) else scene.text
        )
        caption, own = caption.strip(" ."), _terms(caption)
        is_sure = scene.confidence is None or scene.confidence >= _SURE_OF_SCENE
        if not own or not is_sure or scene.end - scene.start < _SHORTEST_SCENE:
            continue
        if _ABOUT_LETTERING.search(caption.lower()) or said.covers(own, scene):
            continue
        cuts = [found.start() for found in _DETAIL.finditer(caption)]
        shorter = [caption[:cut] for cut in reversed(cuts) if _stands_alone(caption[:cut])]
        wordings = tuple(_sentence(text) for text in (caption, *shorter))
        yield Candidate(scene.start, scene.end, wordings, "scene", scene.confidence, own)


def text_candidates(texts: Sequence[Cue], speech: Sequence[Cue]) -> Iterator[Candidate]:
    """Headings, and large text on an uncrowded screen, that nobody says and that is new."""
    said, seen, wanted = _Said(speech), set(), []
    starts, ends = sorted(cue.start for cue in texts), sorted(cue.end for cue in texts)
    for cue in texts:
        on_screen = bisect.bisect(starts, cue.start) - bisect.bisect(ends, cue.start)
        own = _terms(cue.text)
        if _is_important(cue, on_screen) and own not in seen:
            seen.add(own)
            wanted += [] if said.covers(own, cue) else [cue]
    for _, together in itertools.groupby(wanted, lambda cue: cue.start):
        reading: list[Cue] = []
        for cue in together:
            if reading and sum(len(line.text) for line in (*reading, cue)) > _LONGEST_READING:
                yield _reading(reading)
                reading = []
            reading.append(cue)
        yield _reading(reading)


class _Said:
    def __init__(self, speech: Sequence[Cue]) -> None:
        self._starts = [cue.start for cue in speech]
        self._terms = [_terms(cue.text) for cue in speech]

    def covers(self, own: frozenset[object], shown: Cue) -> bool:
        """Whether a few cues in a row, while it is `shown` or about then, hold most of `own`."""
        first = bisect.bisect(self._starts, shown.start - _SAID_NEARBY)
        last = bisect.bisect(self._starts, shown.end + _SAID_NEARBY)
        runs = (frozenset().union(*self._terms[n : n + 3]) for n in range(first, last))
        return any(len(own & run) >= _SAID * len(own) for run in runs)


def _is_important(cue: Cue, on_screen: int) -> bool:
    _, top, _, bottom = cue.details.get("box", (0, 0, 1, 1))
    is_prominent = bottom - top >= _SMALL_PRINT and (
        cue.details.get("heading") or on_screen <= _CROWDED
    )
    letters = sum(c.isalnum() or c.isspace() for c in cue.text)
    is_language = re.search(r"[^\W\d_]{3}", cue.text) and letters >= 0.75 * len(cue.text)
    is_legible = (cue.confidence or 1) >= _SURE_OF_TEXT and cue.end - cue.start >= _SHORTEST_TEXT
    return bool(is_prominent and is_language and is_legible and not cue.details.get("standing"))


def _reading(lines: Sequence[Cue]) -> Candidate:
    text = " ".join(_sentence(line.text) for line in lines)
    sure = min((line.confidence for line in lines if line.confidence is not None), default=None)
    end = min(line.end for line in lines)
    return Candidate(lines[0].start, end, (f"Text reads: {text}",), "text", sure, _terms(text))


def _stands_alone(beginning: str) -> bool:
    words = beginning.split()
    return len(words) >= _FEWEST_WORDS and not re.fullmatch(
        r"is|are|a|an|the|\w+ed|black|white", words[-1]
    )


def _sentence(text: str) -> str:
    text = text.strip().rstrip(":;,")
    return text[:1].upper() + text[1:] + ("" if text.endswith((".", "?", "!")) else ".")


def _terms(text: str) -> frozenset[object]:
    return frozenset(" ".join(term) for term in terms(prepared(text)))
