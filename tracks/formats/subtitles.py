"""Cues as SubRip and WebVTT. A caption stays text in each."""

import html
import math
import textwrap
from collections.abc import Iterable, Iterator, Sequence

from tracks.cues import Cue, clock

_LINE, _LINES_IN_CUE = 42, 2  # The limits of broadcasters' and streaming services' style guides.
_UNSURE_MARK = "(?)"
_TOUCHING = 1e-3  # Seconds: a subtitle's clock shows no less.
_Cue = tuple[float, float, str]  # A start, an end, and the lines of a subtitle.


def srt(cues: Sequence[Cue]) -> str:
    return _srt(_cues(cues))


def vtt(cues: Sequence[Cue]) -> str:
    return _vtt(_cues(cues))


def _srt(cues: Iterable[_Cue]) -> str:
    # SubRip has no escapes, so what players read as markup becomes look-alike characters.
    plain = str.maketrans("<>{}", "\u2039\u203a()")
    return "".join(
        f"{n}\n{clock(start, ',')} --> {clock(end, ',')}\n{text.translate(plain)}\n\n"
        for n, (start, end, text) in enumerate(cues, 1)
    )


def _vtt(cues: Iterable[_Cue], note: str = "") -> str:
    blocks = [f"{clock(a)} --> {clock(b)}\n{html.escape(text, quote=False)}" for a, b, text in cues]
    return "\n\n".join(["WEBVTT", *([f"NOTE {note}"] if note else []), *blocks, ""])


def _cues(cues: Sequence[Cue]) -> Iterator[_Cue]:
    """Time spans and their text. A caption too long for one cue shares its part among several."""
    for part in _merged(cues):
        words = part.caption.split() + [_UNSURE_MARK] * part.caption.is_unsure
        lines = _even_lines(" ".join(words))
        each = (part.end - part.start) / len(lines)
        for first in range(0, len(lines), _LINES_IN_CUE):
            last = min(first + _LINES_IN_CUE, len(lines))
            yield part.start + first * each, part.start + last * each, "\n".join(lines[first:last])


def _merged(cues: Sequence[Cue]) -> list[Cue]:
    """Joins parts that touch and say the same, and drops those that say nothing.

    A joined part is unsure only if all of it is.
    """
    merged: list[Cue] = []
    for part in (part for part in cues if part.caption.strip()):
        last = merged[-1] if merged else None
        if last and last.caption == part.caption and abs(part.start - last.end) < _TOUCHING:
            caption = part.caption if last.caption.is_unsure else last.caption
            merged[-1] = Cue.of(caption, last.start, part.end)
        else:
            merged.append(part)
    return merged


def _even_lines(text: str) -> list[str]:
    """The fewest lines that fit, at the narrowest width that needs no more of them."""
    fewest = textwrap.wrap(text, _LINE) or [""]
    for width in range(max(1, math.ceil(len(text) / len(fewest)) - 1), _LINE):
        lines = textwrap.wrap(text, width, break_long_words=False)
        if len(lines) == len(fewest) and max(map(len, lines)) <= _LINE:
            return lines
    return fewest
