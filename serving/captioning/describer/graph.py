"""The describer's two signatures: JPEG bytes to text, with the whole search in the graph."""

import functools
from typing import Any

import tensorflow as tf
from keras import ops

from preprocessing.features.contract import Contract
from serving.captioning.describer import search
from serving.captioning.describer.chat import Chat, tidying
from serving.captioning.describer.checkpoint import Checkpoint
from serving.captioning.describer.layers import LanguageModelHead, LlamaLayers, VisionEncoder
from serving.captioning.describer.question import FRAMES, Question
from trainer.export.inputs import (
    Tensors,
    check_sampled,
    checked_count,
    failing_alone,
    step_activations,
)
from trainer.export.signatures import Signature, ranked_outputs


class DescriberGraph:
    """What `prefill.Prefill.beam_search` does, as TensorFlow operations.

    The prompt's tokens are constants, since TensorFlow Serving has no tokenizer for them.
    """

    def __init__(self, checkpoint: Checkpoint, question: Question, contract: Contract) -> None:
        self._sizes, self._question, self._contract = checkpoint.sizes, question, contract
        self._chat = Chat(checkpoint)
        count = question.beam
        self._shapes = search.Answers(
            *map(tf.TensorShape, [(count, None), (count,), (count,), (count, None)])
        )
        self._classes = self._chat.token_classes(question)
        self._vision_encoder = VisionEncoder(checkpoint)
        self._layers = LlamaLayers(checkpoint, range(self._sizes.depth))
        self._head = LanguageModelHead(checkpoint)
        words = checkpoint.tensors("model.text_model")["embed_tokens.weight"]
        self._words = tf.Variable(words, trainable=False)
        # A function of its own, so that the prompt and the answer share one copy of its graph.
        self._forward = tf.function(
            lambda *inputs: self._layers(*inputs),
            [
                tf.TensorSpec((None, self._sizes.width)),
                tf.TensorSpec((None,), tf.int32),
                tf.TensorSpec((None, None), tf.int32),
                tf.TensorSpec((None, self._sizes.depth * self._sizes.kv_width)),
            ],
            autograph=False,
        )

    def signatures(self) -> dict[str, Signature]:
        inputs = {
            "frames": tf.TensorSpec((None, None), tf.string, "frames"),
            "frame_count": tf.TensorSpec((None,), tf.int32, "frame_count"),
        }
        check = functools.partial(check_sampled, self._contract.samplers)
        return {
            "serving_default": (failing_alone(self._captions, check), [inputs]),
            "describe": (self._description, [tf.TensorSpec((None,), tf.int32, "dummy")]),
        }

    def _description(self, dummy: tf.Tensor) -> Tensors:
        return {"description": tf.fill(tf.shape(dummy), self._contract.to_json())}

    def _captions(self, inputs: Tensors) -> Tensors:
        counts = checked_count(inputs["frame_count"], inputs["frames"], "frame_count")
        ranked = (self._question.beam,)
        texts, scores = tf.map_fn(
            lambda video: self._answer(self._prompt(*video)),
            (inputs["frames"], counts),
            fn_output_signature=(tf.TensorSpec(ranked, tf.string), tf.TensorSpec(ranked)),
            parallel_iterations=1,
        )
        return ranked_outputs(texts, scores)

    def _prompt(self, jpegs: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
        """[tokens, width]. Of more frames than the describer reads, some evenly spread ones."""
        used = tf.minimum(count, FRAMES)
        chosen = tf.gather(jpegs, (2 * tf.range(used) + 1) * count // (2 * used))
        embedded = step_activations(self._embed, self._contract.sampling, chosen[None], used[None])

        prompts = [self._chat.prompt(self._question.text, n) for n in range(1, FRAMES + 1)]
        ids = tf.switch_case(used - 1, [functools.partial(tf.constant, one) for one in prompts])
        return tf.tensor_scatter_nd_update(
            tf.gather(self._words, ids),
            tf.where(tf.equal(ids, self._chat.image)),
            tf.reshape(embedded, (-1, self._sizes.width)),
        )

    def _embed(self, pixels: tf.Tensor) -> tf.Tensor:
        each = self._sizes.tokens_per_frame * self._sizes.width
        return tf.reshape(self._vision_encoder(pixels), (-1, each))

    def _answer(self, prompt: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        question, count = self._question, self._question.beam
        places = tf.range(tf.shape(prompt)[0])
        mask = tf.cast(places[:, None] >= places, tf.int32)
        nothing = tf.zeros((0, self._sizes.depth * self._sizes.kv_width))
        states, kv_cache = self._forward(prompt, places, mask, nothing)
        empty = search.start(ops, count, mask[-1:])
        answers = self._extended(empty, tf.tile(states[-1:], (count, 1)))

        def goes_on(answers: search.Answers, _: tf.Tensor) -> tf.Tensor:
            has_room = tf.shape(answers.tokens)[1] < question.most_tokens
            return has_room & ~tf.reduce_all(answers.have_ended)

        def decode(
            answers: search.Answers, kv_cache: tf.Tensor
        ) -> tuple[search.Answers, tf.Tensor]:
            x = tf.gather(self._words, answers.tokens[:, -1])
            positions = tf.fill((count,), tf.size(places) + tf.shape(answers.tokens)[1] - 1)
            states, added = self._forward(x, positions, answers.visible, kv_cache)
            return self._extended(answers, states), tf.concat([kv_cache, added], 0)

        answers, _ = tf.while_loop(
            goes_on,
            decode,
            (answers, kv_cache),
            (self._shapes, kv_cache.shape),
            parallel_iterations=1,
        )
        return self._texts(answers), answers.log_probabilities

    def _extended(self, answers: search.Answers, states: tf.Tensor) -> search.Answers:
        states = tf.ensure_shape(states, (self._question.beam, self._sizes.width))
        logits = self._head(states)[:, : len(self._classes.finals)]
        merged = search.constrain(ops, answers, tf.nn.log_softmax(logits), self._classes)
        top, ids = tf.math.top_k(merged, search.CHOICES)
        longer = search.advance(ops, answers, top, ids, self._classes, self._question.ending_bonus)
        return search.Answers(*map(tf.ensure_shape, longer, self._shapes))

    def _texts(self, answers: search.Answers) -> tf.Tensor:
        """As `Chat.text`."""
        spelled = tf.strings.reduce_join(tf.gather(self._chat.spellings, answers.tokens), -1)
        texts = tf.strings.unicode_transcode(spelled, "UTF-8", "UTF-8")

        def tidied(has_ended: bool) -> Any:
            result = texts
            for pattern, replacement in tidying(self._question, has_ended):
                result = tf.strings.regex_replace(result, pattern, replacement)
            return result

        texts = tf.strings.strip(tf.where(answers.have_ended, tidied(True), tidied(False)))
        return tf.strings.lower(texts, "utf-8") if self._question.is_caption else texts
