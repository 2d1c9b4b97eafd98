"""Reads what a query rules out, as in "a lake without boats". SigLIP would find the boats."""

import itertools
import re
from typing import NamedTuple

from tracks.words import is_stop_word

# What is ruled out ends with its clause, at the latest.
_NEGATION = re.compile(
    r"(?<![\w-])(?:without|except|excluding|(?P<ambiguous>not?))\s+(?P<clause>[^\d,;.?!][^,;.?!]*)",
    re.IGNORECASE,
)
_MOST_EXCLUDED = 3  # Each needs a vector.


class Reading(NamedTuple):
    """What a query asks for, and what it rules out.

    Attributes:
        affirmed: If its "no" or "not" may belong to a name, as in "a red no entry sign", the query
            without that word. Whether it does is then decided by the pictures in the index.
    """

    wanted: str
    excluded: tuple[str, ...] = ()
    affirmed: str | None = None


def reading_of(query: str) -> Reading:
    """
    >>> reading_of("a lake without a boat or people at dawn")[:2]
    ('a lake at dawn', ('a boat', 'people'))
    """
    wanted, affirmed = query, None
    excluded: list[str] = []
    while negation := _NEGATION.search(wanted):
        before, after = wanted[: negation.start()], wanted[negation.end() :]
        if negation["ambiguous"] and not excluded:
            if not _trimmed(before):  # Nothing is asked for but "no entry sign" itself.
                break
            affirmed = f"{before}{negation['clause']}{after}"
        things, rest = _noun_phrase(negation["clause"])
        excluded += re.split(r"\s+n?or\s+", things)
        wanted = f"{_trimmed(before)} {rest}".strip() + after
    if not excluded:
        return Reading(query)
    return Reading(_trimmed(wanted), tuple(excluded[:_MOST_EXCLUDED]), affirmed)


def _noun_phrase(clause: str) -> tuple[str, str]:
    """Splits "a cup of tea on the table" before the stop word that begins the next phrase."""
    words = clause.split()
    for n, (before, word) in enumerate(itertools.pairwise(words), 1):
        ends = is_stop_word(word) and word.lower() not in ("of", "or") and not is_stop_word(before)
        if ends or _NEGATION.match(" ".join(words[n:])):
            return " ".join(words[:n]), " ".join(words[n:])
    return " ".join(words), ""


def _trimmed(text: str) -> str:
    """Returns the text without the stop words at its end, such as the "with" before "no cars"."""
    words = text.strip(" ,;.").split()
    while words and is_stop_word(words[-1]):
        words.pop()
    return " ".join(words).strip(" ,;.")
