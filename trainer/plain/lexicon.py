"""Reads the lexicon of all that the plain style may say, and turns it into a model's arrays.

A line is a claim. An indented line is a special case of the one above it, so evidence for "a rose"
is also evidence for "a flower". Each claim's text is also its probe: the sentence whose vector is
compared with the frames'.

    a [cow, pig]      one claim for each choice
    one | another     two wordings of one claim; the first is the probe
    ~ text            a probe that is never said, and counts for the claim above it
    {who} is ...      begins with a claim of slots/who.txt; "is" becomes "are" where it must
    {whom} are ...    the same, for several people
    ... {where}       may end with a claim of slots/where.txt
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from preprocessing.text.vocabulary import PAD

HOME = Path(__file__).parent
ONE, SEVERAL, WHERE = "{who}", "{whom}", "{where}"
PERSON, PEOPLE = "a person", "people"
Tables = dict[str, np.ndarray]
Embed = Callable[[Sequence[str]], np.ndarray]
# A slot's probe is the mean over these contexts, so that it stands for none of them.
_CONTEXTS = {
    "claims": ("{}",),
    "who": (
        *("{}", "a photo of {}", "a video of {} indoors"),
        *("{} outdoors", "{} doing something", "{} in a film"),
    ),
    "where": ("{}", "a person {}", "a photo taken {}"),
}
_TEXT_ROOT = "text on a screen"


@dataclass
class Claim:
    """One node. Nodes are listed depth first, so its special cases follow it, up to `end`.

    Attributes:
        wordings: Empty if it is never said.
        group: The name of its file.
    """

    probe: str
    wordings: list[str]
    group: str
    end: int


def read_lexicon() -> dict[str, list[Claim]]:
    """The trees `claims`, `who` and `where`."""
    slots = {name: read_claims([HOME / "slots" / f"{name}.txt"]) for name in ("who", "where")}
    return {"claims": read_claims(sorted((HOME / "claims").glob("*.txt"))), **slots}


def read_claims(paths: Sequence[Path]) -> list[Claim]:
    claims: list[Claim] = []
    for path in paths:
        ancestors: list[Claim] = []
        for line in path.read_text(encoding="utf-8").splitlines():
            if not (text := line.strip()) or text.startswith("#"):
                continue
            del ancestors[(len(line) - len(line.lstrip())) // 2 :]
            for choice in _choices(text.removeprefix("~ ")):
                wordings = choice.split(" | ")
                said = [] if text.startswith("~") else wordings
                claims.append(Claim(_probe(wordings[0]), said, path.stem, len(claims) + 1))
            for ancestor in ancestors:
                ancestor.end = len(claims)
            ancestors.append(claims[-1])
    return claims


def body(wording: str, is_plural: bool) -> list[str]:
    """The words between a wording's slots, for a subject in the singular or the plural.

    >>> body("{who} is dancing {where}", True), body("a dog is running", True)
    (['are', 'dancing'], ['a', 'dog', 'is', 'running'])
    """
    if is_plural:
        wording = wording.replace(f"{ONE} is ", "are ")
    return [word for word in wording.split() if word not in (ONE, SEVERAL, WHERE)]


def _choices(text: str) -> list[str]:
    listed = re.fullmatch(r"(.*)\[(.*)\](.*)", text)
    return [listed[1] + one + listed[3] for one in listed[2].split(", ")] if listed else [text]


def _probe(wording: str) -> str:
    return wording.replace(ONE, PERSON).replace(SEVERAL, PEOPLE).removesuffix(f" {WHERE}")


def make_tables(known: Sequence[str], embed: Embed) -> tuple[Tables, list[str]]:
    """The arrays, named TREE.PART, and the words that the vocabulary `known` lacks.

    Those words' ids follow its own. `embed` gives the text tower's unit vectors for sentences.
    """
    trees = read_lexicon()
    wordings = [one for tree in trees.values() for claim in tree for one in claim.wordings]
    words = {word for one in wordings for word in body(one, False) + body(one, True)}
    added = sorted(words - set(known))
    ids = {word: n for n, word in enumerate([*known, *added])}

    tables: Tables = {}
    for name, tree in trees.items():
        texts = [context.format(claim.probe) for claim in tree for context in _CONTEXTS[name]]
        vectors = embed(texts).reshape(len(tree), len(_CONTEXTS[name]), -1).mean(1)
        arrays = _of_tree(tree, vectors, ids) | _EXTRAS[name](tree)
        tables |= {f"{name}.{part}": array for part, array in arrays.items()}
    return tables, added


def _of_tree(tree: list[Claim], vectors: np.ndarray, ids: dict[str, int]) -> Tables:
    """`probes` and `ends` have a row for each claim; `claim` and `words`, for each wording."""
    rows = [(n, one) for n, claim in enumerate(tree) for one in claim.wordings]
    forms = [[body(one, is_plural) for is_plural in (False, True)] for _, one in rows]
    words = np.full((len(rows), 2, max(len(pair[0]) for pair in forms)), PAD, np.int32)
    for row, pair in zip(words, forms, strict=True):
        for place, form in zip(row, pair, strict=True):
            place[: len(form)] = [ids[word] for word in form]
    # Only their directions count, so each takes the whole range of 8 bits.
    levels = np.rint(127 * vectors / np.abs(vectors).max(1, keepdims=True))
    return {
        "probes": levels.astype(np.int8),
        "ends": np.array([claim.end for claim in tree], np.int32),
        "claim": np.array([n for n, _ in rows], np.int32),
        "words": words,
    }


def _of_claims(tree: list[Claim]) -> Tables:
    """For each wording, its slots and how many claims it covers. For each claim, its group."""
    rows = [(n, one) for n, claim in enumerate(tree) for one in claim.wordings]
    covered = [sum(bool(c.wordings) for c in tree[n : tree[n].end]) for n, _ in rows]
    return {
        "takes_who": np.array([one.startswith((ONE, SEVERAL)) for _, one in rows]),
        "takes_several": np.array([one.startswith(SEVERAL) for _, one in rows]),
        "takes_where": np.array([one.endswith(WHERE) for _, one in rows]),
        "breadth": np.log(covered, dtype=np.float32),
        "is_blank": np.array([claim.group == "blank" for claim in tree]),
        "is_text": np.array([claim.group == "text" for claim in tree]),
        "is_only_text": _under(tree, _TEXT_ROOT),
    }


def _of_who(tree: list[Claim]) -> Tables:
    is_plural = _under(tree, PEOPLE)
    return {"is_plural": np.repeat(is_plural, [len(claim.wordings) for claim in tree])}


def _under(tree: list[Claim], probe: str) -> np.ndarray:
    """Marks the claim that has this probe, and its special cases."""
    first, places = [claim.probe for claim in tree].index(probe), np.arange(len(tree))
    return (first <= places) & (places < tree[first].end)


_EXTRAS: dict[str, Callable[[list[Claim]], Tables]] = {
    "claims": _of_claims,
    "who": _of_who,
    "where": lambda tree: {},
}
