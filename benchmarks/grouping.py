"""Time to a validation loss, with captions grouped by video and with one video for each caption.

MSVD's training and validation captions are real. A clip's frames are noisy copies of a random
projection of its captions' words, since only a few of the videos are at hand.
"""

import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from benchmarks.msvd import parser
from preprocessing.datasets import load_dataset
from preprocessing.features.contract import padded
from preprocessing.features.specification import FeatureSpec
from preprocessing.text.vocabulary import Vocabulary
from trainer.recipes import RECIPES

WIDTH, SECONDS_BETWEEN_CHECKS = 256, 6


class Race:
    def __init__(self, captions: dict[str, list[tuple[str, ...]]]) -> None:
        rng = np.random.default_rng(0)
        self.words = Vocabulary().grown((c for clip in captions["train"] for c in clip), 20)
        self.tokens = {s: [self.words.encode(c, 30) for c in own] for s, own in captions.items()}
        axes = rng.standard_normal((len(self.words), WIDTH), np.float32)

        def frames(tokens: np.ndarray) -> np.ndarray:
            meaning = np.sqrt(np.bincount(tokens[tokens > 3], minlength=len(axes))) @ axes
            steps = int(np.clip(rng.lognormal(3.85, 0.6), 8, 360))
            return np.float32(meaning / meaning.std() + rng.standard_normal((steps, WIDTH)))

        self.videos = {split: list(map(frames, own)) for split, own in self.tokens.items()}

    def run(self, group: int) -> Iterator[tuple[float, float]]:
        """CPU seconds spent on steps, and the validation loss, every so often."""
        import keras

        from preprocessing.runtime.graphs import compiled
        from trainer.models.captioner import Captioner
        from trainer.training.objective import Objective

        recipe = RECIPES["paper/boundary"]
        sizes = replace(recipe.architecture, embedding=96, units=192)
        keras.utils.set_random_seed(0)
        spec = FeatureSpec(ready_made=(("appearance", WIDTH),))
        objective = Objective(Captioner(sizes, spec, self.words, recipe.decoding), recipe.training)
        loss = compiled(lambda batch: objective(batch)["loss"])
        held_out, spent = list(self._batches("val", 41, 0))[::3], 0.0
        for epoch in range(100):
            for n, batch in enumerate(self._batches("train", group, epoch)):
                began, checks = time.process_time(), spent // SECONDS_BETWEEN_CHECKS
                objective.step(batch, recipe.training.learning_rate)
                spent += (time.process_time() - began) * bool(n or epoch)  # The first one traces.
                if spent // SECONDS_BETWEEN_CHECKS > checks:
                    yield spent, float(np.mean([loss(one) for one in held_out]))

    def _batches(self, split: str, group: int, seed: int) -> Iterator[dict[str, np.ndarray]]:
        from trainer.training.batches import Batches, Share

        training, videos = RECIPES["paper/boundary"].training, self.videos[split]
        frames = np.array([len(video) for video in videos])
        plan = Batches(self.tokens[split], replace(training, captions_per_video=group), frames)
        for step in plan.epoch([seed], Share()):
            divisor = np.full(len(step.clips), step.words, np.float32)
            yield {
                **padded([videos[n] for n in step.clips]),
                "tokens": step.tokens,
                "divisor": divisor,
            }


if __name__ == "__main__":
    flags = parser(__doc__)
    flags.add_argument("--seconds", type=float, default=240, help="of CPU, for the ungrouped run")
    given = flags.parse_args()
    dataset = load_dataset("msvd", given.data / "msvd")
    race = Race({split: list(dataset.references(split).values()) for split in ("train", "val")})
    curve = []
    for point in race.run(1):
        curve.append(point)
        if point[0] >= given.seconds:
            break
    theirs, target = min(curve, key=lambda point: point[1])
    print(f"one video a caption: validation loss {target:.3f} after {theirs:.0f} CPU s")
    grouped = race.run(RECIPES["paper/boundary"].training.captions_per_video)
    ours, reached = next(p for p in grouped if p[1] <= target or p[0] > 2 * given.seconds)
    print(f"grouped: {reached:.3f} after {ours:.0f} CPU s, {theirs / ours:.1f} times sooner")
