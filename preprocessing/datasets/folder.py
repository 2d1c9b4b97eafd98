"""A user's own dataset: `videos/` beside one captions file."""

import hashlib
import re
from dataclasses import replace
from pathlib import Path

from pipeline.errors import CutlineError
from preprocessing.datasets.annotations import read_rows
from preprocessing.datasets.dataset import Dataset, assemble
from preprocessing.video.filenames import find_videos

_SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".ndjson")


def load(data_dir: Path | None) -> Dataset:
    if data_dir is None:
        raise CutlineError("--dataset=folder needs --data-dir: videos/ beside a captions file")
    path = _captions_file(data_dir)
    named = (child for child in sorted(data_dir.iterdir()) if child.name.lower() == "videos")
    videos = find_videos(next(named, data_dir))
    rows = read_rows(path)
    ids = _match({row.clip for row in rows}, videos)
    rows = [row if ids[row.clip] == row.clip else replace(row, clip=ids[row.clip]) for row in rows]
    # Where the file names splits, a clip that it leaves out must not be scored as one of them.
    has_splits = any(row.split for row in rows)
    return assemble("folder", {path: rows}, videos, (lambda _: "train") if has_splits else _hashed)


def _captions_file(folder: Path) -> Path:
    files = [p for p in sorted(folder.iterdir()) if p.is_file() and p.name[0] not in ".~"]
    found = [path for path in files if path.suffix.lower() in _SUFFIXES]
    found = found or [path for path in files if path.suffix.lower() in (".txt", ".xlsx")]
    if len(found) > 1:
        found = [path for path in found if path.stem.lower() == "captions"] or found
    if len(found) != 1:
        seen = ", ".join(path.name for path in found) or "none"
        raise CutlineError(
            f"{folder}: expected one captions file (CSV, TSV, JSON or JSON Lines), found {seen}"
        )
    return found[0]


def _match(clips: set[str], videos: dict[str, Path]) -> dict[str, str]:
    """Each id's video, past a folder prefix, another case or zeros that a spreadsheet dropped."""

    def loose(clip: str) -> str:
        return re.split(r"[/\\]", clip)[-1].casefold().lstrip("0")

    candidates: dict[str, list[str]] = {}
    for video in videos:
        candidates.setdefault(loose(video), []).append(video)
    matched = {}
    for clip in sorted(clips):
        name = re.split(r"[/\\]", clip)[-1]
        found = [name] if name in videos else candidates.get(loose(clip), [clip])
        if len(found) > 1:
            files = " or ".join(str(videos[video]) for video in found)
            raise CutlineError(f"the id {clip!r} could be {files}; write it in full")
        # Beside a row for "007", a row for "7" is about another clip.
        matched[clip] = clip if found[0] != name and found[0] in clips else found[0]
    return matched


def _hashed(clip: str) -> str:
    """A tenth each for validation and test. A clip keeps its split as others are added."""
    tenth = int.from_bytes(hashlib.sha256(clip.encode()).digest()[:4]) % 10
    return {0: "val", 1: "test"}.get(tenth, "train")
