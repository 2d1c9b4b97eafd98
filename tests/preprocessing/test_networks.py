"""The detectors, C3D and InceptionResNetV2, each against a computation made another way."""

import importlib.util

import keras
import numpy as np
import pytest
import tensorflow as tf

from pipeline.errors import CutlineError
from preprocessing.backbones.boxes import summarise
from preprocessing.backbones.detr import THRESHOLD, Detr
from preprocessing.backbones.weights import DETR
from preprocessing.video.sampling import Sampling, pixels
from tests.conftest import unavailable
from tests.processes import python

# The checkpoint's backbone is timm's; transformers' own ResNet is the same under other names.
DETR_REFERENCE = r"""
import re, sys, numpy, torch, transformers as t
from safetensors.torch import load_file
NAMES = [
    ("conv_encoder.", ""), ("out_proj", "o_proj"), (r"\.fc", ".mlp.fc"),
    ("model.conv1", "model.embedder.embedder.convolution"),
    ("model.bn1", "model.embedder.embedder.normalization"),
    ("downsample.0", "shortcut.convolution"), ("downsample.1", "shortcut.normalization"),
    *((f"layer{n + 1}", f"encoder.stages.{n}.layers") for n in range(4)),
    *((f"conv{n + 1}", f"layer.{n}.convolution") for n in range(3)),
    *((f"bn{n + 1}", f"layer.{n}.normalization") for n in range(3)),
]
state = {k: v for k, v in load_file(sys.argv[1]).items() if "num_batches" not in k}
for old, new in NAMES:
    state = {re.sub(old, new, k): v for k, v in state.items()}
config = t.DetrConfig(backbone_config=t.ResNetConfig(out_features=["stage4"]), num_labels=91)
with torch.device("meta"):
    model = t.DetrForObjectDetection(config).eval()
model.load_state_dict(state, assign=True)
inputs = t.DetrImageProcessorPil(do_resize=False)(numpy.load("frame.npy"), return_tensors="pt")
with torch.no_grad():
    out = model(**inputs)
numpy.savez("out.npz", logits=out.logits.numpy(), boxes=out.pred_boxes.numpy())
"""


def needs(module):
    if not importlib.util.find_spec(module):
        unavailable("needs the `reference` extra")


def test_boxes_are_summarised_label_by_label():
    probabilities = np.float32([[0.9, 0.6, 0.4, 0.7], [0.1, 0.2, 0.3, 0.4]])
    centres = np.float32([[[0.2, 0.1], [0.4, 0.7], [1, 1], [0.5, 0.25]]] * 2)
    found = summarise(probabilities, np.int32([[2, 2, 2, 0]] * 2), centres, 3, 0.5)
    expected = [[0.7, 1, 0.5, 0.25, 0, 0, 0, 0, 0.9, 2, 0.3, 0.4], [0] * 12]
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_detr_matches_its_reference(real_clips, tmp_path):
    needs("transformers")
    frames = pixels(Sampling(512, 1, None).jpegs(real_clips[0])).astype(np.float32)
    np.save(tmp_path / "frame.npy", frames[0].astype(np.uint8))
    python(DETR_REFERENCE, DETR.file("model.safetensors"), cwd=tmp_path)
    expected, detr = np.load(tmp_path / "out.npz"), Detr()
    logits, boxes = detr.detect(keras.ops.convert_to_tensor(frames))
    np.testing.assert_allclose(logits, expected["logits"], atol=2e-3)
    np.testing.assert_allclose(boxes, expected["boxes"], atol=2e-4)

    any_batch = tf.function(detr, input_signature=[tf.TensorSpec([None, 512, 512, 3])])
    rows = dict(zip(DETR.labels(), any_batch(frames).numpy().reshape(-1, 4), strict=True))
    probabilities = tf.nn.softmax(expected["logits"][0]).numpy()
    assert any(row.any() for row in rows.values())
    for index, label in DETR.classes().items():
        kept = probabilities[:, index] > THRESHOLD
        row = [0, 0, 0, 0]
        if kept.any():
            row = [probabilities[:, index].max(), kept.sum(), *boxes.numpy()[0, kept, :2].mean(0)]
        np.testing.assert_allclose(rows[label], row, atol=1e-3)


def test_detrs_labels_are_in_numeric_order_without_placeholders(monkeypatch, tmp_path):
    monkeypatch.setenv(DETR.variable, str(tmp_path))
    config = tmp_path / "config.json"
    config.write_text('{"id2label": {"0": "N/A", "10": "bus", "2": "cat"}}')
    assert DETR.labels() == ("cat", "bus")
    config.write_text("<html>")
    with pytest.raises(CutlineError, match=r"config\.json: has no table of labels"):
        DETR.labels()
