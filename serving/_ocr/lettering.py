"""Tells a caption that only reads the screen from one that says what is shown."""

from collections.abc import Iterable

from serving._ocr.lines import letters
from serving._tracks.cues import Cue

_COPIED = 0.75  # The share of a caption's words.


def is_lettering(scene: Cue, written: Iterable[Cue]) -> bool:
    """Of a slide titled "The night sky", a model may say just that, as if the sky were shown."""
    if scene.edited:
        return False
    beside = (line.text for line in written if line.start < scene.end and scene.start < line.end)
    on_screen, own = {*_words(" ".join(beside))}, _words(scene.text)
    return bool(own) and sum(word in on_screen for word in own) >= _COPIED * len(own)


def _words(text: str) -> list[str]:
    return [word for word in map(letters, text.split()) if word]
