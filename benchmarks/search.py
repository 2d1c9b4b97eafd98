"""Beam 5 over 670 clips for the default and the papers' models, against PyTorch on the same weights.

The weights are untrained, so both sides are stopped at eight words. For a GPU, run it with
KERAS_BACKEND=jax and --batched-peer: a loop over clips is no peer there.
"""

import argparse
import time
from dataclasses import replace

import numpy as np

from benchmarks.peer import in_pytorch
from pipeline.quiet import quieten_tensorflow

CLIPS = 670
RECIPES = ("cpu/boundary", "cpu/gru-eve", "paper/boundary", "paper/gru-eve")


def compare(name: str, given: argparse.Namespace) -> None:
    import keras

    from benchmarks.generated import Generated
    from preprocessing.backend import compiled
    from trainer import storage

    made = Generated(name, given.units)
    model, options = made.model, replace(made.model.decoding, beam=5, max_words=8)
    model.decoder.output_words.assign(8 * model.decoder.output_words)  # No near ties.
    if model.finds_boundaries:  # Few boundaries, as the paper found, and not one in two frames.
        frames = model.encoder.frames
        frames.detector.bias.assign(-0.9 * frames.loop.cell.vote[:, 0])
    search = compiled(lambda inputs: model.search(inputs, options)[0][:, 0], model)
    lengths = np.sort(made.frames(CLIPS))
    batches = [made.videos(own) for own in np.array_split(lengths, CLIPS // given.batch)]
    for batch in batches if keras.backend.backend() == "jax" else batches[:1]:
        search(batch)
    began = time.perf_counter()
    said = np.concatenate([search(batch) for batch in batches])
    ours = time.perf_counter() - began

    rows = [(batch, n) for batch in batches for n in range(len(next(iter(batch.values()))))]
    if not given.batched_peer:
        places = ((np.arange(given.peer_clips) + 0.5) * CLIPS / given.peer_clips).astype(int)
        theirs = [_alone(*rows[place]) for place in places]
    else:
        places, theirs = np.arange(CLIPS), batches
    found, seconds = in_pytorch("timing:search", storage.get_weights(model), theirs, options)
    same, seconds = (found == said[places]).all(1), seconds * CLIPS / len(places)
    assert same.mean() > 0.9, "the two sides disagree"
    print(
        f"{name}: {ours:.1f} s; PyTorch {seconds:.1f} s, from {len(places)} clips of which "
        f"{same.sum()} have the same caption; ours is {seconds / ours:.1f}x"
    )


def _alone(batch: dict[str, np.ndarray], n: int) -> dict[str, np.ndarray]:
    steps = batch["appearance_count"][n] if "appearance" in batch else None
    return {k: (v[n : n + 1, :steps] if v.ndim == 3 else v[n : n + 1]) for k, v in batch.items()}


if __name__ == "__main__":
    quieten_tensorflow()
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("recipes", nargs="*", default=RECIPES)
    flags.add_argument("--batch", type=int, default=67)
    flags.add_argument("--batched-peer", action="store_true")
    flags.add_argument("--peer-clips", type=int, default=40, help="the loop is timed on this many")
    flags.add_argument("--units", type=int, help="in place of the paper's, for a quick check")
    parsed = flags.parse_args()
    for one in parsed.recipes:
        compare(one, parsed)
