"""The tokeniser and stemmer, by which text is searched and its topics are found.

What `prepared` and `tokens` give is part of the index's format.
"""

import functools
import itertools
import re
import unicodedata
from typing import Any

import apsw

# SQLite's own, with Porter's stems. Marks belong to a word, as in Hindi.
TOKENIZER = ("porter", "unicode61", "remove_diacritics", "2", "categories", "L* N* Co M*")
Term = tuple[str, ...]
"""One token, or two neighbouring characters of a script that has no spaces."""

# Thai and Lao, Myanmar, Khmer, kana, Han and Hangul, whose particles are joined to its words.
_UNSPACED = re.compile(
    "([\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005\u3041-\u30fa\u30fc-\u30ff\u3400-\u9fff"
    "\uac00-\ud7af\U00020000-\U000323af])"
)
# Unicode's combining classes: of Hebrew, Arabic and Syriac vowels, and from which all are accents.
_OPTIONAL_VOWELS, _FIRST_ACCENT = range(10, 37), 200
_TATWEEL = "\u0640"  # It only stretches an Arabic word.
# Some letters, such as ł, ø and æ, do not decompose, but their names say what they are made of.
_LATIN_LETTERS = re.compile(r"LATIN SMALL (?:LETTER|LIGATURE) (?:DOTLESS )?([A-Z]{1,2})( WITH .+)?")
_POSSESSIVE = re.compile(r"['\u2019](?<=\w.)s\b")
_JOINT_IN_NAME = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[^\W\d])(?=\d)|(?<=\d)(?=[^\W\d])")
_STOP_WORDS = (
    "a an and are as at be but by for from he i in into is it its of on or she so some that the "
    "their there they this to was we were while who with you"
)


def prepared(text: str) -> str:
    """Returns the text in one case, without accents, and with its unspaced characters apart."""
    plain = _POSSESSIVE.sub("", unicodedata.normalize("NFKC", storable(text)).casefold())
    if plain.isascii():
        return plain
    bare = "".join(map(_without_accent, unicodedata.normalize("NFD", plain)))
    return _UNSPACED.sub(r" \1 ", unicodedata.normalize("NFC", bare))


@functools.cache
def _without_accent(character: str) -> str:
    """Keeps the marks that make another word in the scripts of South and East Asia."""
    position = unicodedata.combining(character)
    if position in _OPTIONAL_VOWELS or position >= _FIRST_ACCENT or character == _TATWEEL:
        return ""
    letters = _LATIN_LETTERS.fullmatch(unicodedata.name(character, ""))
    return letters[1].lower() if letters else character


def prepared_name(name: str) -> str:
    """A file's name, and the parts of words such as BeachDay2019."""
    parted = _JOINT_IN_NAME.sub(" ", name)
    return prepared(name if parted == name else f"{name} {parted}")


def storable(text: str) -> str:
    """Without lone surrogates and NUL, which an argument or a file's name may hold."""
    return text.replace("\0", " ").encode(errors="replace").decode()


def tokens(prepared_text: str) -> list[str]:
    found: list[str] = _tokenizer()(
        prepared_text.encode(),
        apsw.FTS5_TOKENIZE_DOCUMENT,
        None,
        include_offsets=False,
        include_colocated=False,
    )  # type: ignore[assignment]
    return found


def terms(prepared_text: str) -> dict[Term, str]:
    """Returns the terms that say something, each with the words that SQLite is to be asked for.

    A text of nothing but stop words keeps them.
    """
    found = dict(terms_in_order(prepared_text))
    return {term: word for term, word in found.items() if word not in _stop_words()} or found


def content_words(text: str) -> frozenset[str]:
    """Returns the stems of the words that say something."""
    return frozenset(" ".join(term) for term in terms(prepared(text)))


def terms_in_order(prepared_text: str) -> list[tuple[Term, str]]:
    """Returns every term, with the words that it was made of."""
    encoded = prepared_text.encode()
    spans: Any = _tokenizer()(encoded, apsw.FTS5_TOKENIZE_DOCUMENT, None, include_colocated=False)
    words = [(token, encoded[start:end].decode()) for start, end, token in spans]
    found: list[tuple[Term, str]] = []
    for are_unspaced, group in itertools.groupby(words, lambda word: is_unspaced(word[1])):
        run = list(group)
        if are_unspaced and len(run) > 1:
            found += [((a, b), f"{x} {y}") for (a, x), (b, y) in itertools.pairwise(run)]
        else:
            found += [((token,), word) for token, word in run]
    return found


def is_unspaced(word: str) -> bool:
    """Whether it begins in a script whose words are not set apart by spaces."""
    return bool(_UNSPACED.match(word))


def is_stop_word(word: str) -> bool:
    return word.casefold() in _stop_words()


@functools.cache
def _stop_words() -> frozenset[str]:
    return frozenset(_STOP_WORDS.split())


@functools.cache
def _tokenizer() -> apsw.FTS5Tokenizer:
    return apsw.Connection(":memory:").fts5_tokenizer(TOKENIZER[0], list(TOKENIZER[1:]))


def letters(text: str) -> str:
    """Returns the letters and digits in lower case, on which two spellings of a text agree."""
    return "".join(filter(str.isalnum, text.casefold()))
