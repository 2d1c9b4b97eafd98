"""Captions as the models see them: lower case, without punctuation, split at spaces."""

import re
import unicodedata

# Over a caption in which "a" stands for every letter and mark, and "0" for every digit.
_WORD = re.compile(
    r"""
    [$]?0+(?:[.,:]0+)+[a0]*(?:[-/][a0]+)*%?            # 3.5, 1,000, 5:30pm, 2.5-inch
    | (?<![a0])'aa?(?![a0'])                           # 's, where a caption is already tokenised
    | [$#@]?[a0]+(?:[-'./&_@+][a0]+)*%?                # sign-in, man's, and/or, $5
    | [$#@%&+=*/()\[\]{}<>\\|£€¥°]
    """,
    re.VERBOSE,
)
_SHAPES = {"L": "a", "M": "a", "N": "0"}
_ABBREVIATION = re.compile(r"(\w\.)+\w|mrs?|ms|dr|prof|st|mt|jr|sr|vs|etc|inc|co|ft")


def normalise(caption: str) -> str:
    """Letters, marks and digits of any script survive; everything else separates words."""
    text = unicodedata.normalize("NFC", caption).lower()
    kept = (c if unicodedata.category(c)[0] in "LMN" else " " for c in text)
    return " ".join("".join(kept).split())


def spelled_words(caption: str) -> list[str]:
    """The words that a model learns to say: `normalise`'s, less the breaks that scorers lack.

    A scorer takes "sign-in" for one word and "sign in" for two, so a model that could say only the
    second would be marked wrong. Punctuation between words is dropped, as scorers drop it.

    >>> spelled_words("The man's sign-in page, at 5:30 (U.S. time).")
    ['the', "man's", 'sign-in', 'page', 'at', '5:30', '(', 'u.s.', 'time', ')']
    """
    text = unicodedata.normalize("NFC", caption).lower().replace("\u2019", "'")
    shape = "".join(_SHAPES.get(unicodedata.category(c)[0], c) for c in text)
    words = []
    for found in _WORD.finditer(shape):
        word = text[found.start() : found.end()]
        is_abbreviated = text.startswith(".", found.end()) and _ABBREVIATION.fullmatch(word)
        words.append(f"{word}." if is_abbreviated else word)
    return words
