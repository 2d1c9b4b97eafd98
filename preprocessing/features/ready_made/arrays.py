"""Ready-made features as an array for each clip: in a folder, a `.npz`, a `.npy` or HDF5."""

import hashlib
import os
import re
import tokenize
import uuid
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterable
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pipeline.errors import CutlineError, VideoError, one_line
from pipeline.text_files import read_text
from preprocessing.datasets.dataset import some
from preprocessing.video.filenames import is_hidden, video_id, walk

# What NumPy, zipfile and h5py raise on bytes that are not what they expect.
DAMAGE = (
    OSError, ValueError, EOFError, KeyError, RuntimeError, TypeError, SyntaxError, MemoryError,
    tokenize.TokenError, zipfile.BadZipFile, zlib.error,
)  # fmt: skip
_NPY, _ZIP = b"\x93NUMPY", b"PK"
_IDS = re.compile(r"((video|clip|vid)_?)?(ids?|names)|vids|keys", re.IGNORECASE)
_WHOLE = re.compile(r"[a-z]?feat(ure)?s?|data|arr_0", re.IGNORECASE)
_PICKLES = (".pkl", ".pickle", ".p", ".pt", ".pth")
_NO_PICKLES = "a pickle, which could run code if loaded; save the arrays by clip id in a .npz"
_VOTERS = 15


class Entry(NamedTuple):
    file: Path
    name: str
    load: Callable[[], Any]


def find_entries(path: Path, stream: str) -> dict[str, Entry]:
    """By clip id. No clip is loaded here, so a damaged one costs only itself."""
    try:
        found = _in_folder(path, stream) if path.is_dir() else _in_file(path, stream)
    except CutlineError as error:
        raise CutlineError(f"{path}: {error}") from None
    except DAMAGE as error:
        raise CutlineError(f"{path}: cannot be read ({one_line(error)})") from None
    entries: dict[str, Entry] = {}
    for entry in found:
        clip = video_id(entry.name)
        if (first := entries.setdefault(clip, entry)) is not entry:
            files = path if first.file == entry.file else f"{first.file} and {entry.file}"
            raise CutlineError(f"{files}: clip {clip} is there twice; keep one")
    if not entries:
        raise CutlineError(f"{path}: holds no clips; expected ID.npy files, a .npz or an HDF5 file")
    return entries


def _in_folder(folder: Path, stream: str) -> list[Entry]:
    files = [parent / name for parent, _, names in walk(folder) for name in names]
    arrays = [file for file in files if file.suffix.lower() in (".npy", ".npz")]
    if not arrays and (pickles := [f for f in files if f.suffix.lower() in _PICKLES]):
        raise CutlineError(f"{pickles[0].name} is {_NO_PICKLES}")
    return [Entry(file, file.stem, partial(_one_clip, file, stream)) for file in arrays]


def _one_clip(file: Path, stream: str) -> Any:
    with file.open("rb") as data:
        if not data.read(len(_NPY)).startswith((_NPY, _ZIP)):
            raise CutlineError("not a NumPy file")
        data.seek(0)
        loaded = np.load(data, allow_pickle=False)
        return loaded if isinstance(loaded, np.ndarray) else loaded[_obvious(loaded, stream)]


def _in_file(path: Path, stream: str) -> list[Entry]:
    with path.open("rb") as data:
        start = data.read(128)
    if path.suffix.lower() in _PICKLES or (start.startswith(_NPY) and b"'|O'" in start):
        raise CutlineError(_NO_PICKLES)
    if start.startswith(_NPY):
        array = np.load(path, mmap_mode="r", allow_pickle=False)
        return _stacked(path, array.shape, None, array.__getitem__)
    return _in_npz(path, stream) if start.startswith(_ZIP) else _in_hdf5(path, stream)


def _in_npz(path: Path, stream: str) -> list[Entry]:
    # It stays open: listing ten thousand members again for each clip would cost more than reading.
    archive = np.lib.npyio.NpzFile(path, allow_pickle=False)  # type: ignore[arg-type]
    paths = {name: name.split("/") for name in archive.files}  # A folder's name ends in a slash.
    names = [name for name, parts in paths.items() if parts[-1] and not any(map(is_hidden, parts))]
    if whole := _whole(path, names, stream):
        array = archive[whole]
        return _stacked(path, array.shape, _own_ids(archive), array.__getitem__)
    return [Entry(path, n.rpartition("/")[2], partial(archive.__getitem__, n)) for n in names]


def _in_hdf5(path: Path, stream: str) -> list[Entry]:
    import h5py

    if not h5py.is_hdf5(path):
        raise CutlineError("not a .npy, .npz or HDF5 file")
    with h5py.File(path, "r") as file:
        group, names = file, list(file)
        if len(names) == 1 and len(getattr(file[names[0]], "shape", ())) > 2:
            whole = names[0] if len(file[names[0]]) > 1 else None
        else:
            whole = _whole(path, names, stream)
        if whole and isinstance(file[whole], h5py.Dataset):
            row = partial(_from_hdf5, path, whole, stream)
            return _stacked(path, file[whole].shape, _own_ids(file), row)
        if whole:
            group = file[whole]
        return [
            Entry(path, name, partial(_from_hdf5, path, f"{group.name}/{name}", stream, ()))
            for name in group
        ]


def _from_hdf5(path: Path, name: str, stream: str, index: int | tuple[()]) -> Any:
    """Opens the file each time: that is quick, and a handle would survive no fork."""
    import h5py

    with h5py.File(path, "r") as file:
        node = file[name]
        if isinstance(node, h5py.Group):
            node = node[_obvious(node, stream)]
        if not isinstance(node, h5py.Dataset):
            raise CutlineError(f"{node.name} is a group, not an array")
        return node[index]


def _obvious(keys: Iterable[str], stream: str) -> str:
    """The one name that can mean this stream's features."""
    names = list(keys)
    by_stream = [name for name in names if stream in name.lower()]
    features = [name for name in names if "feat" in name.lower() or _WHOLE.fullmatch(name)]
    for found in names, by_stream, features:
        if len(found) == 1:
            return found[0]
    raise CutlineError(
        f"cannot tell which array holds the features ({some(names) or 'there is none'}); "
        f"name one {stream!r}"
    )


def _whole(path: Path, names: list[str], stream: str) -> str | None:
    """The member that holds every clip, or None if the members are clips themselves."""
    rest = [name for name in names if not _IDS.fullmatch(name)]
    has_ids = len(rest) < len(names) or _ids_file(path).is_file()
    # Beside a list of ids, a few arrays are features and their lengths; many are clips.
    if any(_WHOLE.fullmatch(name) or name == stream for name in rest) or (
        has_ids and len(rest) <= 3
    ):
        if "arr_1" in rest:
            raise CutlineError("its arrays have no names; use np.savez(file, **arrays_by_clip_id)")
        return _obvious(rest, stream)
    return None


def _own_ids(members: Any) -> list[str] | None:
    names = [name for name in members if _IDS.fullmatch(name)]
    if len(names) > 1:
        raise CutlineError(f"cannot tell which of {some(names)} holds the clips' ids; keep one")
    if not names:
        return None
    values = np.ravel(members[names[0]][()]).tolist()
    return [value.decode() if isinstance(value, bytes) else str(value) for value in values]


def _ids_file(path: Path) -> Path:
    return path.with_suffix(".ids.txt")


def _stacked(
    path: Path, shape: tuple[int, ...], ids: list[str] | None, row: Callable[[int], Any]
) -> list[Entry]:
    """Row order differs from one repository to the next, and a wrong guess would still train."""
    if len(shape) < 2:
        raise CutlineError(f"an array of shape {list(shape)}, not [clips, steps, width]")
    if _ids_file(path).is_file():
        ids = read_text(_ids_file(path)).strip().split("\n")
    if ids is None:
        raise CutlineError(
            f"one array of shape {list(shape)} with no clip ids; list them in the order of its "
            f"rows, one on each line, in {_ids_file(path).name} beside it"
        )
    ids = [name.strip() for name in ids]
    if "" in ids:
        raise CutlineError(f"id {ids.index('') + 1} of its list is blank")
    if len(ids) != shape[0]:
        raise CutlineError(f"{len(ids)} ids for the {shape[0]} rows of its array")
    return [Entry(path, name, partial(row, number)) for number, name in enumerate(ids)]


class ArrayStore:
    labels: tuple[str, ...] = ()

    def __init__(self, path: Path, stream: str) -> None:
        self.path, self.stream = path, stream
        self._opening = uuid.uuid4()
        self.width = self._usual_width()

    def __contains__(self, clip_id: str) -> bool:
        return clip_id in self._entries

    def ids(self) -> list[str]:
        return sorted(self._entries)

    def read(self, clip_id: str, frames: int | None = None) -> np.ndarray:
        steps = self._steps(clip_id)
        if steps.shape[1] != self.width:
            raise self._error(clip_id, f"{steps.shape[1]} wide, where the others are {self.width}")
        if not np.isfinite(steps).all():
            raise self._error(clip_id, "holds values that are NaN or infinite")
        filled = np.flatnonzero(steps.any(axis=1))
        if len(filled):
            return steps[: filled[-1] + 1]
        if self.stream == "audio":  # Zeros are how extractors mark a video with no sound.
            return steps[:1]
        raise self._error(clip_id, "empty: it holds only zeros")

    def digest(self, clip_id: str) -> str:
        try:
            steps = self.read(clip_id)
        except VideoError as error:
            return hashlib.sha256(one_line(error).encode()).hexdigest()
        return hashlib.sha256(str(steps.shape).encode() + steps.tobytes()).hexdigest()

    @property
    def _entries(self) -> dict[str, Entry]:
        return _entries(self.path, self.stream, self._opening, os.getpid())

    def _usual_width(self) -> int:
        """By a vote, so that one odd clip is the one that gets reported."""
        widths: list[int] = []
        first_error = None
        for clip in self.ids():
            try:
                widths.append(self._steps(clip).shape[1])
            except VideoError as error:
                first_error = first_error or error
            if len(widths) == _VOTERS:
                break
        if not widths:
            raise CutlineError(f"{first_error}; no clip of {self.path} can be read")
        return Counter(widths).most_common(1)[0][0]

    def _steps(self, clip: str) -> np.ndarray:
        if clip not in self:
            raise VideoError(f"{self.path}: no features for clip {clip}")
        try:
            array = np.asarray(self._entries[clip].load())
        except CutlineError as error:
            raise self._error(clip, str(error)) from None
        except DAMAGE as error:
            raise self._error(clip, f"cannot be read ({one_line(error)})") from None
        if array.dtype.kind not in "fiub":
            raise self._error(clip, f"holds {array.dtype}, not real numbers")
        if not array.size:
            raise self._error(clip, "empty")
        shape = list(array.shape)
        while len(shape) > 2 and 1 in shape:  # A batch of one, or what pooling left of a map.
            del shape[max(axis for axis, size in enumerate(shape) if size == 1)]
        if len(shape) not in (1, 2):
            raise self._error(clip, f"has the shape {list(array.shape)}, not [steps, width]")
        with np.errstate(over="ignore"):
            return np.array(array, np.float32, order="C").reshape(-1, shape[-1])

    def _error(self, clip: str, cause: str) -> VideoError:
        return VideoError(f"{self._entries[clip].file}: clip {clip}: {cause}")


@lru_cache(maxsize=8)
def _entries(path: Path, stream: str, opening: uuid.UUID, process: int) -> dict[str, Entry]:
    """A new opening sees new files, and a forked process must not share an open one."""
    return find_entries(path, stream)
