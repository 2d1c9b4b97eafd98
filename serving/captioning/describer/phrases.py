"""Divides a caption into its subject and its other phrases, each of which it can do without."""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

_OF_PLACE = (
    "in front of|on top of|next to|in|on|at|with|near|under|behind|inside|around|against|by|beside"
)
# Once its verb is gone, a preposition of movement gives way to one of place.
_OF_MOVEMENT = {"through": "in", "across": "in", "down": "on", "along": "on"}
_PREPOSITION = "|".join([_OF_PLACE, *_OF_MOVEMENT, "up|into|onto|from|over|towards?|for|to"])
_ARTICLE = "an?|two|three|four|several|some"
_DETERMINER = f"{_ARTICLE}|the|his|her|their|its"
_ACTIONS = "sit|stand|walk|run|ride|perform|show|share|hold|play|lie|look|pose|jump|drive|hang"
_NOUNS = "building|painting|drawing|clothing|ceiling|lighting|setting|railing|string|swing|ring"
# With no "is" or "are", a word is taken for a verb only before a preposition or a determiner.
_VERB = re.compile(
    rf"(?:(?:is|are)(?: being)?(?: \w+(?:ing|ed)| held| shown| seen)?"
    rf"|(?!(?:{_NOUNS})\b)(?:(?:{_ACTIONS})s?|\w+ing|\w+[^e ]ed)"
    rf"(?= (?:{_PREPOSITION}|{_DETERMINER}) ))"
    rf"(?: (?:up|down)(?= (?:{_OF_PLACE}) |$))?,?(?= |$)"
)
_ONE_THING = re.compile(r"an?( (?!of\b|and\b)[\w-]+)+")
_THIRD_PERSON = re.compile(rf"\w+[^su' ]s(?= ({_PREPOSITION}|{_DETERMINER}|out) )")
_NEEDS_ITS_PREPOSITION = re.compile(
    r"\b(cover|fill|dress|surround|decorat|look|gaz|star|smil|point|wav|work|talk|speak)(e?[sd]|ing)"
)
_SOMEONE = re.compile(r"\b((wo)?m[ae]n|boy|girl|child|kid|baby|person|people|bride|groom)")
_OWN_BODY = re.compile(r"with (his|her|their|its) \w+")
_FUNCTION_WORD = re.compile(rf"{_PREPOSITION}|{_DETERMINER}|is|are|being|and|of|it")
_NEVER_LAST = re.compile(
    rf"{_PREPOSITION}|{_DETERMINER}|is|are|and|of|that|who|which|while|next|close"
)


@dataclass(frozen=True)
class Phrase:
    """A verb, which may be empty, and what follows it: its object, or a place."""

    verb: str
    rest: str

    def __str__(self) -> str:
        return f"{self.verb} {self.rest}".strip()

    def without_verb(self) -> "Phrase | None":
        """What is there, with no word of what is done. None if that cannot be said."""
        first, _, others = self.rest.partition(" ")
        if first in _OF_MOVEMENT and others:
            return Phrase("", f"{_OF_MOVEMENT[first]} {others}")
        if _NEEDS_ITS_PREPOSITION.search(self.verb) or _OWN_BODY.fullmatch(self.rest):
            return None
        if re.match(rf"({_OF_PLACE}) ", self.rest):
            return Phrase("", self.rest)
        return Phrase("", f"with {self.rest}") if re.fullmatch(_ARTICLE, first) else None


def phrases_of(caption: str) -> list[Phrase]:
    """The subject first. What stands in quotation marks is never divided."""
    starts = [0]
    verb_ends = {0: 0}
    for space in re.finditer(" ", caption):
        before, start = caption[: space.start()], space.end()
        if start <= verb_ends[starts[-1]] + 1 or _must_go_on(before):
            continue
        verb = _VERB.match(caption, start)
        if not verb and len(starts) == 1 and _ONE_THING.fullmatch(before):
            verb = _THIRD_PERSON.match(caption, start)
        if verb or re.match(rf"({_PREPOSITION}) (?!of )", caption[start:]):
            starts.append(start)
            verb_ends[start] = verb.end() if verb else start
    return [
        Phrase(caption[start : verb_ends[start]], caption[verb_ends[start] : end].strip())
        for start, end in itertools.pairwise([*starts, len(caption)])
    ]


def shorter_forms(phrases: Sequence[Phrase], place: int) -> Iterator[list[Phrase]]:
    """The caption without that phrase's verb, and without the phrase and those that lean on it."""
    before, own, after = [*phrases[:place]], phrases[place], [*phrases[place + 1 :]]
    if own.verb not in ("", "is", "are", "wearing") and (still := own.without_verb()):
        yield [*before, still, *itertools.takewhile(_stands_alone, after)]
    if _SOMEONE.search(own.rest):  # What follows may be said of them, and not of the subject.
        after = []
    if not own.verb and _OWN_BODY.fullmatch(str(before[-1])):  # "With his hands" must go on.
        del before[-1]
    yield [*before, *itertools.takewhile(_stands_alone, after)]


def sentence_of(phrases: Sequence[Phrase]) -> str:
    return " ".join(map(str, phrases)).rstrip(",")


def content_words(text: str) -> list[str]:
    return [word for word in text.split() if not _FUNCTION_WORD.fullmatch(word)]


def _must_go_on(beginning: str) -> bool:
    last = beginning.rpartition(" ")[2]
    return beginning.count('"') % 2 == 1 or bool(_NEVER_LAST.fullmatch(last))


def _stands_alone(phrase: Phrase) -> bool:
    """Whether it is still true of the subject when the phrase before it has gone."""
    if phrase.verb:
        return phrase.verb.startswith(("is", "are")) or not phrase.verb.endswith(("ing", "ed"))
    return bool(re.match(r"(in front of|in|on) an? |at (night|dusk|dawn|sun)", phrase.rest))
