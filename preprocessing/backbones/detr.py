"""DETR (Carion et al. 2020) on ResNet-50: which of COCO's objects a frame holds, and where."""

import re
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
from keras import ops

from preprocessing.backbones.boxes import summarise, without_duplicates
from preprocessing.backbones.frozen import Linear, Norm
from preprocessing.backbones.hub import Tensors
from preprocessing.backbones.resnet import ResNet50
from preprocessing.backbones.weights import DETR

WIDTH, HEADS, DEPTH, QUERIES = 256, 8, 6, 100
# Frames arrive squashed to a square. DETR learned from photographs, mostly of about this shape.
SHAPE = (480, 640)
# Most of COCO's boxes are people, so DETR calls what it is unsure of a person, and confidently.
THRESHOLD = 0.7
PERSON_THRESHOLD = 0.95
_EPSILON = 1e-5
_CELL = 32  # Pixels.


@dataclass(frozen=True)
class _TimmNames:
    """Answers to the names in Microsoft's ResNet-50 from a checkpoint that has timm's."""

    tensors: Tensors

    def get_tensor(self, name: str) -> Any:
        *_, kind, leaf = name.split(".")
        convolution = kind == "convolution"
        part = "conv" if convolution else "bn"
        place = re.search(r"stages\.(\d)\.layers\.(\d)\.(?:layer\.(\d)|shortcut)", name)
        if not place:
            return self.tensors[f"{part}1.{leaf}"]
        stage, block, step = place.groups()
        part = f"{part}{int(step) + 1}" if step else f"downsample.{0 if convolution else 1}"
        return self.tensors[f"layer{int(stage) + 1}.{block}.{part}.{leaf}"]


def _positions(rows: int, columns: int) -> np.ndarray:
    """Each cell's row, then its column, as interleaved sines and cosines: [cells, 256]."""

    def waves(side: int) -> np.ndarray:
        turns = np.arange(1, side + 1) / side * 2 * np.pi
        angles = turns[:, None] / 10_000 ** np.linspace(0, 1, WIDTH // 4, endpoint=False)
        return np.stack([np.sin(angles), np.cos(angles)], -1, dtype=np.float32).reshape(side, -1)

    return np.hstack([waves(rows).repeat(columns, 0), np.tile(waves(columns), (rows, 1))])


class Attention(keras.Layer):
    """norm(x + attention). Positions go into the queries and the keys, but not the values."""

    def __init__(self, tensors: Tensors, name: str) -> None:
        super().__init__()
        self.query, self.key, self.value, self.out = (
            Linear.of(tensors, f"{name}.{part}_proj") for part in ("q", "k", "v", "out")
        )
        self.norm = Norm(tensors, f"{name}_layer_norm", _EPSILON)
        self.built = True

    def call(self, x: Any, positions: Any, source: Any, source_positions: Any) -> Any:
        def heads(y: Any) -> Any:
            return ops.swapaxes(ops.reshape(y, (-1, y.shape[1], HEADS, WIDTH // HEADS)), 1, 2)

        query = heads(self.query(x + positions)) * (WIDTH // HEADS) ** -0.5
        key = heads(self.key(source + source_positions))
        weights = ops.softmax(ops.einsum("bhqd,bhkd->bhqk", query, key))
        mixed = ops.swapaxes(ops.matmul(weights, heads(self.value(source))), 1, 2)
        return self.norm(x + self.out(ops.reshape(mixed, (-1, x.shape[1], WIDTH))))


class Block(keras.Layer):
    """One post-norm transformer block. A decoder's also attends to the encoded frame."""

    def __init__(self, tensors: Tensors, decodes: bool) -> None:
        super().__init__()
        self.within = Attention(tensors, "self_attn")
        self.across = Attention(tensors, "encoder_attn") if decodes else None
        self.up, self.down = (Linear.of(tensors, f"fc{n}") for n in (1, 2))
        self.norm = Norm(tensors, "final_layer_norm", _EPSILON)
        self.built = True

    def call(self, x: Any, positions: Any, frame: Any = None, frame_positions: Any = None) -> Any:
        x = self.within(x, positions, x, positions)
        if self.across:
            x = self.across(x, positions, frame, frame_positions)
        return self.norm(x + self.down(ops.relu(self.up(x))))


class Detr(keras.Layer):
    """RGB in 0..255, [frames, 512, 512, 3], to `boxes.summarise`'s [frames, labels * 4]."""

    picture_shape = SHAPE

    def __init__(self) -> None:
        super().__init__()
        tensors, boxes = DETR.tensors("model"), DETR.tensors("bbox_predictor")
        self.named = np.array(list(DETR.classes()), np.int32)
        self.person = DETR.labels().index("person")
        renamed = _TimmNames(tensors.within("backbone.conv_encoder.model"))
        self.resnet = ResNet50(Tensors(renamed, "resnet"))
        self.project = Linear.of(tensors, "input_projection")
        rows, columns = (side // _CELL for side in self.picture_shape)
        self.cells = keras.Variable(_positions(rows, columns), trainable=False)
        self.queries = keras.Variable(tensors["query_position_embeddings.weight"], trainable=False)
        self.encoder, self.decoder = (
            [Block(tensors.within(f"{half}.layers.{n}"), half == "decoder") for n in range(DEPTH)]
            for half in ("encoder", "decoder")
        )
        self.norm = Norm(tensors, "decoder.layernorm", _EPSILON)
        classifier = DETR.tensors("class_labels_classifier")
        self.classify = Linear(classifier["weight"], classifier["bias"])
        self.locate = [Linear.of(boxes, f"layers.{n}") for n in range(3)]
        self.built = True

    def detect(self, frames: Any) -> tuple[Any, Any]:
        """Frames of `picture_shape` to logits [frames, 100, 92], the last for no object, and boxes.

        A box is its centre, then its size.
        """
        cells, queries = ops.convert_to_tensor(self.cells), ops.convert_to_tensor(self.queries)
        grid = self.project(self.resnet.last_stage(frames))
        frame = ops.reshape(grid, (-1, *self.cells.shape))
        for block in self.encoder:
            frame = block(frame, cells)
        x = ops.zeros((ops.shape(frames)[0], QUERIES, WIDTH))
        for block in self.decoder:
            x = block(x, queries, frame, cells)
        x = self.norm(x)
        first, second, last = self.locate
        return self.classify(x), ops.sigmoid(last(ops.relu(second(ops.relu(first(x))))))

    def call(self, frames: Any) -> Any:
        logits, boxes = self.detect(ops.image.resize(frames, self.picture_shape, "bicubic"))
        named = ops.take(ops.softmax(logits), self.named, axis=-1)
        best, labels = ops.max(named, -1), ops.argmax(named, -1)
        best = ops.where((labels == self.person) & (best <= PERSON_THRESHOLD), 0.0, best)
        best = without_duplicates(best, labels, boxes)
        return summarise(best, labels, boxes[..., :2], len(self.named), THRESHOLD)


class SmallDetr(Detr):
    """The same weights on under a third of the pixels."""

    picture_shape = (256, 352)
