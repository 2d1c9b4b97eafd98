"""Finds the video that a captions file means by a name."""

import re
import unicodedata
from collections.abc import Collection
from pathlib import Path

from pipeline.errors import CutlineError
from preprocessing.video.filenames import (
    IMAGE_SUFFIXES,
    clip_id,
    in_utf8,
    is_hidden,
    media_by_id,
    video_id,
)


class Videos:
    """The sources under `root`. `ids` are all that the captions use, which no other may take."""

    def __init__(self, root: Path, ids: Collection[str]) -> None:
        self._root, self._taken = root, {_parts(clip)[-1] for clip in ids}
        self.by_id = {in_utf8(clip): paths for clip, paths in media_by_id(root).items()}
        self._loosely: dict[str, list[str]] = {}
        self._folders: set[str] = set()
        self._photographs: dict[str, list[Path]] | None = None
        for clip, paths in self.by_id.items():
            self._loosely.setdefault(_loose(clip), []).append(clip)
            self._folders.update(part for path in paths for part in self._relative(path)[:-1])

    def fitting(self, name: str) -> list[Path]:
        """Those that fit `name` best: by the folders written before it, then by its extension."""
        *folders, leaf = _parts(name)
        paths = self.by_id.get(clip_id(leaf)) or self._otherwise_named(leaf)
        if folders and folders[-1].casefold() in self._folders:
            # With day2/a.mp4 missing, day1/a.mp4 is still another video.
            paths = [path for path in paths if self._fit(path, folders, leaf)[0]]
        fits = [self._fit(path, folders, leaf) for path in paths]
        best = max(fits, default=None)
        return [path for path, fit in zip(paths, fits, strict=True) if fit == best]

    def find(self, name: str) -> Path | None:
        """None also where videos in different folders fit equally. Two formats of one are one."""
        paths = self.fitting(name)
        return paths[0] if len({path.parent for path in paths}) == 1 else None

    def id_of(self, path: Path) -> str:
        """The shortest name that finds `path`."""
        whole = unicodedata.normalize("NFC", in_utf8(path.relative_to(self._root).as_posix()))
        names = video_id(in_utf8(path.name)), clip_id(whole)
        return next((name for name in names if self.find(name) == path), whole)

    def _otherwise_named(self, leaf: str) -> list[Path]:
        """Past another case or zeros that a spreadsheet dropped, or in a folder of photographs."""
        stem = leaf[:-4] if leaf.endswith((".264", ".265")) else clip_id(leaf)
        if stem in self.by_id:
            return self.by_id[stem]
        found = self._loosely.get(_loose(stem), [])
        if len(found) > 1:
            files = " or ".join(str(self.by_id[clip][0]) for clip in found)
            raise CutlineError(f"the id {leaf!r} could be {files}; write it in full")
        if found:  # Beside a row for "007", a row for "7" is about another clip.
            return [] if found[0] in self._taken else self.by_id[found[0]]
        return self._in_folders().get(stem, [])

    def _in_folders(self) -> dict[str, list[Path]]:
        """Each picture of the folders that are otherwise taken for the frames of one clip."""
        if self._photographs is None:
            self._photographs = {}
            for folder in (p for paths in self.by_id.values() for p in paths if p.is_dir()):
                for path in sorted(folder.iterdir()):
                    if path.suffix.lower() in IMAGE_SUFFIXES and not is_hidden(path.name):
                        self._photographs.setdefault(video_id(path.name), []).append(path)
        return self._photographs

    def _fit(self, path: Path, folders: list[str], leaf: str) -> tuple[int, bool, bool, bool]:
        *parents, name = self._relative(path)
        shared = 0
        while (
            shared < min(len(parents), len(folders))
            and parents[~shared] == folders[~shared].casefold()
        ):
            shared += 1
        return shared, shared == len(parents), name == leaf.casefold(), path.is_file()

    def _relative(self, path: Path) -> list[str]:
        parts = path.parts[len(self._root.parts) :]
        return [unicodedata.normalize("NFC", in_utf8(part)).casefold() for part in parts]


def _parts(name: str) -> list[str]:
    return re.split(r"[/\\]", name)


def _loose(clip: str) -> str:
    """ActivityNet writes "v_" before its ids, and pandas may write ".0" after a number."""
    return clip.casefold().removeprefix("v_").removesuffix(".0").lstrip("0")
