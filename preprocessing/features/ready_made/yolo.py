"""A store of detections, from the label files that YOLO writes for each frame."""

import hashlib
import math
import re
import uuid
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pipeline.errors import CutlineError, VideoError
from pipeline.text_files import read_text
from preprocessing.features.streams import OBJECT_FRAMES
from preprocessing.video.filenames import video_id, walk

_NUMBERED = re.compile(r"(.*?)(\d+)(?:\.(?:jpe?g|png))?\.txt", re.IGNORECASE)
_NOT_LABELS = re.compile(r"(classes|readme.*|license|train|val|valid|test)\.txt", re.IGNORECASE)
_NOT_A_CLIP = re.compile(r"labels|runs|detect|(predict|exp|track)\d*|train|val|valid|test")
_SLACK = 0.05  # Boxes overhang the picture a little, and decoders count frames differently.
_FILES_THAT_SHOW_A_STRIDE = 50
_PATTERNS = ("classes.txt", "[!.]*.names", "data.yaml", "data.yml", "dataset.yaml")


class _Index(NamedTuple):
    files: dict[str, dict[int, str]]  # By clip and frame, the first frame being 0.
    is_flat: bool
    stride: int
    phase: int


class YoloStore:
    """For each label: top confidence, count, mean centre x and mean centre y."""

    def __init__(self, path: Path) -> None:
        if not path.is_dir():
            raise CutlineError(f"{path}: objects are read from a folder of YOLO's label files")
        self.path = path
        self._opening = uuid.uuid4()
        self.labels = read_class_names(path)
        self.width = 4 * len(self.labels)
        if not any(self._index.files.values()):
            raise CutlineError(f"{path}: no label files; expected CLIP_FRAME.txt or CLIP/FRAME.txt")

    def __contains__(self, clip_id: str) -> bool:
        """Without a folder for each clip, one in which nothing was detected leaves no trace.

        Calling it missing would drop just the hard clips, from the test set too.
        """
        return self._index.is_flat or clip_id in self._index.files

    def ids(self) -> list[str]:
        return sorted(self._index.files)

    def read(self, clip_id: str, frames: int | None = None) -> np.ndarray:
        if clip_id not in self:
            raise VideoError(f"{self.path}: no folder of labels for clip {clip_id}")
        index = self._index
        files = index.files.get(clip_id, {})
        seen = max(files, default=0) + 1
        frames = frames or seen
        if seen > frames * (1 + _SLACK) + 2:
            raise VideoError(
                f"{files[seen - 1]}: clip {clip_id}: its video has only {frames} frames; "
                "were the labels made from another copy?"
            )
        summary = np.zeros((OBJECT_FRAMES, len(self.labels), 4), np.float32)
        for step in range(OBJECT_FRAMES):
            frame = (2 * step + 1) * frames // (2 * OBJECT_FRAMES)
            looked_at = range(index.phase, max(frames, index.phase + 1), index.stride)
            nearest = min(round(max(frame - index.phase, 0) / index.stride), len(looked_at) - 1)
            if file := files.get(looked_at[nearest]):
                boxes = self._boxes(Path(file), clip_id)
                for label in np.unique(boxes[:, 0]):
                    found = boxes[boxes[:, 0] == label]
                    summary[step, int(label)] = (
                        found[:, 3].max(),
                        len(found),
                        *found[:, 1:3].mean(axis=0),
                    )
        return summary.reshape(OBJECT_FRAMES, self.width)

    def digest(self, clip_id: str) -> str:
        index = self._index
        digest = hashlib.sha256(repr((self.labels, index.stride, index.phase)).encode())
        for frame, file in sorted(index.files.get(clip_id, {}).items()):
            try:
                content = Path(file).read_bytes()
            except OSError:
                content = b"\0unreadable"
            digest.update(b"%d %d %b" % (frame, len(content), content))
        return digest.hexdigest()

    @property
    def _index(self) -> _Index:
        return _index(self.path, self._opening)

    def _boxes(self, file: Path, clip: str) -> np.ndarray:
        """A row for each box: class, centre x, centre y, confidence."""
        try:
            lines = read_text(file).split("\n")
        except (CutlineError, OSError) as error:
            raise VideoError(f"{error} (labels of clip {clip})") from None
        boxes = []
        for number, line in enumerate(lines, 1):
            try:
                if line.strip():
                    boxes.append(_box(line, len(self.labels)))
            except CutlineError as error:
                raise VideoError(f"{file}: line {number}: clip {clip}: {error}") from None
        return np.array(boxes).reshape(-1, 4)


def _box(line: str, classes: int) -> tuple[float, float, float, float]:
    try:
        values = [float(cell) for cell in line.split()]
    except ValueError:
        values = []
    if len(values) == 7 and values[6].is_integer():  # A tracker adds the track's number.
        values.pop()
    if len(values) not in (5, 6):
        raise CutlineError("expected the numbers `class cx cy w h [confidence]`, parted by spaces")
    label, x, y, width, height, confidence = [*values, 1.0][:6]
    if not (label.is_integer() and 0 <= label < classes):
        raise CutlineError(f"class {label:g}, but the names run from 0 to {classes - 1}")
    if not all(-_SLACK <= value <= 1 + _SLACK for value in (x, y, width, height)):
        raise CutlineError("the box is not in fractions of the picture, from 0 to 1")
    if not 0 <= confidence <= 1:
        raise CutlineError(f"the confidence {confidence:g} is not from 0 to 1")
    return label, x, y, confidence


@lru_cache(maxsize=4)
def _index(folder: Path, opening: uuid.UUID) -> _Index:
    """Kept for each opening, so that a store sent with every task lists its folder only once."""
    files: dict[str, dict[int, str]] = {}
    bare = []
    is_flat = False
    for parent, children, names in walk(folder):
        parts = [part for part in parent.relative_to(folder).parts if not _is_container(part)]
        owner = video_id(parts[-1]) if parts else None
        labels = [n for n in names if n.lower().endswith(".txt") and not _NOT_LABELS.fullmatch(n)]
        if owner and not children and not labels:
            bare.append(owner)
        is_flat |= bool(labels) and not owner
        _add(files, parent, labels, owner)
    if not is_flat:
        files = {clip: {} for clip in bare} | files

    numbers = {number for by_frame in files.values() for number in by_frame}
    first = 0 if 0 in numbers else 1  # Ultralytics counts from 1, most scripts from 0.
    files = {
        clip: {n - first: file for n, file in by_frame.items()} for clip, by_frame in files.items()
    }
    # If only every tenth frame was looked at, a file missing in between means nothing.
    stride, lowest = 1, min(numbers, default=first)
    if sum(map(len, files.values())) >= _FILES_THAT_SHOW_A_STRIDE and len(numbers) >= OBJECT_FRAMES:
        stride = math.gcd(*(number - lowest for number in numbers))
    return _Index(files, is_flat, stride, (lowest - first) % stride)


def _is_container(name: str) -> bool:
    return bool(_NOT_A_CLIP.fullmatch(name))


def _add(
    files: dict[str, dict[int, str]], parent: Path, names: list[str], owner: str | None
) -> None:
    """Files one folder's labels under `owner`, or else under the clips that their names give."""
    first_prefix = None
    for name in names:
        file = f"{parent}/{name}"  # Not a Path: there can be millions.
        match = _NUMBERED.fullmatch(name)
        if not match or not (owner or (len(match[1]) > 1 and match[1].endswith("_"))):
            raise CutlineError(f"{file}: a label file is named CLIP_FRAME.txt or CLIP/FRAME.txt")
        first_prefix = match[1] if first_prefix is None else first_prefix
        if owner and match[1] != first_prefix:
            raise CutlineError(
                f"{parent}: {names[0]} and {name} are not frames of one clip; "
                "name this folder itself, or call it labels"
            )
        by_frame = files.setdefault(owner or video_id(match[1][:-1]), {})
        if (other := by_frame.setdefault(int(match[2]), file)) != file:
            raise CutlineError(f"{other} and {file} are the same frame; keep one")


def read_class_names(folder: Path) -> tuple[str, ...]:
    """In the order of their numbers. They lie in `folder`, or on either side of `labels/`."""
    places = [folder, folder.parent if folder.name == "labels" else folder / "labels"]
    paths = [path for place in places for name in _PATTERNS for path in sorted(place.glob(name))]
    if not paths:
        raise CutlineError(
            f"{folder}: no classes.txt, obj.names or data.yaml; "
            "list the detector's classes in classes.txt, one on each line"
        )
    names = [_from_yaml(p) if p.suffix in (".yaml", ".yml") else _from_lines(p) for p in paths]
    for path, other in zip(paths, names, strict=True):
        if other != names[0]:
            raise CutlineError(f"{paths[0]} and {path} name different classes; keep one")
    return names[0]


def _from_lines(path: Path) -> tuple[str, ...]:
    names = [line.strip() for line in read_text(path).rstrip().split("\n")]
    if "" in names:  # Skipping it or counting it would give the later classes different numbers.
        raise CutlineError(f"{path}: line {names.index('') + 1}: blank; expected a class's name")
    return _tidy(names)


def _from_yaml(path: Path) -> tuple[str, ...]:
    import yaml

    try:
        # This loader builds only text, lists and maps: a class called "no" stays a word.
        document = yaml.load(read_text(path), yaml.BaseLoader)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        place = f"line {mark.line + 1}: " if mark else ""
        raise CutlineError(f"{path}: {place}not valid YAML") from None
    names = document.get("names") if isinstance(document, dict) else None
    if isinstance(names, dict):
        names = [names.get(str(number)) for number in range(len(names))]
    if not (names and isinstance(names, list) and all(n and isinstance(n, str) for n in names)):
        raise CutlineError(f"{path}: expected `names`: a list, or a map from 0, 1, 2... to names")
    return _tidy(names)


def _tidy(names: list[str]) -> tuple[str, ...]:
    return tuple(" ".join(name.split()) for name in names)
