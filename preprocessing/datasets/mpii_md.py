"""MPII-MD (Rohrbach et al. 2015), or the files of its successor, LSMDC."""

import re
from dataclasses import replace
from pathlib import Path

from pipeline.errors import CutlineError
from pipeline.text_files import read_text
from preprocessing.datasets.annotations import Row, read_rows
from preprocessing.datasets.dataset import Dataset, assemble, compare_counts, some
from preprocessing.video.filenames import find_videos, is_hidden, text_files

STANDARD_COUNTS = (56_861, 4_930, 6_584)
LSMDC_COUNTS = (101_079, 7_408, 10_053)
SOMEONE, ORIGINAL = "annotations-someone.csv", "annotations-original.csv"
SPLIT_FILE = "dataSplit.txt"
FRAMES = "jpgAllFrames"
_LSMDC = re.compile(r"lsmdc\d*_annos_(training|val|test)(_someone)?\.csv", re.IGNORECASE)
_QUOTED = re.compile(r'"([^"]|"")*"')
_TIME = re.compile(r"\d+\.\d\d\.\d\d\.\d+")


def load(data_dir: Path | None) -> Dataset:
    if data_dir is None:
        raise CutlineError("mpii-md is given out on request: name its folder with --data-dir")
    files = text_files(data_dir)
    captions = _named(files, SOMEONE) or _named(files, ORIGINAL)
    split_file = _named(files, SPLIT_FILE)
    lsmdc = {path: match[1].lower() for path in files if (match := _LSMDC.fullmatch(path.name))}
    problems: list[str] = []
    if captions and split_file:
        sources = {captions: _split_by_movie(_rows(captions), split_file, problems)}
        if captions.name.lower() == ORIGINAL:
            problems.append(f"{captions} keeps characters' names; published scores use {SOMEONE}")
        name, standard = "MPII-MD", STANDARD_COUNTS
    elif lsmdc:
        # A folder may hold several years' editions: the last by name is the newest.
        newest = {lsmdc[path]: path for path in sorted(lsmdc, key=lambda p: p.name.lower())}
        sources = {p: [replace(row, split=s) for row in _rows(p)] for s, p in newest.items()}
        problems.append("these are LSMDC's captions and splits: scores are not MPII-MD's")
        name, standard = "LSMDC", LSMDC_COUNTS
    elif captions:
        raise CutlineError(f"{data_dir}: no {SPLIT_FILE} to give {captions.name} its splits")
    else:
        raise CutlineError(f"{data_dir}: no {SOMEONE}, {ORIGINAL} or LSMDC16_annos_training.csv")
    if unused := [str(path) for path in lsmdc if path not in sources]:
        problems.append(f"{len(unused)} LSMDC files not read: {some(unused)}")
    dataset = assemble("mpii-md", sources, _videos(data_dir), lambda _: "train", problems)
    return compare_counts(dataset, name, standard)


def _named(files: list[Path], name: str) -> Path | None:
    found = [path for path in files if path.name.lower() == name.lower()]
    if len(found) > 1:
        raise CutlineError(f"{found[0]} and {found[1]} have the same name; keep one")
    return found[0] if found else None


def _rows(path: Path) -> list[Row]:
    """An id and a sentence on each line, which in LSMDC have four times between them."""
    lines = [_cells(line) for line in read_text(path).split("\n")]
    if not any(len(cells) > 1 and _TIME.fullmatch(cells[1]) for cells in lines):
        return read_rows(path)
    rows = []
    try:
        for number, cells in enumerate(lines, 1):
            if not any(cells):
                continue
            has_times = len(cells) >= 5 and all(map(_TIME.fullmatch, cells[1:5]))
            if not has_times or " " in cells[0] or any(cells[6:]):
                raise CutlineError(
                    f"line {number}: expected an id, four times and a sentence, parted by tabs"
                )
            rows.append(Row.of(cells[0], "".join(cells[5:]), f"line {number}"))
    except CutlineError as error:
        raise CutlineError(f"{path}: {error}") from None
    return rows


def _cells(line: str) -> list[str]:
    """Quotes belong to the sentence, unless they enclose it as a spreadsheet's do."""
    cells = [cell.strip() for cell in line.split("\t")]
    return [c[1:-1].replace('""', '"') if _QUOTED.fullmatch(c) else c for c in cells]


def _split_by_movie(rows: list[Row], path: Path, problems: list[str]) -> list[Row]:
    splits = _movie_splits(path)
    movies = [row.clip.rpartition("_")[0] or row.clip for row in rows]  # MOVIE_START-END
    if unknown := [movie for movie in movies if movie not in splits]:
        problems.append(
            f"{path}: {len(unknown)} captions left out, because their movies have no split: "
            f"{some(sorted(set(unknown)))}"
        )
    pairs = zip(rows, movies, strict=True)
    return [replace(row, split=splits[movie]) for row, movie in pairs if movie in splits]


def _movie_splits(path: Path) -> dict[str, str]:
    splits: dict[str, str] = {}
    lines = read_text(path).split("\n")
    try:
        for number, line in enumerate(lines, 1):
            if not (cells := re.findall(r'[^\s,;"]+', line)):
                continue
            if len(cells) != 2:
                raise CutlineError(f"line {number}: expected a movie, a tab and its split")
            row = Row.of(cells[0], "", f"line {number}", cells[1])
            split = row.standard_split() or ""
            if splits.setdefault(row.clip, split) != split:
                raise CutlineError(f"line {number}: {row.clip} is already in {splits[row.clip]}")
    except CutlineError as error:
        raise CutlineError(f"{path}: {error}") from None
    return splits


def _videos(folder: Path) -> dict[str, Path]:
    """A full download has every clip twice. The AVI wins: it has the sound and the frame rate."""
    if not (folder / FRAMES).is_dir():
        return find_videos(folder)
    videos = find_videos(folder / FRAMES)
    for child in sorted(folder.iterdir()):
        if child.is_dir() and child.name != FRAMES and not is_hidden(child.name):
            videos |= find_videos(child)
    return videos | {path.stem: path for path in folder.glob("[!.]*.avi")}
