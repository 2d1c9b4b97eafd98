"""Reads the lexicon of all that the plain style may say, and turns it into a model's arrays.

A line is a claim. An indented line is a special case of the one above it, so evidence for "a rose"
is also evidence for "a flower". Each claim's text is also its probe: the sentence whose vector is
compared with the frames'. A slot, in braces, stands for a claim of its own file in slots/.

    a [cow, pig]      one claim for each choice
    one | another     two wordings of one claim; the first is the probe
    ~ text            a probe that is never said, and counts for the claim above it
    {who} is ...      begins with a person or people; "is" becomes "are" where it must
    {whom} are ...    the same, for several people
    a cow {behaves}   may go on with that slot
    + {where} {when}  so may all the lines that follow, unless they say such a thing already
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from preprocessing.text.vocabulary import PAD

HOME = Path(__file__).parent
ONE, SEVERAL = "{who}", "{whom}"
PERSON, PEOPLE = "a person", "people"
ENDINGS = ("does", "behaves", "drives", "with", "ground", "where", "when")
"""The slots that may follow a claim, in the order in which they are said."""
TREES = ("claims", "who", *ENDINGS)
GROUPS = ("animals", "animation", "blank", "people", "places", "text", "things", *TREES[1:])
"""The names of the files."""
FUNCTION_WORDS = frozenset(
    """a an the some his her its their is are being and while as of to from with by in on at into
    onto up down off out over along across through against near front seen""".split()  # noqa: SIM905
)
Tables = dict[str, np.ndarray]
Embed = Callable[[Sequence[str]], np.ndarray]
# A slot's probe is the mean over these contexts, so that it stands for none of them.
_CONTEXTS = {
    "claims": ("{}",),
    "who": (
        *("{}", "a photo of {}", "a video of {} indoors"),
        *("{} outdoors", "{} doing something", "{} in a film"),
    ),
    "does": ("a person {}", "a man {}", "a woman {}"),
    "behaves": ("an animal {}", "a dog {}", "a bear {}"),
    "drives": ("a car {}", "a truck {}", "a vehicle {}"),
    "with": ("a place {}", "a photo of a scene {}"),
    "ground": ("text {}", "a logo {}"),
    "where": ("{}", "a person {}", "a photo taken {}"),
    "when": ("{}", "a person {}", "a scene {}"),
}
_TEXT_ROOT = "text on a screen"
_MOST_FACTS = 3
_SLOT = re.compile(r" ?\{(\w+)\}")
_FILLED_BY = {"{where}": r" (in|on|at|down|into|through|along|across|over|by) ", "{with}": " with "}


@dataclass
class Claim:
    """One node. Nodes are listed depth first, so its special cases follow it, up to `end`.

    Attributes:
        wordings: With their slots. Empty if it is never said.
        group: The name of its file.
    """

    probe: str
    wordings: list[str]
    group: str
    end: int


def read_lexicon() -> dict[str, list[Claim]]:
    """The tree `claims`, and one for each slot."""
    slots = {name: read_claims([HOME / "slots" / f"{name}.txt"]) for name in TREES[1:]}
    return {"claims": read_claims(sorted((HOME / "claims").glob("*.txt"))), **slots}


def read_claims(paths: Sequence[Path]) -> list[Claim]:
    claims: list[Claim] = []
    for path in paths:
        ancestors: list[Claim] = []
        usual_slots: list[str] = []
        for line in path.read_text(encoding="utf-8").splitlines():
            if not (text := line.strip()) or text.startswith("#"):
                continue
            if text.startswith("+"):
                usual_slots = text.split()[1:]
                continue
            del ancestors[(len(line) - len(line.lstrip())) // 2 :]
            for choice in _choices(text.removeprefix("~ ")):
                wordings = [_with_slots(one, usual_slots) for one in choice.split(" | ")]
                said = [] if text.startswith("~") else wordings
                claims.append(Claim(_probe(wordings[0]), said, path.stem, len(claims) + 1))
            for ancestor in ancestors:
                ancestor.end = len(claims)
            ancestors.append(claims[-1])
    return claims


def body(wording: str, is_plural: bool) -> list[str]:
    """A wording's words without its slots, for a subject in the singular or the plural.

    >>> body("{who} is dancing {where}", True), body("a dog is running", True)
    (['are', 'dancing'], ['a', 'dog', 'is', 'running'])
    """
    words = _SLOT.sub("", wording).split()
    return ["are", *words[1:]] if is_plural and words[:1] == ["is"] else words


def _choices(text: str) -> list[str]:
    listed = re.fullmatch(r"(.*)\[(.*)\](.*)", text)
    return [listed[1] + one + listed[3] for one in listed[2].split(", ")] if listed else [text]


def _with_slots(wording: str, slots: Sequence[str]) -> str:
    said = wording.replace(" at the camera", "")
    filled = [slot for slot, pattern in _FILLED_BY.items() if re.search(pattern, said)]
    return " ".join([wording, *(slot for slot in slots if slot not in filled)])


def _probe(wording: str) -> str:
    return _SLOT.sub("", wording.replace(ONE, PERSON).replace(SEVERAL, PEOPLE))


def make_tables(embed: Embed) -> tuple[Tables, list[str]]:
    """The lexicon as arrays, and the words that their ids stand for, counting from 1.

    All the trees lie end to end, in the order of TREES. `embed` gives the text tower's unit vectors
    for sentences.
    """
    trees = read_lexicon()
    claims = [(name, claim) for name in TREES for claim in trees[name]]
    firsts = np.cumsum([0, *(len(trees[name]) for name in TREES)])
    ends = np.array([firsts[TREES.index(name)] + claim.end for name, claim in claims])
    parents, roots = np.arange(len(claims)), np.arange(len(claims))
    for n, end in enumerate(ends):
        parents[n + 1 : end], roots[n + 1 : end] = n, roots[n]

    def under(probe: str, tree: str) -> np.ndarray:
        first = firsts[TREES.index(tree)] + [claim.probe for claim in trees[tree]].index(probe)
        return np.isin(np.arange(len(claims)), range(first, ends[first]))

    rows = [(n, one) for n, (_, claim) in enumerate(claims) for one in claim.wordings]
    forms, words = _word_ids([wording for _, wording in rows])
    slots = [_SLOT.findall(wording.replace(SEVERAL, ONE)) for _, wording in rows]
    are_people = under(PEOPLE, "who")
    return {
        "firsts": firsts,
        # For each claim:
        "probes": np.concatenate([_probes(trees[name], _CONTEXTS[name], embed) for name in TREES]),
        "ends": ends.astype(np.int16),
        "parents": parents.astype(np.int16),
        "roots": roots.astype(np.int16),
        "groups": np.array([GROUPS.index(claim.group) for _, claim in claims], np.int8),
        "lengths": np.array([len(claim.probe.split()) for _, claim in claims], np.int8),
        "facts": np.array([_facts(name, claim) for name, claim in claims], np.int8),
        "is_only_text": under(_TEXT_ROOT, "claims"),
        # For each wording:
        "claim": np.array([n for n, _ in rows], np.int16),
        "words": forms,
        "takes": np.array([[name in own for name in TREES] for own in slots]),
        "is_plural": np.array([SEVERAL in wording or are_people[n] for n, wording in rows]),
    }, words


def _probes(tree: Sequence[Claim], contexts: Sequence[str], embed: Embed) -> np.ndarray:
    """Only their directions count, so each takes the whole range of 8 bits."""
    texts = [context.format(claim.probe) for claim in tree for context in contexts]
    vectors = embed(texts).reshape(len(tree), len(contexts), -1).mean(1)
    levels: np.ndarray = np.rint(127 * vectors / np.abs(vectors).max(1, keepdims=True))
    return levels.astype(np.int8)


def _word_ids(wordings: Sequence[str]) -> tuple[np.ndarray, list[str]]:
    """[wordings, singular and plural, words], and the words that the ids stand for."""
    forms = [[body(one, is_plural) for is_plural in (False, True)] for one in wordings]
    words = sorted({word for pair in forms for form in pair for word in form})
    ids = {word: n for n, word in enumerate(words, 1)}
    table = np.full((len(forms), 2, max(len(singular) for singular, _ in forms)), PAD, np.int16)
    for row, pair in zip(table, forms, strict=True):
        row[:, : len(pair[0])] = [[ids[word] for word in form] for form in pair]
    return table, words


def _facts(tree: str, claim: Claim) -> int:
    """About how many facts it states, besides that somebody is there."""
    told = [word for word in claim.probe.split() if word not in (*FUNCTION_WORDS, "person", PEOPLE)]
    return int(np.clip(len(told), 1, _MOST_FACTS)) if tree == "claims" else 1
