"""Captions as the models see them: words in lower case without punctuation, and their ids."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Protocol

import numpy as np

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
SPECIALS = ("<pad>", "<start>", "<end>", "<unk>")
PAD, START, END, UNKNOWN = range(len(SPECIALS))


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


class Tokenizer(Protocol):
    """Sentences to ids and back. The first ids are the SPECIALS'."""

    def __len__(self) -> int: ...

    def encode(self, captions: Sequence[str], max_words: int) -> np.ndarray: ...

    def decode(self, ids: Iterable[int]) -> str: ...


class Vocabulary:
    """A Tokenizer of whole words. `words` begins with the SPECIALS; a word's id is its place."""

    def __init__(self, words: Sequence[str] = SPECIALS) -> None:
        self.words = list(words)
        self._ids = {word: n for n, word in enumerate(self.words)}

    def __len__(self) -> int:
        return len(self.words)

    def grown(self, captions: Iterable[str], min_count: int = 1) -> "Vocabulary":
        """This vocabulary and then the new words of `captions`, commonest first.

        A word such as "sign-in" that is too rare to be kept counts towards its parts.
        """
        counts: Counter[str] = Counter()
        for word, n in Counter(w for caption in captions for w in spelled_words(caption)).items():
            for part in [word] if n >= min_count else self._known_parts(word):
                counts[part] += n
        new = [word for word, n in counts.items() if n >= min_count and word not in self._ids]
        return Vocabulary(self.words + sorted(new, key=lambda word: (-counts[word], word)))

    def including(self, words: Iterable[str]) -> "Vocabulary":
        """This vocabulary, and then those of `words` that it lacks."""
        return Vocabulary(self.words + [word for word in words if word not in self._ids])

    def encode(self, captions: Sequence[str], max_words: int) -> np.ndarray:
        """Ids [captions, max_words + 1]: the words, the end token, then padding."""
        ids = np.full((len(captions), max_words + 1), PAD, np.int32)
        for row, caption in zip(ids, captions, strict=True):
            words = self.split(caption)[:max_words]
            row[: len(words) + 1] = [*(self._ids.get(word, UNKNOWN) for word in words), END]
        return ids

    def split(self, caption: str) -> list[str]:
        """The caption's words, with "sign-in" as "sign" and "in" if it is not known whole."""
        return [part for word in spelled_words(caption) for part in self._known_parts(word)]

    def _known_parts(self, word: str) -> list[str]:
        return [word] if word in self._ids else normalise(word).split()

    def decode(self, ids: Iterable[int]) -> str:
        return " ".join(self.words[n] for n in ids if n > END)
