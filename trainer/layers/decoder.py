"""The GRU language model, in the boundary paper's form, GRU-EVE's, or both with attention."""

from typing import Any

import keras
import numpy as np
from keras import ops

from preprocessing.text.vocabulary import PAD, SPECIALS, START
from trainer.layers.configured import Configured
from trainer.layers.gru import Gru
from trainer.layers.sequences import blank
from trainer.layers.tuning import Packing, shapes_may_vary, times_transposed

Context = dict[str, Any]
_WORTH_SHARING = 1 << 17  # Weights from a word to one gate.


class Decoder(Configured):
    """Reads words and a video, and scores the next word.

    Args:
        words: The size of the vocabulary.
        embedding: The size of a word's vector.
        units: The size of each layer's state.
        layers: The number of GRU layers.
        dropout: The rate, on each layer's input and on the output.
        video_as_input: The video enters the first layer at each step (boundary paper, Eqs. 15-17).
        video_as_state: The video is each layer's first state (GRU-EVE, section 3.2).
        attention: The first layer's output attends over the segments, for the later layers.
        tied: The output matrix is the word embedding.
        hinted: The encoding has `words` [batch, words], how likely each is to be said. They join
            the video vector, and raise their own logits.

    Call arguments:
        encoding: An encoder's outputs: `video` [batch, any], and for attention `hidden` and `ends`.
        tokens: Word ids [batch, length].

    Returns:
        The logits [batch, length, words] of the word after each of `tokens`.

    >>> import numpy as np
    >>> decoder = Decoder(words=11, embedding=4, units=8, video_as_input=True)
    >>> tuple(decoder({"video": np.ones((2, 6))}, np.ones((2, 5), "int32")).shape)
    (2, 5, 11)
    """

    def __init__(
        self,
        words: int,
        embedding: int,
        units: int,
        layers: int = 1,
        dropout: float = 0.0,
        video_as_input: bool = False,
        video_as_state: bool = False,
        attention: bool = False,
        tied: bool = False,
        hinted: bool = False,
        **kwargs: Any,
    ) -> None:
        sizes = {"words": words, "embedding": embedding, "units": units, "layers": layers}
        wiring = {"video_as_input": video_as_input, "video_as_state": video_as_state}
        extras = {"dropout": dropout, "attention": attention, "tied": tied, "hinted": hinted}
        super().__init__({**sizes, **wiring, **extras}, **kwargs)
        self.units, self.video_as_state = units, video_as_state
        start = keras.initializers.RandomNormal(stddev=embedding**-0.5) if tied else "glorot_normal"
        self.embedding = self.add_weight((words, embedding), start, name="embedding")  # W_w
        self.video = keras.layers.Dense(3 * units, use_bias=False) if video_as_input else None
        self.grus = [Gru(units) for _ in range(layers)]
        self.attention = keras.layers.Dense(units, use_bias=False) if attention else None
        self.dropout = keras.layers.Dropout(dropout)
        self.narrow = keras.layers.Dense(embedding) if tied else None
        self.output_words = (  # W_p
            None if tied else self.add_weight((words, units), "glorot_normal", name="output_words")
        )
        self.word_bias = self.add_weight((words,), "zeros", name="word_bias")
        self.hints = keras.layers.Dense(units, use_bias=False) if hinted else None
        self.trust = self.add_weight((), "ones", name="trust") if hinted else None

    def take_head_start(self) -> None:
        """Before training: makes common words likely, and word vectors large enough to count.

        From the papers' own start, the quickest way to learn how common each word is runs through
        the video vector, which saturates, and the model then ignores the video for many epochs.
        """
        ranks = np.arange(1, self.word_bias.shape[0] - len(SPECIALS) + 1)  # Commonest first.
        bias = np.concatenate([np.zeros(len(SPECIALS)), -np.log(ranks)])  # Zipf's law.
        bias[[PAD, START]] = -10
        self.word_bias.assign(bias)
        if not self.narrow:  # A tied embedding is scaled up as it is read.
            self.embedding.assign(keras.random.normal(self.embedding.shape, stddev=0.5))

    def start(self, encoding: Context, copies: int) -> tuple[Context, list[Any]]:
        """What stays fixed through a sentence, and the first states, for `copies` of each video."""
        video = encoding["video"]
        context = {}
        if self.hints:
            video = video + self.hints(2 * ops.matmul(encoding["words"], self.embedding))
            hints = self.trust * ops.log1p(100 * encoding["words"])
            context["bias"] = ops.cast(self.word_bias, "float32") + ops.cast(hints, "float32")
        if self.video:
            context["video"] = self.video(video)
        if self.attention:
            context["segments"] = self.attention(encoding["hidden"])
            context["ends"] = encoding["ends"]
        state = video if self.video_as_state else blank(video, self.units)
        context, state = keras.tree.map_structure(
            lambda x: ops.repeat(x, copies, axis=0), (context, state)
        )
        return context, [state] * len(self.grus)

    def is_exact(self, training: bool) -> bool:
        """Whether equal inputs give equal outputs, which dropout prevents."""
        return not (training and self.dropout.rate)

    def read(
        self,
        context: Context,
        tokens: Any,
        states: list[Any],
        training: bool = False,
        parents: Any = None,
        packing: Packing | None = None,
    ) -> tuple[Any, list[Any]]:
        """The output [batch, length, units] after each of `tokens`, and the last states.

        A search, which reads one token, gives `parents` [batch]: equal where the states are.
        The loss gives a `packing` of the steps that it needs, and reads no last states.
        """
        x = ops.take(self.embedding, tokens, axis=0)
        if self.narrow:
            x = x * self.embedding.shape[1] ** 0.5
        is_large = self.embedding.shape[1] * self.units >= _WORTH_SHARING
        shares_words = self.is_exact(training) and (is_large or parents is not None)
        new_states = []
        for n, (gru, state) in enumerate(zip(self.grus, states, strict=True)):
            constant = None if n else context.get("video")
            words = tokens if shares_words and not n else None
            x = self.dropout(x, training=training)
            x = gru(
                x, state, constant, training=training, words=words, parents=parents, packing=packing
            )
            new_states.append(x[:, -1])
            if self.attention and not n:
                x = x + self._attend(x, context["segments"], context["ends"])
        return self.dropout(x, training=training), new_states

    def logits(self, context: Context, outputs: Any, sentences: Any = None) -> Any:
        """[rows, units] to [rows, words] (Eq. 14). `sentences` says whose each row is."""
        bias = context["bias"] if self.hints else ops.cast(self.word_bias, "float32")
        if self.hints and sentences is not None:
            bias = ops.take(bias, sentences, 0)
        if self.narrow:
            outputs = self.narrow(outputs)
        if "word_columns" in context:
            products = ops.matmul(outputs, ops.cast(context["word_columns"], outputs.dtype))
        else:
            products = times_transposed(outputs, ops.cast(self._word_rows(), outputs.dtype))
        return ops.cast(products, "float32") + bias

    def call(self, encoding: Context, tokens: Any, training: bool = False) -> Any:
        context, states = self.start(encoding, 1)
        outputs, _ = self.read(context, tokens, states, training)
        sentences = ops.arange(ops.size(tokens), dtype="int32") // ops.shape(tokens)[1]
        logits = self.logits(context, ops.reshape(outputs, (-1, self.units)), sentences)
        return ops.reshape(logits, (*ops.shape(tokens), self.word_bias.shape[0]))

    def _word_rows(self) -> Any:
        return self.embedding if self.narrow else self.output_words

    def shared_context(self) -> Context:
        """More context for a search, whose many small products gain by one transposition."""
        return {"word_columns": ops.transpose(self._word_rows())} if shapes_may_vary() else {}

    def _attend(self, queries: Any, segments: Any, ends: Any) -> Any:
        scores = ops.einsum("blu,btu->blt", queries, segments) * self.units**-0.5
        return ops.matmul(ops.softmax(ops.where(ends[:, None] > 0.5, scores, -1e9)), segments)
