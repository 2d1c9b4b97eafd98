"""Recall of `cutline search` on MSR-VTT's 1,000 test videos, beside the mean of their frames.

Indexing takes most of the time, and goes on from where it was stopped.
"""

import argparse
from contextlib import closing
from pathlib import Path

import numpy as np

import cutline
from preprocessing.datasets import load_dataset
from serving.library import _database, _vectors
from serving.library._store import Store

CUT_OFFS = 1, 5, 10


def searched(queries: dict[str, str], index: Path) -> dict[str, np.ndarray]:
    """Each query's own video's place, from 0, among the results and among their videos."""
    by_line, by_video = [], []
    for video, text in queries.items():
        found = [moment.video.stem for moment in cutline.search(text, index, top=100)]
        by_line.append([*found, *[None] * 100, video].index(video))
        by_video.append([*dict.fromkeys(found), *[None] * 100, video].index(video))
    return {"search, counting videos": np.array(by_video), "counting lines": np.array(by_line)}


def by_plain_mean(queries: dict[str, str], index: Path) -> np.ndarray:
    """The same frames and text vectors, with one mean for each video."""
    frames: dict[str, list[np.ndarray]] = {video: [] for video in queries}
    with closing(Store(_database.file_of(index))) as store:
        for scene in store.present().tolist():
            for path in store.files_showing(scene):
                frames[path.stem].append(store.scene(scene).vectors)
    means = _vectors.unit(np.stack([np.concatenate(own).mean(0) for own in frames.values()]))
    scores = np.stack([_vectors.of_text(text) for text in queries.values()]) @ means.T
    return (scores > scores.diagonal()[:, None]).sum(1)


def main(data: Path, index: Path, caption: int) -> None:
    clips = [clip for clip in load_dataset("msrvtt", data).split("test") if clip.video]
    queries = {clip.id: clip.captions[caption] for clip in clips}
    assert not cutline.index(data / "videos", index).failed
    places = searched(queries, index)
    plain = places["plain mean"] = by_plain_mean(queries, index)
    print(f"| {len(queries):,} queries | " + " | ".join(f"at {k}" for k in CUT_OFFS) + " |")
    print("|---" * (1 + len(CUT_OFFS)) + "|")
    for name, own in places.items():
        print(f"| {name} | " + " | ".join(f"{100 * np.mean(own < k):.1f}" for k in CUT_OFFS) + " |")
    gains = (100.0 * (places["search, counting videos"] < k) - 100 * (plain < k) for k in CUT_OFFS)
    cells = (f"{g.mean():+.1f} ± {1.96 * g.std(ddof=1) / np.sqrt(len(g)):.1f}" for g in gains)
    print("| gain, with its 95% interval | " + " | ".join(cells) + " |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="MSR-VTT's annotations, and the 1,000 in videos/")
    parser.add_argument("index", type=Path, help="a folder in which to keep their index")
    parser.add_argument("--caption", type=int, default=0, help="which of a video's 20 is its query")
    main(**vars(parser.parse_args()))
