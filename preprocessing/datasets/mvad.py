"""M-VAD (Torabi et al. 2015): one `.srt` for each movie, or lists of clips beside sentences."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from pipeline.errors import CutlineError
from pipeline.text_files import read_text
from preprocessing.datasets.annotations import Row
from preprocessing.datasets.dataset import Dataset, assemble, compare_counts, some
from preprocessing.video.filenames import clip_id, find_videos, text_files

STANDARD_COUNTS = (36_921, 4_651, 4_951)
_LIST = re.compile(r"(train|valid|test)list\.txt", re.IGNORECASE)
_SPLIT_FOLDER = re.compile(r"(train|val|test)(?:ing|id|idation)?(?:_srt|_split)?", re.IGNORECASE)
_TIMES = re.compile(r"\d+[:.]\d+[:.][\d.,:]+[\s>-]+\d+[:.]\d+[:.]\d")


def load(data_dir: Path | None) -> Dataset:
    if data_dir is None:
        raise CutlineError("mvad is given out on request: name its folder with --data-dir")
    files = text_files(data_dir)
    lists = [path for path in files if _LIST.fullmatch(path.name)]
    movies = [path for path in files if path.suffix.lower() == ".srt"]
    placed = {path: m[1].lower() for path in movies if (m := _split_folder(path, data_dir))}
    problems: list[str] = []
    if placed:  # First, because the standard counts are those of this form.
        sources = {path: list(_cues(path, split)) for path, split in placed.items()}
        names = {path.name for path in placed}  # Beside the splits, all_srt/ repeats them.
        if unused := [str(path) for path in lists + movies if path.name not in names]:
            problems.append(f"{len(unused)} files outside the .srt splits not read: {some(unused)}")
    elif lists and (not movies or any(_corpus(path, files) for path in lists)):
        sources = dict(_beside_corpus(path, files) for path in lists)
    elif lists:
        sources = _split_by_lists(movies, lists, problems)
    elif movies:
        raise CutlineError(
            f"{data_dir}: nothing gives the .srt files a split; put them in folders named train, "
            "val and test, or add TrainList.txt, ValidList.txt and TestList.txt"
        )
    else:
        raise CutlineError(f"{data_dir}: no TrainList.txt with TrainCorpus.txt, and no .srt files")
    dataset = assemble("mvad", sources, find_videos(data_dir), lambda _: "train", problems)
    return compare_counts(dataset, "M-VAD", STANDARD_COUNTS)


def _split_folder(path: Path, folder: Path) -> re.Match[str] | None:
    parents = reversed(path.relative_to(folder).parts[:-1])
    return next(filter(None, map(_SPLIT_FOLDER.fullmatch, parents)), None)


def _list_split(path: Path) -> str:
    return path.name.lower().removesuffix("list.txt")


def _corpus(path: Path, files: list[Path]) -> Path | None:
    name = f"{_list_split(path)}corpus.txt"
    return next((p for p in files if p.parent == path.parent and p.name.lower() == name), None)


def _lines(path: Path) -> list[str]:
    text = read_text(path).rstrip()
    return [line.strip() for line in text.split("\n")] if text else []


def _clip(line: str) -> str:
    """The lists hold paths on their authors' machine."""
    return clip_id(re.split(r"[/\\]", line)[-1])


def _row(path: Path, number: int, clip: str, caption: str, split: str) -> Row:
    try:
        return Row.of(_clip(clip), caption, f"line {number}", split)
    except CutlineError as error:
        raise CutlineError(f"{path}: {error}") from None


def _beside_corpus(path: Path, files: list[Path]) -> tuple[Path, list[Row]]:
    if (corpus := _corpus(path, files)) is None:
        raise CutlineError(f"{path}: no {_list_split(path).title()}Corpus.txt beside it")
    clips, captions = _lines(path), _lines(corpus)
    if len(clips) != len(captions):
        raise CutlineError(
            f"{corpus}: {len(captions)} lines for the {len(clips)} of {path.name}; "
            "the two files must pair up line by line"
        )
    return corpus, [
        _row(corpus if clip else path, number, clip, caption, _list_split(path))
        for number, (clip, caption) in enumerate(zip(clips, captions, strict=True), 1)
        if clip or caption
    ]


def _split_by_lists(
    movies: list[Path], lists: list[Path], problems: list[str]
) -> dict[Path, list[Row]]:
    splits: dict[str, dict[str, None]] = {}
    for path in lists:
        for line in filter(None, _lines(path)):
            splits.setdefault(_clip(line), {})[_list_split(path)] = None
    cues = {path: list(_cues(path, "")) for path in movies}
    captioned = {row.clip for rows in cues.values() for row in rows}
    if unlisted := sorted(captioned - splits.keys()):
        problems.append(f"{len(unlisted)} clips in no list are left out: {some(unlisted)}")
    if silent := sorted(splits.keys() - captioned):
        problems.append(f"{len(silent)} listed clips are in no .srt file: {some(silent)}")
    return {
        path: [replace(row, split=split) for row in rows for split in splits.get(row.clip, ())]
        for path, rows in cues.items()
    }


def _cues(path: Path, split: str) -> Iterator[Row]:
    """SubRip, except that a clip's name stands where the cue's number would."""
    lines = [(number, line) for number, line in enumerate(_lines(path), 1) if line]
    starts = [n - 1 for n, (_, line) in enumerate(lines) if _TIMES.match(line)]
    if starts[:1] != [0]:
        place = lines[0][0] if lines else 1
        raise CutlineError(f"{path}: line {place}: expected a clip's name, its times, a sentence")
    for start, end in zip(starts, [*starts[1:], len(lines)], strict=True):
        number, name = lines[start]
        if name.isdecimal() or " " in _clip(name):
            raise CutlineError(
                f"{path}: line {number}: expected a clip's name, such as MOVIE_DVS20, "
                f"above the times, found {name[:40]!r}"
            )
        text = lines[start + 2 : end]
        for at, line in text:
            if re.fullmatch(r"\S+_DVS\d+", line):  # Or it would become part of this sentence.
                raise CutlineError(f"{path}: line {at}: no times under {line}")
        yield _row(path, number, name, " ".join(line for _, line in text), split)
