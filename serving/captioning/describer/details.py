"""Checks a caption's clothes, colours, animals and place, each against its rivals.

"A red car" is set against "a blue car", in the space that SigLIP gives to pictures and sentences.
A detail is dropped or made vaguer, never swapped, so the check cannot make a true caption false.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

Similarities = Callable[[Sequence[str]], np.ndarray]
"""Takes sentences, and returns each one's cosine similarity to the frames."""

_ANIMALS = """bear camel cat cow deer dinosaur dog donkey dragon elephant fox frog giraffe goat
hamster horse kangaroo lion lizard llama monkey mouse panda pig rabbit raccoon rat sheep snake
squirrel tiger turtle wolf wombat zebra""".split()  # noqa: SIM905
_COLOURS = "red orange yellow green blue purple pink brown black white gray"
_GARMENTS = "shirt jacket suit dress sweater coat uniform hat shorts"
_PLACES = (
    "in a kitchen,in a living room,in a bedroom,in an office,in a classroom,in a store,"
    "in a restaurant,in a park,in a field,in a forest,on a street,on a beach,on a stage"
)
_GARMENT = rf"(?:an? )?(?:[\w-]+ ){{0,2}}?(?:{_GARMENTS.replace(' ', '|')}|hoodie|pants|jeans|cap)"
_PLACE = re.sub(" an? ", " (?:an?|the) ", _PLACES).replace(",", "|")
_LINK = "is|are|was|and|or|in|on|at|of|with|that|to|by|from"


@dataclass(frozen=True)
class _Detail:
    """`pattern` matches what gives way to `vaguer`. Each rival stands in for its group `claim`.

    Attributes:
        margin: By how much a rival must fit better. SigLIP is less sure of colours and clothes than
            the describer is, and surer of animals.
    """

    pattern: str
    rivals: Sequence[str]
    vaguer: str = ""
    margin: float = 0.02


_DETAILS = (
    _Detail(
        r"(?<!teddy )(?<!hot )(?<!computer )"
        rf"\b(?P<claim>(?:polar |giant |guinea )?(?:{'|'.join(_ANIMALS)}))"
        rf"(?= (?:{_LINK}|\w+ing|\w+s)\b|$)",
        _ANIMALS,
        "animal",
        -0.003,
    ),
    _Detail(
        rf"(?<! is)(?<! are) (?:wearing|dressed in|in) (?:an? )?(?:[\w-]+ ){{0,2}}?"
        rf"(?P<claim>{_GARMENTS.replace(' ', '|')})(?: and {_GARMENT})?(?= (?!and )|$)",
        _GARMENTS.split(),
    ),
    _Detail(
        rf"(?<!\band )(?<!, )\b(?:light |dark |bright )?(?P<claim>{_COLOURS.replace(' ', '|')}) "
        rf"(?!(?:{_LINK}|\w+ing)\b)(?=\w)",
        _COLOURS.split(),
    ),
    _Detail(
        rf"(?<! is)(?<! are) (?P<claim>{_PLACE})$",
        _PLACES.split(","),
    ),
)


def without_wrong_details(caption: str, similarities: Similarities) -> str:
    """Returns `caption` without each detail for which a rival fits the frames better."""
    if '"' in caption:  # Text that was read is not a claim about colours or places.
        return caption
    for detail in _DETAILS:
        for found in reversed(list(re.finditer(detail.pattern, caption))):
            before, after = caption[: found.start("claim")], caption[found.end("claim") :]
            rivals = [
                _joined(before, f"{rival}{after}")
                for rival in detail.rivals
                if rival != found["claim"]
            ]
            own, *others = similarities([caption, *rivals])
            if max(others) > own + detail.margin:
                caption = _joined(caption[: found.start()], detail.vaguer + caption[found.end() :])
    caption = re.sub(r"\ba (?=[ai]|e[^u]|o[^n])", "an ", caption)
    return re.sub(r"\ban? ((?:\w+ )*?)animal and an animal\b", r"two \1animals", caption)


def _joined(before: str, after: str) -> str:
    """Joins two parts of a sentence, with the article that the second one's first word takes."""
    return re.sub(r"\ban? $", "an " if re.match("[aeio]|u[^n]", after) else "a ", before) + after
