"""How many of an exact search's best ten the shortlist keeps, on real frames' vectors.

Each distinct frame of an index is taken as a scene. Since few indexes are large enough to strain
the shortlist, more scenes can be made by blending three real frames, one of them mostly.
"""

import argparse
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np

from benchmarks.retrieval import captions_of, frames_by_video, remembered_texts
from preprocessing.vectors import unit
from serving.library import pictures, ranking, store
from serving.library.codes import Block, Codes
from serving.library.database import Database, create_index

TOP = 10


def blended(frames: np.ndarray, count: int) -> np.ndarray:
    rng, centre = np.random.default_rng(0), frames.mean(0)
    apart, made = frames - centre, np.empty((count, frames.shape[1]), np.float32)
    for part in np.array_split(made, -(-count // 10_000)):
        shares = unit(rng.random((len(part), 3), np.float32) + np.float32([1, 0, 0]))
        rows = rng.integers(len(frames), size=(len(part), 3))
        part[:] = unit(centre + np.einsum("nk,nkw->nw", shares, apart[rows]))
    return made


def recall(scenes: np.ndarray, texts: np.ndarray) -> float:
    """The share that is kept. For a scene of one frame, the product and hubness are the score."""
    parts = np.array_split(np.arange(len(scenes)), -(-len(scenes) // 10_000))
    block = Block.joined([store.scene_codes(part, scenes[part]) for part in parts])
    queries, kept = [pictures.TextQuery(vector) for vector in texts], []
    with tempfile.TemporaryDirectory() as folder:
        create_index(file := Path(folder, "index"), "")
        with closing(Database(file)) as database, database.transaction(to_write=True):
            store.SCENE_CODES.add(database, block)
            (codes := Codes(database, store.SCENE_CODES)).refresh()
            count = ranking.BY_CODES * ranking.SHORTLIST
            chosen = [
                codes.nearest(query.rough_vector * pictures.spread(), count, query.hubness)["id"]
                for query in queries
            ]
    products = np.stack([query.rough_vector for query in queries]) @ scenes.T
    for query, product, near in zip(queries, products, chosen, strict=True):
        exact = np.argpartition(query.hubness * block.rows["hubness"] - product, TOP)[:TOP]
        kept.append(np.isin(exact, near).mean())
    return float(np.mean(kept))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds MSR-VTT's annotations")
    parser.add_argument("index", type=Path, help="one that benchmarks.retrieval made")
    parser.add_argument("--blends", type=int, default=250_000)
    flags = parser.parse_args()
    by_video = frames_by_video(flags.index)
    real = np.unique(np.concatenate([*by_video.values()]), axis=0)
    with remembered_texts(flags.index.parent):
        asked = [
            pictures.text_vector(own[0]) for own in captions_of(flags.data, [*by_video]).values()
        ]
    for name, vectors in ("real frames", real), ("blends", blended(real, flags.blends)):
        kept = recall(vectors, np.stack(asked))
        print(f"{len(vectors):,} {name}, {len(asked)} queries: {kept:.1%}")
