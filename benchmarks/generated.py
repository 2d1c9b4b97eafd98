"""A recipe's model with untrained weights, and data of MSVD's shape to feed it."""

import time
from dataclasses import replace

import keras
import numpy as np

from preprocessing.features.contract import padded
from preprocessing.features.specification import FeatureSpec
from preprocessing.features.streams import streams
from preprocessing.text.vocabulary import END, SPECIALS, Vocabulary
from trainer.config import Recipe
from trainer.models.captioner import Captioner
from trainer.recipes import RECIPES

WORDS = {"boundary": 4215, "gru-eve": 9450}
CAPTIONS_PER_CLIP = 41


class Generated:
    """Clips average 57 steps and 41 captions of 7 words, with long tails, as MSVD's do.

    Words follow Zipf's law.
    """

    def __init__(self, name: str, units: int | None = None) -> None:
        recipe = RECIPES[name]
        model = recipe.architecture.model
        sizes = replace(recipe.architecture, units=units or recipe.architecture.units)
        # GRU-EVE encodes each video once for a whole run, so its streams are of no account here.
        features = recipe.features if model == "boundary" else FeatureSpec("regions")
        self.recipe: Recipe = replace(recipe, architecture=sizes, features=features)
        keras.utils.set_random_seed(0)
        words = Vocabulary([*SPECIALS, *map(str, range(WORDS[model]))])
        self.model = Captioner(sizes, features, words, recipe.decoding)
        self._rng = np.random.default_rng(0)

    def frames(self, clips: int) -> np.ndarray:
        most = min(360, self.recipe.features.max_frames)
        return np.clip(self._rng.lognormal(3.85, 0.6, clips), 8, most).astype(int)

    def captions(self) -> np.ndarray:
        count = round(np.clip(self._rng.normal(CAPTIONS_PER_CLIP, 10), 18, 66))
        lengths = np.clip(self._rng.lognormal(1.95, 0.36, count), 2, 30).astype(int)
        zipf = 1 / np.arange(1, len(self.model.vocabulary) - len(SPECIALS) + 1)
        tokens = len(SPECIALS) + self._rng.choice(len(zipf), (count, 31), p=zipf / zipf.sum())
        place = np.arange(31) - lengths[:, None]
        return np.select([place < 0, place == 0], [tokens, END]).astype(np.int32)

    def videos(self, frames: np.ndarray) -> dict[str, np.ndarray]:
        if self.recipe.architecture.model == "gru-eve":
            shape = (len(frames), self.recipe.architecture.units)
            return {"video": np.tanh(self._rng.standard_normal(shape, np.float32))}
        own = streams(self.recipe.features)
        return padded(
            [{s.name: self._rng.random((n, s.width), np.float32) for s in own} for n in frames]
        )


def matmul_rate() -> float:
    """FLOP a second on large square matrices: the most that this machine does."""
    square, seconds = keras.ops.ones((3072, 3072)), []
    for _ in range(4):
        began = time.perf_counter()
        float(keras.ops.matmul(square, square)[0, 0])
        seconds.append(time.perf_counter() - began)
    return 2 * 3072**3 / min(seconds)
