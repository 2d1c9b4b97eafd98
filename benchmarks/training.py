"""Training at the papers' sizes against PyTorch, on the same batches of MSVD's shape.

The frames are generated. So are the captions, unless `--msvd` names the folder of MSVD's own.

For a GPU, run it with KERAS_BACKEND=jax, which needs no TensorFlow; the peer uses CUDA if it can.
"""

import argparse
import functools
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from benchmarks.peer import pytorch
from preprocessing.datasets import load_dataset
from preprocessing.text.vocabulary import Vocabulary
from trainer.startup.quiet import quieten_tensorflow

CLIPS = 1200
PEERS = {
    "boundary": {"with our tricks": True, "one video a caption": False},
    "gru-eve": {"with our tricks": True},
}


def compare(
    name: str, steps: int, units: int | None = None, msvd: Path | None = None, rounds: int = 1
) -> None:
    from benchmarks.generated import CAPTIONS_PER_CLIP, Generated, matmul_rate
    from trainer import storage
    from trainer.training.batches import Batches, Share
    from trainer.training.objective import Objective

    made = Generated(f"paper/{name}", units)
    frames, training = made.frames(CLIPS), made.recipe.training
    sentences = (
        _real_captions(msvd, len(made.model.vocabulary))
        if msvd
        else [made.captions() for _ in frames]
    )
    plan = Batches(sentences, training, frames if name == "boundary" else None)
    # Batches from even quantiles of size stand for the epoch.
    epoch = sorted(plan.epoch([0], Share()), key=lambda s: _size(name, frames[s.clips], s.tokens))
    chosen = [epoch[int((n + 0.5) * len(epoch) / steps)] for n in range(steps)]
    batches = [{**made.videos(frames[step.clips]), "tokens": step.tokens} for step in chosen]
    captions = sum(int(step.tokens.any(-1).sum()) for step in chosen)
    weights, objective = storage.get_weights(made.model), Objective(made.model, training)

    before, dropout = float(objective(batches[0])["loss"]), made.recipe.architecture.dropout

    def our_step(batch: dict[str, np.ndarray]) -> float:
        began = time.perf_counter()
        objective.step(batch, training.learning_rate)
        return time.perf_counter() - began

    steppers = {"ours": our_step}
    with ExitStack() as stack:
        for peer, tricks in PEERS[name].items():
            call = stack.enter_context(pytorch())
            loss = call("timing:start_training", weights, dropout, tricks, batches[0])
            np.testing.assert_allclose(loss, before, rtol=1e-4)
            steppers[peer] = functools.partial(call, "timing:step")
        for step in steppers.values():
            for batch in batches if _compiles_each_shape() else batches[:1]:
                step(batch)
        # They take turns, so that a busy moment slows them alike.
        seconds = [[[s(b) for s in steppers.values()] for b in batches] for _ in range(rounds)]
        ours, *theirs = np.median(seconds, 0).sum(0)
        rate, their_rate = matmul_rate(), call("timing:matmul_rate")

    epoch_seconds = ours * CLIPS * CAPTIONS_PER_CLIP / captions
    share = _useful_flop(weights, batches) / ours / rate
    print(f"{name}: {captions / ours:.1f} captions/s, an epoch in {epoch_seconds:.0f} s, ", end="")
    print(f"{share:.0%} of the matmul rate on real frames and words")
    print(f"  that rate is {rate / 1e9:.0f} GFLOP/s, and PyTorch's own {their_rate / 1e9:.0f}")
    for peer, own in zip(PEERS[name], theirs, strict=True):
        print(f"  PyTorch, {peer}: {captions / own:.1f} captions/s; ours is {own / ours:.2f}x")


def _real_captions(folder: Path, words: int) -> list[np.ndarray]:
    """Each training clip's, with the rarest words unknown if there are more than `words`."""
    clips = [clip.captions for clip in load_dataset("msvd", folder).split("train")]
    every = Vocabulary().grown([caption for clip in clips for caption in clip], 1)
    vocabulary = Vocabulary(every.words[:words])
    return [vocabulary.encode(clip, 30) for clip in clips]


def _size(name: str, frames: np.ndarray, tokens: np.ndarray) -> float:
    return tokens.size + (4 * frames.max() * len(frames) if name == "boundary" else 0)


def _compiles_each_shape() -> bool:
    import keras

    return bool(keras.backend.backend() == "jax")


def _useful_flop(weights: dict[str, np.ndarray], batches: list[dict[str, np.ndarray]]) -> float:
    def of(part: str, *unused: str) -> int:
        named = ((n, w) for n, w in weights.items() if not any(u in n for u in unused))
        return sum(w.size for n, w in named if n.startswith(part) and w.ndim == 2)

    words = sum(np.count_nonzero(batch["tokens"]) for batch in batches)
    frames = sum(int(np.sum(batch.get("appearance_count", 0))) for batch in batches)
    return 6.0 * (words * of("decoder", "embedding", "video") + frames * of("encoder", "detector"))


if __name__ == "__main__":
    quieten_tensorflow()
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("models", nargs="*", default=["boundary", "gru-eve"])
    flags.add_argument("--steps", type=int, default=15)
    flags.add_argument("--units", type=int, help="in place of the paper's, for a quick check")
    flags.add_argument("--msvd", type=Path, help="real captions, which often begin alike")
    flags.add_argument("--rounds", type=int, default=1, help="a batch's time is the median of N")
    given = flags.parse_args()
    for model in given.models:
        compare(model, given.steps, given.units, given.msvd, given.rounds)
