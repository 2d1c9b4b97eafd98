"""MSVD (Chen and Dolan 2011), in the official layout or any form in which its captions go round."""

import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from pipeline.atomic import locked
from pipeline.cache import cache_home
from pipeline.errors import CutlineError
from pipeline.text_files import read_text
from preprocessing.datasets.annotations import Row, read_rows
from preprocessing.datasets.dataset import Dataset, assemble
from preprocessing.download import download, unpack
from preprocessing.video.filenames import find_videos

HOME = "https://www.cs.utexas.edu/users/ml/clamp/videoDescription"
ARCHIVE, ARCHIVE_MD5 = "YouTubeClips.tar", "9bdb20fcf14d59524a6febca9f6a8d89"
DESCRIPTIONS = "AllVideoDescriptions.txt"
MAPPING = "youtube_mapping.txt"
CLIPS = 1970
# The standard split cuts the ids, sorted by bytes, after the 1,200th and the 1,300th. Knowing the
# ids at the cuts places any clip, however few of the others are here.
_FIRST_VAL, _FIRST_TEST = "bQJQGoJF7_k_162_169", "eyhzdC936uk_15_27"
_CAPTION_FILES = ("sents_*.txt", DESCRIPTIONS, "*.csv", "*.json", "*.tsv", "*.jsonl")


def load(data_dir: Path | None) -> Dataset:
    folder = data_dir or fetch(cache_home() / "datasets" / "msvd")
    paths = next(filter(None, (sorted(folder.glob(name)) for name in _CAPTION_FILES)), None)
    if not paths:
        raise CutlineError(f"{folder}: no MSVD captions here; add {HOME}/{DESCRIPTIONS}")
    videos = find_videos(folder)
    problems = []
    if not videos and (folder / ARCHIVE).exists():
        problems.append(f"{folder / ARCHIVE} is still packed: run tar -xf on it there")
    names = clip_names(folder) or numbered(videos)
    videos = {names.get(clip, clip): path for clip, path in videos.items()}

    sources: dict[Path, list[Row]] = {}
    for path in paths:
        rows = read_rows(path)
        english = [row for row in rows if row.is_english]
        if others := len(rows) - len(english):
            problems.append(f"{path}: {others} captions in other languages left out")
        sources[path] = [replace(r, clip=names[r.clip]) if r.clip in names else r for r in english]
    return assemble("msvd", sources, videos, standard_split, problems)


def standard_split(clip: str) -> str:
    if short := re.fullmatch(r"vid(\d{1,4})", clip):
        number = int(short[1])
        return "train" if number <= 1200 else "val" if number <= 1300 else "test"
    return "train" if clip < _FIRST_VAL else "val" if clip < _FIRST_TEST else "test"


def clip_names(folder: Path) -> dict[str, str]:
    """YouTube ids by the short names, vid1 to vid1970, if the folder has the mapping."""
    if not (folder / MAPPING).is_file():
        return {}
    names = {}
    for number, line in enumerate(read_text(folder / MAPPING).split("\n"), 1):
        if len(cells := line.split()) == 2:
            names[cells[1]] = cells[0]
        elif cells:
            raise CutlineError(f"{folder / MAPPING}: line {number}: expected `clip_id vidN`")
    return names


def numbered(clips: Collection[str]) -> dict[str, str]:
    """The same without the mapping, if `clips` are all the YouTube ids: it lists them sorted."""
    if len(clips) != CLIPS or "vid1" in clips:
        return {}
    return {f"vid{n}": clip for n, clip in enumerate(sorted(clips), 1)}


def fetch(folder: Path, home: str = HOME, md5: str = ARCHIVE_MD5) -> Path:
    """Downloads and unpacks whatever `folder` lacks of the official files."""
    advice = "fetch the dataset another way and name its folder with --data-dir"
    with locked(folder, wait=True):
        download(f"{home}/{DESCRIPTIONS}", folder / DESCRIPTIONS, advice=advice)
        if not (folder / "videos").is_dir():
            is_ours = not (folder / ARCHIVE).exists()  # A copy that the user put here is kept.
            download(f"{home}/{ARCHIVE}", folder / ARCHIVE, md5, advice=advice)
            unpack(folder / ARCHIVE, folder / "videos")
            if is_ours:
                (folder / ARCHIVE).unlink()
    return folder
