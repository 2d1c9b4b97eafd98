"""The generated dataset: clips of coloured shapes, in one to three shots.

A clip's story is drawn at random, put into words, and filmed as an H.264 file.
"""

import itertools
import random
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageDraw

from pipeline.atomic import atomic_path, locked
from pipeline.cache import cache_home
from pipeline.errors import CutlineError
from pipeline.manifest import Format
from pipeline.progress import track
from preprocessing.datasets.dataset import Clip, Dataset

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
SIDE = 64  # Pixels.
FRAMES = 12
FRAME_RATE = 4
_OVERSAMPLING = 3  # Shapes are drawn this much larger and scaled down, for smooth edges.
_SAMPLE_RATE = 16_000
_PITCH = {"humming": 180.0, "whistling": 1800.0}
_PAINT = {
    "red": (225, 45, 40),
    "green": (40, 200, 60),
    "blue": (45, 70, 230),
    "yellow": (230, 215, 40),
}
_HEADING = {"left": (-1, 0), "right": (1, 0), "up": (0, -1), "down": (0, 1)}
_CORNERS = {"circle": 32, "square": 4, "triangle": 3}
SIZES = {"train": 4000, "val": 150, "test": 300}
_INDEX = "shapes.json"
_FORMAT = Format("shapes dataset", 1)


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


def film(story: Story, rng: random.Random, path: Path, sound: str | None = None) -> list[float]:
    """Writes the clip and returns its cuts, in seconds."""
    cuts = [FRAMES * n // len(story) for n in range(1, len(story))]
    shift = rng.randint(-1, 1)
    edges = [0, *(cut + shift for cut in cuts), FRAMES]
    with path.open("wb") as file, av.open(file, "w", "mp4") as container:
        stream = container.add_stream("libx264", FRAME_RATE, {"crf": "16", "preset": "ultrafast"})
        stream.width = stream.height = SIDE
        stream.codec_context.thread_count = 1
        if sound in _PITCH:  # A silent clip has no soundtrack at all.
            track = container.add_stream("aac", _SAMPLE_RATE, layout="mono")
            container.mux([*track.encode(_tone(_PITCH[sound], rng)), *track.encode()])
        for shot, (start, end) in zip(story, itertools.pairwise(edges), strict=True):
            for picture in _pictures(shot, end - start, rng):
                container.mux(stream.encode(av.VideoFrame.from_image(picture)))
        container.mux(stream.encode())
    return [edge / FRAME_RATE for edge in edges[1:-1]]


def _tone(pitch: float, rng: random.Random) -> av.AudioFrame:
    time = np.arange(_SAMPLE_RATE * FRAMES // FRAME_RATE, dtype=np.float32) / _SAMPLE_RATE
    wave = rng.uniform(0.1, 0.6) * np.sin(2 * np.pi * pitch * rng.uniform(0.8, 1.25) * time)
    frame = av.AudioFrame.from_ndarray(wave[None], "fltp", "mono")
    frame.sample_rate, frame.pts = _SAMPLE_RATE, 0
    return frame


def _pictures(shot: Shot, frames: int, rng: random.Random) -> Iterator[Image.Image]:
    """The shapes cross the picture abreast. Distances are fractions of its side."""
    ground = rng.randint(15, 110)
    red, green, blue = (channel + rng.randint(-20, 20) for channel in _PAINT[shot.colour])
    radius = rng.uniform(0.105, 0.125) * (1.15 if shot.shape == "triangle" else 1)
    tilt, reach = rng.uniform(0, 360), rng.uniform(0.27, 0.35)
    middle = rng.uniform(-0.04, 0.04)
    lanes = [middle + 0.31 * (n - (shot.count - 1) / 2) for n in range(shot.count)]
    dx, dy = _HEADING[shot.direction]
    side = SIDE * _OVERSAMPLING
    for frame in range(frames):
        picture = Image.new("RGB", (side, side), (ground,) * 3)
        along = reach * (2 * frame / (frames - 1) - 1)
        for lane in lanes:
            x, y = 0.5 + along * dx + lane * abs(dy), 0.5 + along * dy + lane * abs(dx)
            ImageDraw.Draw(picture).regular_polygon(
                (x * side, y * side, radius * side), _CORNERS[shot.shape], tilt, (red, green, blue)
            )
        yield picture.reduce(_OVERSAMPLING)


def load(data_dir: Path | None, sound: bool = False) -> Dataset:
    name = "shapes-sound" if sound else "shapes"
    folder = data_dir or cache_home() / "datasets" / name
    if not (folder / _INDEX).exists():
        generate(folder, sound=sound)
    index, clips = _FORMAT.read_file(folder / _INDEX), []
    if index.get("sound", False) != sound:
        raise CutlineError(f"{folder}: holds the other kind of shapes; give {name} its own folder")
    for entry in index["clips"]:
        video = folder / "videos" / f"{entry['id']}.mp4"
        captions, cuts = tuple(entry["captions"]), tuple(entry["cuts"])
        clips.append(
            Clip(entry["id"], entry["split"], captions, video if video.exists() else None, cuts)
        )
    return Dataset(name, tuple(clips))


def generate(
    folder: Path, sizes: Mapping[str, int] = SIZES, seed: int = 0, sound: bool = False
) -> None:
    """Writes `videos/` and an index of captions and cuts. A seed always gives the same clips."""

    names = [(split, f"{split}-{n:04d}") for split, size in sizes.items() for n in range(size)]
    with locked(folder, wait=True):
        if (folder / _INDEX).exists():
            return
        videos = folder / "videos"
        if videos.exists() and {path.stem for path in videos.iterdir()} != {n for _, n in names}:
            raise CutlineError(f"{videos}: holds other videos; give shapes a folder of its own")
        clips = []
        with atomic_path(videos) as draft:
            draft.mkdir()
            for split, name in track(names, "Generating shapes", "clips"):
                rng = random.Random(f"{seed}/{name}")
                story = draw_story(rng, test=split == "test")
                heard = rng.choice(SOUNDS) if sound else None
                cuts = film(story, rng, draft / f"{name}.mp4", heard)
                said = captions(story, heard)
                clips.append({"id": name, "split": split, "captions": said, "cuts": cuts})
        _FORMAT.write_file(folder / _INDEX, {"seed": seed, "sound": sound, "clips": clips})
