"""Parts a query into what it asks for and what it rules out. SigLIP itself reads no "without"."""

import re
from typing import NamedTuple

_NEGATION = r"without|(?:with|and|but) (?:no|not|without)|except(?: for)?|excluding|not|no"
# What is ruled out runs to the end of its clause, or up to a word that says where or when.
_RESUMES = r"on|in|at|near|under|beside|behind|while|but|with|is|are"
_CLAUSE = re.compile(
    rf"(?<![\w-])(?:{_NEGATION})\s+(?!one\b|\d)(?P<excluded>[^,;.]+?)"
    rf"(?:\s+(?:in|on) (?:it|them|sight)\b|(?=\s*(?:[,;.]|$)|\s+(?:{_RESUMES}|{_NEGATION})\s))",
    re.IGNORECASE,
)
# In "a no parking sign" or "a man is not happy", the word belongs to what is described.
_DESCRIBES = re.compile(r"\b(?:an?|the|is|are|was|does|do|did|can|says?|saying)\s+$", re.IGNORECASE)
_MOST_EXCLUDED = 3


class Parted(NamedTuple):
    wanted: str
    excluded: tuple[str, ...]


def parted(text: str) -> Parted:
    """
    >>> parted("a lake without a boat or people, at dawn")
    Parted(wanted='a lake, at dawn', excluded=('a boat', 'people'))
    """
    excluded: list[str] = []

    def take_out(clause: re.Match[str]) -> str:
        if clause[0].lower().startswith("no") and _DESCRIBES.search(text[: clause.start()]):
            return clause[0]
        excluded.extend(re.split(r"\s+n?or\s+", clause["excluded"]))
        return ""

    wanted = re.sub(r"\s+(?=[\s,;.])", "", _CLAUSE.sub(take_out, text)).strip(" ,;.")
    return Parted(wanted, tuple(excluded[:_MOST_EXCLUDED])) if excluded else Parted(text, ())
