"""Words a prompt for Whisper, which then spells names and terms as the prompt does."""

import re
from collections.abc import Sequence

from tracks.cues import Cue

_NEAR = 10.0  # Seconds around a passage in which text on the screen may be spoken of.
_SCREEN_LETTERS = 400  # About half of the 223 tokens that Whisper takes as a prompt.
_TERM = re.compile(r"[^\W\d_]{3,}(?:[ .'-][^\W\d_]{2,}){0,2}")  # Up to three words.


def hint(context: str, screen: Sequence[Cue], start: float, end: float) -> str:
    """Returns the terms on the screen from `start` to `end`, and then the user's `context`.

    What appears meanwhile comes before what has stood all along, such as a menu. Of a prompt that
    is too long Whisper keeps the end, so the user's words go last.
    """
    near = [cue for cue in screen if cue.end > start - _NEAR and cue.start < end + _NEAR]
    near.sort(key=lambda cue: (not start - _NEAR < cue.start < end, cue.end - cue.start))
    terms: dict[str, str] = {}
    for term in (term for cue in near for term in _TERM.findall(cue.text)):
        if sum(map(len, terms)) + 2 * len(terms) + len(term) > _SCREEN_LETTERS:
            break
        # A prompt in capitals would be answered in capitals. Acronyms are short.
        is_shouted = term.isupper() and len(term) > 5
        terms.setdefault(term.casefold(), term.capitalize() if is_shouted else term)
    parts = ", ".join(terms.values()), " ".join(context.split())
    # Without a full stop in its prompt, Whisper may write none.
    return " ".join(part + "." * part[-1].isalnum() for part in parts if part)
