"""Which videos a call names, and the file that each one's result goes to."""

import bisect
import functools
import logging
import os
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from cutline.captioning.options import SUBTITLES, SUFFIXES, Options
from pipeline.atomic import sweep_if_idle
from pipeline.errors import CutlineError, VideoError, one_line
from pipeline.outputs import check_output, is_ours
from preprocessing.video.container import blamed_on, picture_stream
from preprocessing.video.excerpts import split_excerpt
from preprocessing.video.filenames import (
    IMAGE_SUFFIXES,
    clip_id,
    is_system_folder,
    is_video,
    survey,
)

log = logging.getLogger("cutline")
_SUBTITLE_FILES = (".srt", ".vtt", ".ass", ".ssa", ".sub", ".idx", ".smi", ".sup", ".scc")
_SUBTITLE_FOLDERS = ("sub", "subs", "subtitle", "subtitles", "vobsub", "vobsubs")  # Kodi's list.
_APART = "captions"  # A folder beside the video in which no player looks.


@dataclass
class Item:
    """One video of a run.

    Attributes:
        name: As the user gave it, or its folder and the way down from there.
        root: The folder that was searched, or else the one that the video is in.
        target: Its own file, with `--sidecar` or `--output-dir`.
        avoided: Where that would be, if players did not prefer it there to real subtitles.
        problem: Why it is not worth captioning.
    """

    name: str
    root: Path
    target: Path | None = None
    avoided: Path | None = None
    problem: CutlineError | None = None

    @property
    def path(self) -> Path:
        return Path(self.name)


def planned(options: Options) -> list[Item]:
    """Refuses, before any slow work, a call whose results would have nowhere to go."""
    names = options.videos
    if options.recursive:  # A shell's * takes in a server's previews and recycle bin.
        names = [name for name in names if not is_system_folder(Path(name).name)] or names
    items = [item for name in names for item in _named(name, options.recursive)]
    if options.recursive or options.file_for_each:
        first: dict[Path, Item] = {}
        items = [item for item in items if first.setdefault(_absolute(item.path), item) is item]
    if len(items) > 1 and options.plot:
        raise CutlineError("--plot is for one video; run once for each")
    if len(items) > 1 and options.format in SUBTITLES and not options.file_for_each:
        raise CutlineError("a subtitle file is for one video; add --sidecar or --output-dir DIR")
    inputs = {os.path.realpath(split_excerpt(item.path)[0]) for item in items}
    if options.output:
        _check(options.output, inputs, options.overwrite)
    if options.output_dir:
        _check_folder(options.output_dir)
    if options.file_for_each:
        _give_targets([item for item in items if not item.problem], inputs, options)
    targets = [options.output, *(item.target for item in items if not item.problem)]
    for folder in {target.parent for target in targets if target}:
        sweep_if_idle(folder)
    return items


def _named(name: str, recursive: bool) -> Iterator[Item]:
    path = Path(name)
    if not (recursive and os.path.isdir(name)):
        yield Item(name, _absolute(path).parent)
        return
    found = survey(path)
    if note := found.note():
        log.info("%s: %s", one_line(name), note)
    yield from (Item(str(video), _absolute(path)) for video in found.videos)
    if not found.videos:
        yield Item(name, path, problem=VideoError(f"{name}: no videos in this folder or below it"))


def _give_targets(items: list[Item], inputs: set[str], options: Options) -> None:
    stem = _stem_finder()
    names = [stem(_absolute(item.path)) + SUFFIXES[options.format] for item in items]
    folders = [item.path.parent if item.path.name.strip(".") else item.root for item in items]
    if options.output_dir:
        folders = [_absolute(item.path).parent for item in items]
        below = [f.relative_to(item.root) for f, item in zip(folders, items, strict=True)]
        if len({_key(f / name) for f, name in zip(below, names, strict=True)}) < len(items):
            common = os.path.commonpath([item.root for item in items])
            below = [folder.relative_to(common) for folder in folders]
        folders = [options.output_dir / folder for folder in below]
    taken: dict[str, Item] = {}
    players = Players()
    for item, folder, name in zip(items, folders, names, strict=True):
        item.target = folder / name
        try:
            if options.format in SUBTITLES and any(players.hidden_by(item.target)):
                item.avoided, item.target = item.target, folder / _APART / name
            if (first := taken.setdefault(_key(item.target), item)) is not item:
                raise CutlineError(f"{item.name}: {item.target} is for {first.name}; rename one")
            if options.sidecar:
                _check_not_a_system_folder(item.target)
            _check(item.target, inputs, options.overwrite)
        except CutlineError as error:
            item.problem = error
        except OSError as error:
            item.problem = CutlineError(f"{item.target}: {error.strerror}")


def _stem_finder() -> Callable[[Path], str]:
    """Players look for `a.srt` beside `a.mp4`. Beside `a.mov` too, each keeps its own suffix.

    The folder decides and not the call, so that no later call gives one's name to the other.
    """

    @functools.cache
    def stems(folder: Path, with_pictures: bool) -> Counter[str]:
        with suppress(OSError):
            media = [p for p in folder.iterdir() if is_video(p) or (with_pictures and _is_still(p))]
            return Counter(_key(p.stem) for p in media if clip_id(p.name) != p.name)
        return Counter()

    def stem(video: Path) -> str:
        short = clip_id(video.name)
        others = stems(video.parent, _is_still(video))[_key(short)] - (short != video.name)
        return video.name if others > 0 else short

    return stem


def _check(target: Path, inputs: set[str], overwrite: bool) -> None:
    if os.path.realpath(target) in inputs:
        raise CutlineError(f"{target}: is one of the videos; name another file to write")
    check_output(target, overwrite)


def _check_not_a_system_folder(target: Path) -> None:
    if name := next(filter(is_system_folder, _absolute(target).parent.parts), None):
        raise CutlineError(f"{target}: {name} is the system's folder; use --output-dir")


def _check_folder(folder: Path) -> None:
    nearest = next(path for path in (folder, *_absolute(folder).parents) if path.exists())
    if not nearest.is_dir():
        raise CutlineError(f"{nearest}: is a file, and --output-dir needs a folder")
    if not os.access(nearest, os.W_OK):
        raise CutlineError(f"{nearest}: no permission to write in this folder")


def _is_still(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES


def _key(name: Path | str) -> str:
    """Names that differ only in case or in how accents are coded are one on some disks."""
    return unicodedata.normalize("NFC", str(name)).casefold()


def _absolute(path: Path) -> Path:
    """Links are not followed, so that a video stays below the folder in which it was found."""
    return Path(os.path.abspath(path))


class Players:
    """Which subtitle files a player would load for a video. Each folder is listed once.

    For `film.mp4`, mpv, VLC, Kodi, Jellyfin and Plex load `film.srt` and `film.ANYTHING.srt`, and
    VLC and Kodi also `film 2.srt`. They may prefer such a file to the subtitles inside the video.
    """

    def __init__(self) -> None:
        self._list = functools.cache(_listed)

    def hidden_by(self, subtitles: Path) -> Iterator[tuple[Path, str]]:
        """Yields (a video that would load this file, where that video's own subtitles are)."""
        for video in self._videos_loading(subtitles):
            if place := self._subtitles_of(video, subtitles):
                yield video, place

    def warnings(self, video: Path, subtitles: Path) -> Iterator[str]:
        """Yields a line for each way in which `subtitles`, written for `video`, could mislead."""
        source = split_excerpt(video)[0]
        for other in self._videos_loading(subtitles):
            is_exact = _key(subtitles.name).startswith(_key(f"{other.stem}."))
            if is_exact and os.path.realpath(other) != os.path.realpath(source):
                yield (
                    f"players may load it for {other.name} too, though it is about "
                    f"{source.name}; rename one of the videos, or use --output-dir"
                )
        for other, place in self.hidden_by(subtitles):
            yield (
                f"{other.name} has subtitles of its own ({place}), and players may show these "
                "captions in their place; choose another name"
            )

    def _videos_loading(self, subtitles: Path) -> list[Path]:
        name = _key(subtitles.name)
        near = self._starting(subtitles.parent, *(f"{name[:n]}." for n in range(1, len(name))))
        return [path for path in dict.fromkeys(near) if _loads(path, subtitles) and is_video(path)]

    def _starting(self, folder: Path, *prefixes: str) -> Iterator[Path]:
        """Yields the folder's entries whose names start with each prefix in turn."""
        listed = self._list(folder)
        for prefix in prefixes:
            first, last = (bisect.bisect(listed, (prefix + end,)) for end in ("", "\U0010ffff"))
            yield from (path for _, path in listed[first:last])

    def _is_for(self, video: Path, subtitles: Path) -> bool:
        """Whether no other video's name fits better, as `film 2.mp4` does for `film 2.srt`."""

        def fit(one: Path) -> int:
            has_suffix = _key(subtitles.name).startswith(_key(one.name))
            return len(one.name if has_suffix else one.stem)

        videos = self._videos_loading(subtitles)
        return video in videos and fit(video) == max(map(fit, videos))

    def _subtitles_of(self, video: Path, captions: Path) -> str | None:
        with suppress(VideoError), blamed_on(video), picture_stream(video) as (container, _):
            if container.streams.subtitles:
                return "inside the file"
        for path in self._starting(video.parent, _key(video.stem)):
            if path == captions or not (_is_subtitles(path) and self._is_for(video, path)):
                continue
            if not (path.stem in (video.stem, video.name) and is_ours(path)):  # Or it is a sidecar.
                return path.name
        # There they are often named by their language alone, so any may be this video's.
        for folder in self._starting(video.parent, "sub", "vobsub"):
            if _key(folder.name) in _SUBTITLE_FOLDERS and any(
                map(_is_subtitles, folder.rglob("*"))
            ):
                return f"in {folder.name}/"
        return None


def _listed(folder: Path) -> list[tuple[str, Path]]:
    """Returns the folder's entries, each after its `_key`, in order."""
    with suppress(OSError):
        return sorted((_key(path.name), path) for path in folder.iterdir())
    return []


def _is_subtitles(path: Path) -> bool:
    return path.suffix.lower() in _SUBTITLE_FILES


def _loads(video: Path, subtitles: Path) -> bool:
    """Whether the name starts with the video's whole words: `film 2` does, `filmed` not."""
    name, stem = _key(subtitles.name), _key(video.stem)
    return name.startswith(stem) and not name[len(stem) :][:1].isalnum()
