"""Introduces each character once, and then keeps to one name.

A captioner sees one scene at a time, so it says "a white rabbit" and then "a cartoon rabbit". A
listener would hear two rabbits. Only the words before a noun are ever replaced.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from PIL import ImageColor

# The cosine of two scenes' vectors, above which one character may be in both. A film's scenes are
# mostly above it, and those of unrelated videos below.
_SAME_SETTING = 0.75
# A noun phrase runs from its article to the next function word, verb or punctuation.
_FUNCTION_WORD = (
    "an?|the|and|or|but|as|while|that|who|which|is|has|in|on|at|to|of|by|for|with|from|into|onto|"
    "near|next|over|under|behind|beside|inside|outside|through|across|around|along|up|down|out|off"
)
_NOUN_PHRASE = re.compile(
    rf"\b[Aa]n? (?P<words>(?>[a-z-]+(?: (?!(?:{_FUNCTION_WORD}|\w+ing|\w*[^\Wsu]s)\b)[a-z-]+)*))"
    r"(?![\w'-]| of\b)"
    r"(?P<attire>(?: (?:in|on|with|wearing) [\w -]+?(?= is ))?)"
)
_GIVEN_NAME = re.compile(
    r"\b(?P<name>[A-Z][\w'-]+(?: [A-Z][\w'-]+)*)(?::|,| is| =| -) *(?:an?|the) (?P<what>[^.;\n]+)"
)


@dataclass(frozen=True)
class Mention:
    """A noun phrase such as "a tall man in a red hat", which lies in its text at `span`.

    Its `attire` is whatever stands between the noun and the verb, which may also be a place.
    """

    span: tuple[int, int]
    adjectives: tuple[str, ...]
    noun: str
    attire: str

    @property
    def colours(self) -> set[str]:
        words = (*self.adjectives, *self.attire.split())
        return {word.replace("grey", "gray") for word in words if word in ImageColor.colormap}

    def may_be(self, other: "Mention") -> bool:
        """Returns whether the two have one noun, and no colours that contradict each other."""
        colours, others = self.colours, other.colours
        return self.noun == other.noun and (colours <= others or others <= colours)


@dataclass(eq=False)
class _Character:
    introduced_as: Mention
    name: str | None
    settings: list[np.ndarray] = field(default_factory=list)
    attire: set[str] = field(default_factory=set)  # Its words, of all that has been told.


class Cast:
    """The characters that a listener has been told of.

    Args:
        context: The user's notes, in which "Bunny: a white rabbit" or "Bunny is a white rabbit"
            gives a name.
    """

    def __init__(self, context: str = "") -> None:
        self._characters: list[_Character] = []
        self._given = {
            found["name"]: mention
            for found in _GIVEN_NAME.finditer(context)
            if (mention := subject_of(f"a {found['what'].lower()}"))
        }

    @property
    def given_nouns(self) -> list[str]:
        """What the characters that the user has named are: "rabbit"."""
        return [mention.noun for mention in self._given.values()]

    def reworded(self, text: str, setting: np.ndarray | None) -> str:
        """Returns `text` with its known characters named. `setting` is its scene's unit vector."""
        parts, position, named = [], 0, []
        for mention in _mentions(text):
            start, end = mention.span
            character = self._known(mention, setting)
            if character and character not in named:
                named.append(character)
                parts += [text[position:start], self._name_of(character, mention)]
            elif start == 0 and (name := self._given_name(mention)):
                comma = "," * text[end:].startswith(" ")
                parts.append(f"{name}, {text[0].lower()}{text[1:end]}{comma}")
            else:
                continue
            position = end
        return "".join(parts) + text[position:]

    def remember(self, text: str, setting: np.ndarray | None) -> None:
        """Takes note of the subject of a caption that the listener has heard."""
        if (subject := subject_of(text)) and setting is not None:
            if not (character := self._known(subject, setting)):
                self._characters.append(character := _Character(subject, self._given_name(subject)))
            character.settings.append(setting)
            character.attire.update(subject.attire.split())

    def _known(self, mention: Mention, setting: np.ndarray | None) -> _Character | None:
        """Returns the one character who fits. A man in another setting may be another man."""
        fitting = [
            character
            for character in self._characters
            if setting is not None
            and mention.may_be(character.introduced_as)
            and max(seen @ setting for seen in character.settings) >= _SAME_SETTING
        ]
        return fitting[0] if len(fitting) == 1 else None

    def _given_name(self, mention: Mention) -> str | None:
        names = [name for name, given in self._given.items() if mention.may_be(given)]
        is_free = names and all(character.name != names[0] for character in self._characters)
        return names[0] if len(names) == 1 and is_free else None

    def _name_of(self, character: _Character, mention: Mention) -> str:
        if character.name:
            return character.name
        first = character.introduced_as
        if sum(other.introduced_as.noun == first.noun for other in self._characters) > 1:
            return (
                f"the {' '.join((*first.adjectives, first.noun))}{first.attire or mention.attire}"
            )
        # What the character now has or is in, such as a car, is news.
        is_told = set(mention.attire.split()) <= character.attire
        return f"the {first.noun}{'' if is_told else mention.attire}"


def subject_of(text: str) -> Mention | None:
    """Returns the noun phrase that `text` starts with, if it has an indefinite article."""
    return next((mention for mention in _mentions(text) if mention.span[0] == 0), None)


def _mentions(text: str) -> Iterator[Mention]:
    for found in _NOUN_PHRASE.finditer(text):
        *adjectives, noun = found["words"].split()
        yield Mention(found.span(), tuple(adjectives), noun, found["attire"])
