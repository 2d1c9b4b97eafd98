"""The describer's layers. TensorFlow, JAX and LiteRT all run this one definition."""

from typing import Any

import keras
import numpy as np
from keras import ops

from preprocessing.backbones.frozen import Linear, Projection, RmsNorm
from preprocessing.backbones.hub import Tensors
from preprocessing.backbones.siglip import Transformer
from preprocessing.runtime import lite
from preprocessing.video.sampling import midpoints, spread
from serving.captioning.describer.checkpoint import Checkpoint, Sizes

_MASKED = -1e9  # Added to the attention's logit for a token that may not be seen.


class VisionEncoder(keras.Layer):
    """RGB in 0..255, [frames, pixels, pixels, 3], to what the Llama reads: [frames * 64, width].

    Args:
        pixels: For fewer than the checkpoint's 512, each patch takes the nearest learned position,
            and the tower's output is interpolated to the full grid.
    """

    def __init__(self, checkpoint: Checkpoint, pixels: int | None = None) -> None:
        super().__init__()
        self.sizes, tensors = checkpoint.sizes, checkpoint.tensors("model.vision_model")
        self.full_side = self.sizes.pixels // self.sizes.patch
        self.side = (pixels or self.sizes.pixels) // self.sizes.patch
        self.patches = Linear.of(tensors, "embeddings.patch_embedding")
        setattr(self.patches.given["weight"], lite.PRECISE, True)
        nearest = np.array(spread(self.full_side, self.side))
        places = (nearest[:, None] * self.full_side + nearest).ravel()
        self.transformer = Transformer(tensors, "post_layernorm", self.sizes.tower_depth, places)
        self.connector = Projection(
            checkpoint.tensors("model.connector"), "modality_projection.proj"
        )
        self.built = True

    def call(self, frames: Any) -> Any:
        patch, shuffle, side = self.sizes.patch, self.sizes.shuffle, self.side
        x = ops.reshape(frames / 127.5 - 1, (-1, patch, side, patch, 3))
        x = self.patches(ops.reshape(ops.transpose(x, (0, 2, 4, 1, 3)), (-1, 3 * patch**2)))
        width = x.shape[-1]
        x = self.transformer(ops.reshape(x, (-1, side**2, width)))
        if side < self.full_side:
            x = self._stretched(self._stretched(ops.reshape(x, (-1, side, side, width)), 1), 2)
        # The pixel shuffle: each square of 4 by 4 patches becomes one token.
        x = ops.reshape(x, (-1, shuffle, self.full_side // shuffle, shuffle * width))
        return self.connector(ops.reshape(ops.transpose(x, (0, 2, 1, 3)), (-1, shuffle**2 * width)))

    def _stretched(self, x: Any, axis: int) -> Any:
        """Interpolates one axis of [frames, rows, columns, width] linearly, to the full side."""
        places = np.clip(midpoints(self.full_side, self.side) - 0.5, 0, self.side - 1)
        before, after = (ops.take(x, f(places).astype("int32"), axis) for f in (np.floor, np.ceil))
        shares = (places % 1).astype("float32").reshape(-1, *[1] * (3 - axis))
        return before + (after - before) * shares


class LlamaLayers(keras.Layer):
    """Some consecutive layers of the language model, which read new tokens after earlier ones.

    There is no batch: the mask says who sees whom, so several answers can follow one prompt.

    Call arguments:
        x: The new tokens, [new, width].
        positions: Each one's place in its text, int32 [new].
        attention_mask: 1 where a new token may attend to another, int32 [new, earlier + new].
        kv_cache: The earlier tokens' keys and values, [earlier, layers * kv_width].

    Returns:
        (the new tokens' hidden states, the rows to append to `kv_cache`)
    """

    def __init__(self, checkpoint: Checkpoint, layers: range) -> None:
        super().__init__()
        self.sizes, tensors = checkpoint.sizes, checkpoint.tensors("model.text_model")
        self.blocks = [_Block(tensors.within(f"layers.{n}"), self.sizes) for n in layers]
        self.built = True

    def call(self, x: Any, positions: Any, attention_mask: Any, kv_cache: Any) -> tuple[Any, Any]:
        half = self.sizes.head_width // 2
        exponents = np.tile(-np.arange(half) / half, 2)
        inverse_frequencies = (self.sizes.rope_base**exponents).astype("float32")
        angles = ops.reshape(ops.cast(positions, "float32"), (-1, 1, 1)) * inverse_frequencies
        rope = ops.cos(angles), ops.sin(angles) * np.repeat([-1, 1], half).astype("float32")
        bias = (1 - ops.cast(attention_mask, "float32")) * _MASKED
        added = []
        caches = ops.split(kv_cache, len(self.blocks), 1)
        for block, earlier in zip(self.blocks, caches, strict=True):
            x, new_memory = block(x, rope, bias, earlier)
            added.append(new_memory)
        return x, ops.concatenate(added, 1)


class LanguageModelHead(keras.Layer):
    """The last layer's states [rows, width] to logits [rows, vocabulary]."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__()
        tensors = checkpoint.tensors("model.text_model")
        self.norm = RmsNorm(tensors, "norm", checkpoint.sizes.epsilon)
        self.logits = Projection(checkpoint.tensors("lm_head"))
        self.built = True

    def call(self, x: Any) -> Any:
        return self.logits(self.norm(x))


class _Block(keras.Layer):
    """Llama's: grouped-query attention with rotary embeddings (RoPE), then a SwiGLU."""

    def __init__(self, tensors: Tensors, sizes: Sizes) -> None:
        super().__init__()
        self.sizes = sizes
        self.attention_norm = RmsNorm(tensors, "input_layernorm", sizes.epsilon)
        self.query_key_value = Projection(tensors, *(f"self_attn.{name}_proj" for name in "qkv"))
        self.out = Projection(tensors, "self_attn.o_proj")
        self.feed_forward_norm = RmsNorm(tensors, "post_attention_layernorm", sizes.epsilon)
        self.gate, self.up, self.down = (
            Projection(tensors, f"mlp.{name}_proj") for name in ("gate", "up", "down")
        )
        self.built = True

    def call(self, x: Any, rope: tuple[Any, Any], bias: Any, earlier: Any) -> tuple[Any, Any]:
        width, values = self.sizes.width, self.sizes.kv_width // 2
        h = self.query_key_value(self.attention_norm(x))
        query_and_key = self._with_rope(h[:, :-values], rope)
        new_memory = ops.concatenate([query_and_key[:, width:], h[:, -values:]], 1)
        memory = ops.concatenate([earlier, new_memory])
        x = x + self.out(self._attend(query_and_key[:, :width], memory, bias))
        h = self.feed_forward_norm(x)
        return x + self.down(ops.silu(self.gate(h)) * self.up(h)), new_memory

    def _with_rope(self, x: Any, rope: tuple[Any, Any]) -> Any:
        width, head_width, (cos, signed_sin) = x.shape[-1], self.sizes.head_width, rope
        x = ops.reshape(x, (-1, width // head_width, head_width))
        first, second = ops.split(x, 2, -1)
        return ops.reshape(x * cos + ops.concatenate([second, first], -1) * signed_sin, (-1, width))

    def _attend(self, query: Any, kv: Any, bias: Any) -> Any:
        width, shared, head_width = query.shape[-1], self.sizes.shared_heads, self.sizes.head_width
        group = width // (shared * head_width)

        # The heads of a group share their keys, so their queries go through one product.
        query = ops.transpose(ops.reshape(query, (-1, shared, group, head_width)), (1, 2, 0, 3))
        query = ops.reshape(query, (shared, -1, head_width)) * head_width**-0.5
        kv = ops.transpose(ops.reshape(kv, (-1, 2 * shared, head_width)), (1, 0, 2))
        key, value = ops.split(kv, 2)
        logits = ops.matmul(query, ops.transpose(key, (0, 2, 1))) + ops.concatenate([bias] * group)
        mixed = ops.reshape(ops.matmul(ops.softmax(logits), value), (shared, group, -1, head_width))
        return ops.reshape(ops.transpose(mixed, (2, 0, 1, 3)), (-1, width))
