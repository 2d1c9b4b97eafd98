"""A model's captions for a split, and the figures by which an epoch is judged."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from preprocessing.runtime.graphs import compiled
from preprocessing.text.vocabulary import normalise
from trainer.config import Decoding
from trainer.metrics.cider import Cider
from trainer.models.captioner import Captioner
from trainer.training.batches import Data
from trainer.training.objective import Objective


class Predictor:
    def __init__(self, model: Captioner, options: Decoding) -> None:
        self._vocabulary = model.vocabulary
        self._search = compiled(lambda inputs: model.search(inputs, options)[0][:, 0], model)

    def __call__(self, data: Data) -> list[tuple[int, str]]:
        """Each video's place in `data.references`, and its best caption."""
        return sorted(
            (int(clip), self._vocabulary.decode(ids))
            for batch in data.videos()
            for clip, ids in zip(batch["clip"], self._search(batch), strict=True)
        )


class Validation:
    """Greedy captions and the loss on validation data.

    CIDEr's document frequencies also count `background`, since a few clips alone give none.
    """

    def __init__(self, objective: Objective, data: Data, background: Sequence[Sequence[str]]):
        self._loss = compiled(lambda batch: objective(batch)["loss"], objective)
        self._data = data
        self._predict = Predictor(objective.model, replace(objective.model.decoding, beam=1))
        clips = [*data.references, *background]
        self._cider = Cider([[normalise(caption).split() for caption in clip] for clip in clips])

    def __call__(self) -> dict[str, Any]:
        said = self._predict(self._data)
        losses, words = [], []
        for batch in self._data.epoch([0]):
            batch.pop("divisor", None)
            losses.append(float(self._loss(batch)))
            words.append((batch["tokens"] > 0).sum())
        return {
            "val_loss": float(np.average(losses, weights=words)),
            "val_CIDEr": float(
                np.mean([self._cider.score(c, normalise(text).split()) for c, text in said])
            ),
            "samples": [
                {"caption": text, "reference": self._data.references[clip][0]}
                for clip, text in said[:3]
            ],
        }
