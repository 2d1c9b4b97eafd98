"""What happens in a `shapes` clip, how it is put into words, and how words are read back."""

import itertools
import random
import re
from dataclasses import dataclass

SHAPES = ("circle", "square", "triangle")
COLOURS = ("red", "green", "blue", "yellow")
DIRECTIONS = ("left", "right", "up", "down")
NUMBERS = ("one", "two", "three")
SOUNDS = ("humming", "whistling", "silently")
FACTS = ("every fact", "counts", "directions", "order")
_SHOT = re.compile(
    rf"(a|{'|'.join(NUMBERS)}) ({'|'.join(COLOURS)}) ({'|'.join(SHAPES)})(s?) "
    rf"(?:moves?|slides?|drifts?) ({'|'.join(DIRECTIONS)})"
)


@dataclass(frozen=True)
class Shot:
    count: int
    colour: str
    shape: str
    direction: str

    @property
    def held_out(self) -> bool:
        """One combination in six, spread evenly over every fact, is kept for the test split."""
        places = (
            COLOURS.index(self.colour),
            SHAPES.index(self.shape),
            DIRECTIONS.index(self.direction),
        )
        return (self.count + places[0] + 2 * places[1] + 3 * places[2]) % 6 == 0

    def words(self, verb: str, one: str) -> str:
        if self.count == 1:
            return f"{one} {self.colour} {self.shape} {verb}s {self.direction}"
        return f"{NUMBERS[self.count - 1]} {self.colour} {self.shape}s {verb} {self.direction}"


Story = tuple[Shot, ...]
_SHOTS = [Shot(*facts) for facts in itertools.product((1, 2, 3), COLOURS, SHAPES, DIRECTIONS)]


def draw_story(rng: random.Random, test: bool) -> Story:
    """One to three shots. A test story has a shot that no training or validation story has."""
    while True:
        story = tuple(rng.choices(_SHOTS, k=rng.choice((1, 2, 3))))
        looks = [(shot.count, shot.colour, shot.shape) for shot in story]
        visible_cuts = all(before != after for before, after in itertools.pairwise(looks))
        if visible_cuts and any(shot.held_out for shot in story) == test:
            return story


def captions(story: Story, sound: str | None = None) -> list[str]:
    styles = [("move", "a", " then "), ("slide", "one", " and then "), ("drift", "a", " next ")]
    end = f" {sound}" if sound else ""
    return [joint.join(s.words(verb, one) for s in story) + end for verb, one, joint in styles]


def facts_right(caption: str, reference: str) -> dict[str, bool]:
    """Whether `caption` has each of FACTS right, for all shots. Order is that of the colours."""
    (said, heard), (truth, sound) = (_story_and_sound(text) for text in (caption, reference))

    def same(fact: str) -> bool:
        return [getattr(shot, fact) for shot in said] == [getattr(shot, fact) for shot in truth]

    found = (said, heard) == (truth, sound), same("count"), same("direction"), same("colour")
    return dict(zip(FACTS, found, strict=True))


def _story_and_sound(caption: str) -> tuple[Story, str | None]:
    start, _, last = caption.rpartition(" ")
    return (read_story(start) or (), last) if last in SOUNDS else (read_story(caption) or (), None)


def read_story(caption: str) -> Story | None:
    """The facts that a caption states, in order; None if it is no sentence of this language."""
    shots = []
    for part in re.split(" and then | then | next ", caption):
        if not (match := _SHOT.fullmatch(part)):
            return None
        number, colour, shape, plural, direction = match.groups()
        count = 1 if number == "a" else NUMBERS.index(number) + 1
        if bool(plural) != (count > 1):
            return None
        shots.append(Shot(count, colour, shape, direction))
    return tuple(shots)
