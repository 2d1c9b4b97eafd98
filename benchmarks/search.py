"""Beam 5 over 670 clips against PyTorch on the same weights, at two sizes of each model.

The weights are untrained, so both sides are stopped at eight words. For a GPU, run it with
KERAS_BACKEND=jax and --batched-peer: a loop over clips is no peer there.
"""

import argparse
import time
from dataclasses import replace
from typing import Any

import numpy as np

from benchmarks.peer import pytorch
from trainer.startup.quiet import quieten_tensorflow

CLIPS = 670
RECIPES = ("cpu/boundary", "cpu/gru-eve", "paper/boundary", "paper/gru-eve")


def compare(name: str, given: argparse.Namespace) -> None:
    import keras

    from benchmarks.generated import Generated, matmul_rate
    from preprocessing.runtime.graphs import compiled
    from trainer import storage
    from trainer.training.batches import for_captioning

    made = Generated(name, given.units)
    model, options = made.model, replace(made.model.decoding, beam=5, max_words=8, consensus=0)
    model.decoder.output_words.assign(8 * model.decoder.output_words)  # No near ties.
    if model.finds_boundaries:  # Few boundaries, as the paper found, and not one in two frames.
        frames = model.encoder.frames
        frames.detector.bias.assign(-0.9 * frames.loop.cell.vote[:, 0])
    search = compiled(lambda inputs: model.search(inputs, options)[0][:, 0], model)
    encode = compiled(lambda inputs: model.encoder(inputs)["video"], model)
    lengths, one_step = made.frames(CLIPS), made.videos(np.ones(1, int)).values()
    sizes = sum(x.nbytes for x in one_step) * (lengths if model.finds_boundaries else lengths**0)
    batches = [made.videos(lengths[clips]) for clips in for_captioning(sizes)]
    for batch in batches if keras.backend.backend() == "jax" else batches[:1]:
        search(batch)
        encode(batch)
    ours, theirs, same = np.zeros(2), np.zeros(2), []  # Seconds in all, and in the encoder.
    with pytorch() as call:
        call("timing:start_search", storage.get_weights(model))
        call("timing:search", batches if given.batched_peer else [_alone(batches[0], 0)], options)
        for batch in batches:  # They take turns, so that a busy moment slows them alike.
            said, seconds = _timed(search, batch)
            ours += seconds, _timed(encode, batch)[1]
            every = 1 if given.batched_peer else min(given.every, len(said))
            some = np.arange(every // 2, len(said), every)
            alike = [batch] if given.batched_peer else [_alone(batch, n) for n in some]
            found, seconds = call("timing:search", alike, options)
            theirs += np.array([seconds, call("timing:encode", alike)]) * len(said) / len(some)
            same.extend((found == said[some]).all(1))
    assert np.mean(same) > 0.9, "the two sides disagree"
    least = _flop(model, lengths, options) / matmul_rate()
    print(
        f"{name}: {ours[0]:.3g} s, of which the products alone need {least:.2g}; "
        f"PyTorch {theirs[0]:.3g} s, from {len(same)} clips of which {sum(same)} have the same "
        f"caption; ours is {theirs[0] / ours[0]:.1f}x, and less the encoders "
        f"{np.subtract(*theirs) / np.subtract(*ours):.1f}x"
    )


def _flop(model: Any, lengths: np.ndarray, options: Any) -> float:
    """Of the weights that each real frame, and each sentence's next word, must meet.

    It leaves out the products that sentences with one parent, or one last word, can share.
    """
    from trainer import storage

    def of(*parts: str) -> int:
        named = storage.get_weights(model).items()
        return sum(w.size for n, w in named if n.endswith(parts) and w.ndim == 2)

    each_frame = of("encoder.embedding.kernel", "frames.gates.kernel", "frames.loop.cell.recurrent")
    each_word = of("cell.candidate", "grus.1.inputs.kernel", "output_words")
    words = len(lengths) * (1 + options.beam * options.max_words)
    return 2.0 * (int(lengths.sum()) * each_frame + words * each_word)


def _timed(function: Any, batch: dict[str, np.ndarray]) -> tuple[Any, float]:
    began = time.perf_counter()
    return function(batch), time.perf_counter() - began


def _alone(batch: dict[str, np.ndarray], n: int) -> dict[str, np.ndarray]:
    steps = batch["appearance_count"][n] if "appearance" in batch else None
    return {k: (v[n : n + 1, :steps] if v.ndim == 3 else v[n : n + 1]) for k, v in batch.items()}


if __name__ == "__main__":
    quieten_tensorflow()
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("recipes", nargs="*", default=RECIPES)
    flags.add_argument("--batched-peer", action="store_true")
    flags.add_argument("--every", type=int, default=10, help="the loop is timed on one clip in N")
    flags.add_argument("--units", type=int, help="in place of the paper's, for a quick check")
    parsed = flags.parse_args()
    for one in parsed.recipes:
        compare(one, parsed)
