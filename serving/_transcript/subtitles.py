"""One track as SubRip or WebVTT."""

import itertools
from collections.abc import Sequence

from tracks.cues import Cue
from tracks.formats import subtitles as formats
from tracks.formats.wording import clean

SUBTITLES = ("srt", "vtt")


def subtitles(track: str, cues: Sequence[Cue], format: str) -> str:
    """The file's text. WebVTT names any track but speech, so that it is never taken for speech."""
    laid_out: list[tuple[float, float, str]] = []
    for is_model_caption, run in itertools.groupby(
        enumerate(cues, 1), lambda pair: track == "scenes" and not pair[1].edited
    ):
        if is_model_caption:  # As `cutline caption --timeline` writes them.
            laid_out += formats._cues([cue for _, cue in run])
        else:
            laid_out += [(c.start, c.end, text) for n, c in run if (text := _lines(track, c, n))]
    if format == "srt":
        return formats._srt(laid_out)
    return formats._vtt(laid_out, "" if track == "speech" else f"Made by Cutline: track {track}")


def _lines(track: str, cue: Cue, number: int) -> str:
    """A title stands in a menu and a description is spoken, so neither is broken into lines.

    A person's own line breaks are kept, and none of their words is divided.
    """
    text = clean(cue.text)
    if track in ("chapters", "descriptions"):
        return text
    if cue.edited:
        typed = [*filter(None, map(clean, cue.text.splitlines()))]
        even = formats._even_lines(text)
        return "\n".join(even if len(typed) == 1 and " ".join(even) == text else typed)
    return f"Shot {number}" if track == "shots" else "\n".join(formats._even_lines(text))
