"""Search by picture on MSR-VTT's test videos: its recall, and whether `fits` is right.

FOLDER holds any of those videos, or links to them. Indexing takes most of the time, and goes on
from where it was stopped.
"""

import argparse
import csv
import functools
import shelve
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from unittest import mock

import numpy as np

import cutline
from preprocessing.datasets import load_dataset
from preprocessing.vectors import unit
from serving.library import opening, pictures, store
from serving.library.database import index_file
from serving.library.searching import Catalogue
from tracks.words import prepared, terms, tokens

CUT_OFFS = 1, 5, 10
Captions = dict[str, Sequence[str]]


@contextmanager
def remembered_texts(folder: Path) -> Iterator[None]:
    """Each text's vector is made once, since that is most of what a small search costs."""
    text_vector = pictures.text_vector

    def remembered(text: str) -> np.ndarray:
        if text not in kept:
            kept[text] = text_vector(text)
        return kept[text]

    with (
        shelve.open(folder / "texts") as kept,
        mock.patch.object(pictures, "text_vector", remembered),
    ):
        yield


def frames_by_video(index: Path) -> dict[str, np.ndarray]:
    with Catalogue(index) as catalogue:
        videos = {video.path.stem: video.id for video in catalogue.videos()}
    with closing(opening.open_index(index_file(index))) as database:
        stored = {name: store.read(database, n, ["scenes"]).frames for name, n in videos.items()}
    return {name: np.concatenate([f.vectors for f in own]) for name, own in stored.items()}


def captions_of(data: Path, videos: Sequence[str]) -> Captions:
    clips = load_dataset("msrvtt", data).split("test")
    return {clip.id: clip.captions for clip in clips if clip.id in videos}


def places(queries: Sequence[tuple[str, str]], index: Path) -> np.ndarray:
    """Each query's own video's place, from 0, among the videos of the results."""
    found = []
    for video, text in queries:
        videos = dict.fromkeys(moment.video.stem for moment in cutline.search(text, index, top=60))
        found.append([*videos, *[None] * 60, video].index(video))
    return np.array(found)


def by_plain_mean(queries: Sequence[tuple[str, str]], frames: dict[str, np.ndarray]) -> np.ndarray:
    means = unit(np.stack([own.mean(0) for own in frames.values()]))
    scores = np.stack([pictures.text_vector(text) for _, text in queries]) @ means.T
    own = scores[np.arange(len(queries)), [[*frames].index(video) for video, _ in queries]]
    return (scores > own[:, None]).sum(1)


def print_recalls(ranked: dict[str, np.ndarray], each: int) -> None:
    """The later rows are set beside the first. A video's `each` queries count as one sample."""
    print("| | " + " | ".join(f"at {k}" for k in CUT_OFFS) + " |\n" + "|---" * 4 + "|")
    first = next(iter(ranked.values()))
    for name, own in ranked.items():
        cells = []
        for k in CUT_OFFS:
            gain = (100.0 * (own < k) - 100 * (first < k)).reshape(-1, each).mean(1)
            error = 1.96 * gain.std(ddof=1) / np.sqrt(len(gain))
            beside = "" if own is first else f" ({gain.mean():+.1f} ± {error:.1f})"
            cells.append(f"{100 * np.mean(own < k):.1f}{beside}")
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


@functools.cache
def _stems(text: str) -> frozenset[str]:
    return frozenset(tokens(prepared(text)))


def absent_queries(captions: Captions, use: str) -> list[str]:
    said = {stem for own in captions.values() for text in own for stem in _stems(text)}
    lines = Path(__file__).with_name("absent_queries.tsv").read_text().splitlines()
    rows = csv.DictReader((line for line in lines if line[0] != "#"), delimiter="\t")
    return [row["query"] for row in rows if row["use"] == use and not _stems(row["word"]) & said]


def key_words(captions: Captions) -> list[str]:
    """Each video's commonest word, of those that few other videos' captions have."""
    words = {
        video: Counter(word for text in own for word in terms(prepared(text)).values())
        for video, own in captions.items()
    }
    spread = Counter(word for own in words.values() for word in own)
    rare = (
        [w for w, _ in own.most_common() if spread[w] <= len(words) / 10] for own in words.values()
    )
    return sorted({own[0] for own in rare if own})


def first_results(
    queries: Sequence[tuple[str, str]], captions: Captions, index: Path, use: str
) -> dict[str, list[cutline.Moment]]:
    """A word's first result is right if a quarter of that video's captions have the word."""

    def first(text: str) -> cutline.Moment:
        return cutline.search(text, index, top=1)[0]

    def has(moment: cutline.Moment, word: str) -> bool:
        own = captions.get(moment.video.stem, ())
        return 4 * sum(_stems(word) <= _stems(text) for text in own) >= max(1, len(own))

    return {
        "right, for a sentence": [m for v, text in queries if (m := first(text)).video.stem == v],
        "right, for one word": [m for word in key_words(captions) if has(m := first(word), word)],
        "no answer": [first(text) for text in absent_queries(captions, use)],
    }


def main(data: Path, folder: Path, index: Path, each: int, use: str, also: Path | None) -> None:
    assert not cutline.index(folder, index, tracks=[]).failed
    frames = frames_by_video(index)
    captions = captions_of(data, [*frames])
    queries = [(video, text) for video, own in captions.items() for text in own[:each]]
    print(f"{len(captions):,} videos, {len(queries):,} queries")
    with remembered_texts(index.parent):
        ranked = {"search": places(queries, index), "plain mean": by_plain_mean(queries, frames)}
        if also:
            ranked["search, among talks too"] = places(queries, also)
        print_recalls(ranked, each)
        for name, moments in first_results(queries, captions, index, use).items():
            share = np.mean([moment.fits for moment in moments])
            print(f"{name}: {share:.1%} of {len(moments)} first results are said to fit")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds MSR-VTT's annotations")
    parser.add_argument("folder", type=Path)
    parser.add_argument("index", type=Path, help="a folder in which to keep their index")
    parser.add_argument("--each", type=int, default=3, help="queries for each video, of its 20")
    parser.add_argument("--use", choices=("tune", "report"), default="report")
    parser.add_argument("--also", type=Path, help="the index that benchmarks.phrases made")
    main(**vars(parser.parse_args()))
