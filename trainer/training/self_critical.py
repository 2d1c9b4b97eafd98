"""Self-critical training (Rennie et al. 2017): favour the samples that score best on CIDEr-D."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from preprocessing.runtime.graphs import compiled
from preprocessing.text.vocabulary import END, SPECIALS, normalise
from trainer.metrics.cider import Cider
from trainer.models.captioner import Captioner
from trainer.training.batches import Batch, Data, trimmed

_SAMPLES = 5
_OF_CAPTIONS = ("tokens", "divisor")


class SelfCritic:
    """Replaces a batch's captions by the model's own, each weighed against its siblings."""

    def __init__(self, model: Captioner, data: Data) -> None:
        self._model, self._data = model, data
        self._cider = Cider([[with_end(caption) for caption in c] for c in data.references])
        options = replace(model.decoding, temperature=1.0)
        self._sample = compiled(lambda inputs, uniform: model.sample(inputs, uniform, options))

    def epoch(self, seed: Sequence[int]) -> Iterator[Batch]:
        rng = np.random.default_rng(seed)
        vocabulary, max_words = self._model.vocabulary, self._model.decoding.max_words
        for batch in self._data.epoch(seed):
            inputs = {name: value for name, value in batch.items() if name not in _OF_CAPTIONS}
            uniform = rng.uniform(1e-6, 1 - 1e-6, (len(batch["clip"]), _SAMPLES, max_words))
            drawn = self._sample(inputs, uniform.astype(np.float32))
            said = [[vocabulary.decode(ids) for ids in samples] for samples in drawn]
            rewards = np.array(
                [
                    [self.reward(clip, sentence) for sentence in samples]
                    for clip, samples in zip(batch["clip"], said, strict=True)
                ],
                np.float32,
            )
            # Each sample's baseline is the mean reward of the others.
            advantages = (rewards - rewards.mean(1, keepdims=True)) * _SAMPLES / (_SAMPLES - 1)
            tokens = np.stack([vocabulary.encode(samples, max_words) for samples in said])
            yield {**inputs, "tokens": trimmed(tokens), "advantages": advantages}

    def reward(self, clip: int, sentence: str) -> float:
        return self._cider.score(clip, with_end(sentence)) / 100


def with_end(caption: str) -> list[str]:
    """The end counts as a word. Otherwise stopping at "with a" earns n-grams and costs nothing."""
    return [*normalise(caption).split(), SPECIALS[END]]
