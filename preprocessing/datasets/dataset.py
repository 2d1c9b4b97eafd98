"""Clips with their captions and videos, and what was wrong with the files they came from."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pipeline.errors import CutlineError
from preprocessing.datasets.annotations import Row
from preprocessing.text.vocabulary import normalise

SPLITS = ("train", "val", "test")


@dataclass(frozen=True)
class Clip:
    """`video` is None where the file is absent; `cuts` are the known ones, in seconds.

    A video that is not on this disk is fetched from its `address`.
    """

    id: str
    split: str
    captions: tuple[str, ...]
    video: Path | None = None
    cuts: tuple[float, ...] = ()
    address: str | None = None


@dataclass(frozen=True)
class Dataset:
    name: str
    clips: tuple[Clip, ...]
    problems: tuple[str, ...] = ()

    def split(self, name: str) -> list[Clip]:
        return [clip for clip in self.clips if clip.split == name]

    def references(self, split: str) -> dict[str, tuple[str, ...]]:
        return {clip.id: clip.captions for clip in self.split(split)}

    def summary(self) -> dict[str, Any]:
        splits = {
            name: {
                "clips": len(self.split(name)),
                "captions": sum(len(clip.captions) for clip in self.split(name)),
                "videos": sum(clip.video is not None for clip in self.split(name)),
            }
            for name in SPLITS
        }
        return {"splits": splits, "problems": list(self.problems)}


def assemble(
    name: str,
    sources: dict[Path, list[Row]],
    videos: dict[str, Path],
    default_split: Callable[[str], str],
    problems: Iterable[str] = (),
) -> Dataset:
    """Gathers rows into clips. A clip that no row puts in a split gets `default_split(id)`."""
    captions: dict[str, list[str]] = {}
    named: dict[str, dict[str, str]] = {}
    problems = list(problems)
    for path, rows in sources.items():
        if empty := [row.place for row in rows if not _has_words(row)]:
            problems.append(f"{path}: {len(empty)} empty captions left out: {some(empty)}")
        for row in rows:
            try:
                if split := row.standard_split():
                    named.setdefault(row.clip, {}).setdefault(split, f"{path}, {row.place}")
            except CutlineError as error:
                raise CutlineError(f"{path}: {error}") from None
            if _has_words(row):
                captions.setdefault(row.clip, []).append(row.caption)

    clips = []
    for clip, sentences in sorted(captions.items()):
        splits = named.get(clip) or {default_split(clip): ""}
        if len(splits) > 1:
            places = " and ".join(f"{split} ({place})" for split, place in splits.items())
            problems.append(f"clip {clip} is in more than one split and is left out: {places}")
        else:
            clips.append(Clip(clip, next(iter(splits)), tuple(sentences), videos.get(clip)))
    if missing := [clip.id for clip in clips if clip.video is None]:
        problems.append(f"{len(missing)} of {len(clips)} clips have no video: {some(missing)}")
    if spare := sorted(videos.keys() - captions.keys()):
        problems.append(f"{len(spare)} videos have no caption: {some(spare)}")
    return Dataset(name, tuple(clips), tuple(problems))


def compare_counts(dataset: Dataset, name: str, standard: Sequence[int]) -> Dataset:
    """Says so if scores on this copy cannot be set beside published ones."""
    counts = [sum(len(clip.captions) for clip in dataset.split(split)) for split in SPLITS]
    if counts == list(standard):
        return dataset
    found, wanted = (" / ".join(f"{n:,}" for n in numbers) for numbers in (counts, standard))
    problem = f"{found} captions in train / val / test, where the standard {name} has {wanted}"
    return replace(dataset, problems=(*dataset.problems, problem))


def some(names: Sequence[str]) -> str:
    """The first few of many names, for a message."""
    return ", ".join(names[:3]) + (", ..." if len(names) > 3 else "")


def _has_words(row: Row) -> bool:
    return any(character.isalnum() for character in row.caption)


def statistics(dataset: Dataset) -> dict[str, float]:
    words: dict[str, Counter[str]] = {split: Counter() for split in SPLITS}
    lengths = []
    for clip in dataset.clips:
        for caption in clip.captions:
            words[clip.split].update(tokens := normalise(caption).split())
            lengths.append(len(tokens))
    found = {
        "captions for each clip": round(len(lengths) / max(1, len(dataset.clips)), 1),
        "words in a caption": round(sum(lengths) / max(1, len(lengths)), 1),
        "words in the longest": max(lengths, default=0),
    }
    for name, counts in ("training", words["train"]), ("all", sum(words.values(), Counter())):
        found[f"vocabulary of {name} captions"] = len(counts)
        found[f"vocabulary of {name} captions, used 5 times"] = sum(n >= 5 for n in counts.values())
    return found
