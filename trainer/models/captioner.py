"""An encoder and a decoder, with their feature specification and vocabulary."""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from preprocessing.features.specification import FeatureSpec
from preprocessing.features.streams import streams
from preprocessing.text.vocabulary import PAD, Vocabulary
from trainer.config import Architecture, Decoding
from trainer.decoding import IMPOSSIBLE, Step, agreement, beam_search, sample
from trainer.layers.decoder import Decoder
from trainer.layers.tuning import taken
from trainer.models import KINDS, LanguageModel, build_parts

Inputs = dict[str, Any]
_SUREST = 0.8  # Nothing checks a decoder against the frames, and it can be sure of a wrong guess.
_ARTICLES = ("a", "an", "the")


class Captioner(keras.Layer):
    """Inputs are each stream by name, [batch, time, width], and its `NAME_count` [batch]."""

    def __init__(
        self,
        architecture: Architecture,
        features: FeatureSpec,
        vocabulary: Vocabulary,
        decoding: Decoding,
    ) -> None:
        super().__init__()
        self.architecture, self.features = architecture, features
        self.vocabulary, self.decoding = vocabulary, decoding
        self.encoder, self.decoder = build_parts(architecture, features, len(vocabulary))
        self.rarity = self.add_weight((len(vocabulary),), "ones", trainable=False, name="rarity")
        blank = {}
        for stream in streams(features):
            blank[stream.name] = ops.zeros((1, 2, stream.width))
            blank[f"{stream.name}_count"] = ops.ones((1,), "int32")
        self.finds_boundaries = KINDS[architecture.model].finds_boundaries
        self.built = True
        self(blank, ops.zeros((1, 1), "int32"))

    def call(self, inputs: Inputs, tokens: Any, training: bool = False) -> Any:
        """The logits [batch, length, words] of the word after each of `tokens`."""
        return self.decoder(self.encoder(inputs, training=training), tokens, training=training)

    def search(self, inputs: Inputs, options: Decoding) -> tuple[Any, Any]:
        """Sentences [batch, beam, max_words] and their scores [batch, beam], best first."""
        sentences, scores, _ = self.caption(inputs, options)
        return sentences, scores

    def caption(self, inputs: Inputs, options: Decoding) -> tuple[Any, Any, Any]:
        """What `search` gives, and the confidence [batch] in each video's best sentence.

        A model with no memories to judge by offers the geometric mean of its words' probabilities.
        """
        encoding = self.encoder(inputs)
        sentences, scores = beam_search(
            *self._stepper(encoding, options.beam), options, any_rows=True
        )
        steps = ops.sum(ops.cast(sentences != PAD, "float32"), -1) + 1
        confidence = ops.exp(scores * steps ** (options.length_penalty - 1))
        if KINDS[self.architecture.model].has_memories:
            repeats = self._repeats(sentences)
            scores, confidence = self.encoder.rerank(encoding, sentences, scores, repeats)
        elif options.consensus and options.beam > 1:
            agreed = self._agreement(encoding, sentences, options)
            scores = ops.where(scores > IMPOSSIBLE / 2, agreed, scores)
        scores, order = ops.top_k(scores, options.beam)
        rows = order + options.beam * ops.arange(ops.shape(order)[0], dtype="int32")[:, None]
        sentences = ops.take(ops.reshape(sentences, (-1, options.max_words)), rows, 0)
        confidence = ops.take(ops.reshape(confidence, (-1,)), rows[:, 0], 0)
        return sentences, scores, ops.minimum(confidence, _SUREST)

    def sample(self, inputs: Inputs, uniform: Any, options: Decoding) -> Any:
        """A sentence for each row of `uniform` [batch, samples, max_words], in its shape."""
        return self._sample(self.encoder(inputs), uniform, options)

    def boundary_probability(self, inputs: Inputs) -> Any:
        """[batch, time]: how likely each frame is to begin a segment; 0 without a detector."""
        if not self.finds_boundaries:
            return ops.zeros_like(inputs[streams(self.features)[0].name][..., 0])
        return self.encoder(inputs)["boundary_probability"]

    def measure_rarity(self, clips: Collection[Sequence[str]]) -> None:
        """Stores each word's inverse document frequency among the clips' captions."""
        split = self.vocabulary.split
        counts = Counter(word for clip in clips for word in set(split(" ".join(clip))))
        self.rarity.assign(
            np.array([math.log((len(clips) + 1) / (counts[w] or 1)) for w in self.vocabulary.words])
        )

    def _repeats(self, sentences: Any) -> Any:
        """How many words each says again, as in "there is a man is talking". Articles may recur."""
        counts = [
            n != PAD and word not in _ARTICLES for n, word in enumerate(self.vocabulary.words)
        ]
        uses = ops.sum(ops.cast(sentences[..., None] == sentences[..., None, :], "float32"), -1)
        return ops.sum(ops.take(np.array(counts, np.float32), sentences) * (1 - 1 / uses), -1)

    def _agreement(self, encoding: Inputs, sentences: Any, options: Decoding) -> Any:
        # The same draws for every video, so that a video has one caption whatever its batch.
        draws = stratified(np.random.default_rng(0), options.consensus, options.max_words)
        uniform = ops.tile(draws[None], (ops.shape(sentences)[0], 1, 1))
        return agreement(sentences, self._sample(encoding, uniform, options), self.rarity)

    def _sample(self, encoding: Inputs, uniform: Any, options: Decoding) -> Any:
        samples = ops.shape(uniform)[1]
        flat = ops.reshape(uniform, (-1, options.max_words))
        drawn = sample(*self._stepper(encoding, samples), flat, options, any_rows=True)
        return ops.reshape(drawn, (-1, samples, options.max_words))

    def _stepper(self, encoding: Inputs, copies: int) -> tuple[Step, list[Any]]:
        """A search moves and drops rows, so each carries its video's number and its parent's."""
        decoder: LanguageModel = self.decoder
        contexts, first_states = decoder.start(encoding, 1)
        shared = decoder.shared_context() if isinstance(decoder, Decoder) else {}

        def step(tokens: Any, states: list[Any]) -> tuple[Any, list[Any]]:
            videos, parents, *states = states
            context = {**taken(contexts, videos), **shared}
            outputs, states = decoder.read(context, tokens[:, None], states, parents=parents)
            rows = ops.cumsum(ops.ones_like(videos))
            return decoder.logits(context, outputs[:, 0]), [videos, rows, *states]

        videos = ops.arange(ops.shape(first_states[0])[0] * copies, dtype="int32") // copies
        return step, [videos, videos, *taken(first_states, videos)]


def stratified(rng: np.random.Generator, samples: int, length: int) -> np.ndarray:
    """Uniform numbers [samples, length] that cover (0, 1) evenly at each position."""
    ranks = np.argsort(rng.random((samples, length)), axis=0)
    return ((ranks + 0.5) / samples).astype(np.float32)
