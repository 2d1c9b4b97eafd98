"""The detectors, C3D and InceptionResNetV2, each against a computation made another way."""

import importlib.util
import pickle
from fractions import Fraction

import keras
import numpy as np
import pytest
import tensorflow as tf

from pipeline.errors import CutlineError
from preprocessing.backbones.boxes import summarise, without_duplicates
from preprocessing.backbones.c3d import LAYERS, C3d
from preprocessing.backbones.detr import PERSON_THRESHOLD, SHAPE, THRESHOLD, Detr
from preprocessing.backbones.inception import InceptionResNetV2
from preprocessing.backbones.weights import C3D, DETR, INCEPTION_RESNET_V2, YOLO
from preprocessing.backbones.yolo import Yolo
from preprocessing.features.codes import object_code
from preprocessing.features.extraction import FeatureSpec, streams_of
from preprocessing.video import open_video
from preprocessing.video.sampling import Sampling
from tests.conftest import unavailable
from tests.processes import python
from tests.weight_files import write_c3d, write_inception, write_legacy_h5, write_yolo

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

# Caffe's network: channels first, BGR, and pools that round their size up.
C3D_REFERENCE = """
import numpy, torch
from torch.nn import functional as f
state = {name: torch.tensor(array) for name, array in numpy.load("state.npz").items()}
torch.save(state, "c3d.pickle", _use_new_zipfile_serialization=False)
x = numpy.load("clips.npy")[..., [2, 1, 0]] - numpy.load("c3d_mean.npy")
x = torch.tensor(x[:, :, 8:120, 29:141]).permute(0, 4, 1, 2, 3)
for name in "1 2 3a 3b 4a 4b 5a 5b".split():
    x = f.conv3d(x, state[f"conv{name}.weight"], state[f"conv{name}.bias"], padding=1).relu()
    if not name.endswith("a"):
        x = f.max_pool3d(x, (1, 2, 2) if name == "1" else 2, ceil_mode=True)
fc6 = f.linear(x.flatten(1), state["fc6.weight"], state["fc6.bias"]).relu()
fc7 = f.linear(fc6, state["fc7.weight"], state["fc7.bias"]).relu()
fc8 = f.linear(fc7, state["fc8.weight"], state["fc8.bias"])
numpy.savez("out.npz", fc6=fc6.numpy(), fc7=fc7.numpy(), probabilities=fc8.softmax(1).numpy())
"""

# Centre, size, and the probabilities of a person, a dog and a ball.
CANDIDATES = np.float32(
    [
        [160, 320, 100, 200, 0.9, 0.3, 0],
        [164, 320, 100, 200, 0.8, 0, 0],  # The same person again.
        [480, 160, 100, 200, 0.5, 0, 0],
        [160, 320, 100, 200, 0, 0.6, 0],  # A dog in the person's arms.
        [320, 320, 20, 20, 0, 0, 0.2],
    ]
)
FINISHED = [[110, 220, 210, 420, 0.9, 0], [430, 60, 530, 260, 0.5, 0], [110, 220, 210, 420, 0.6, 1]]
SUMMARY = [0.9, 2, 0.5, 0.375, 0.6, 1, 0.25, 0.5, 0, 0, 0, 0]
RED_THEN_BLUE = np.float32([[255, 0, 0], [0, 0, 255]])[:, None, None] * np.ones((640, 640, 1), "f")


@pytest.fixture
def folder(monkeypatch, tmp_path):
    for weights in (C3D, INCEPTION_RESNET_V2, YOLO):
        monkeypatch.setenv(weights.variable, str(tmp_path))
    return tmp_path


def exported(layer, batch, target):
    """The layer's output after a trip through a SavedModel that takes any number of inputs."""
    archive = keras.export.ExportArchive()
    archive.add_endpoint("run", lambda x: layer(x), [tf.TensorSpec([None, *batch.shape[1:]])])
    archive.write_out(str(target), verbose=False)
    loaded = tf.saved_model.load(str(target))  # Its variables live only as long as it does.
    return loaded.run(batch)


def needs(module):
    if not importlib.util.find_spec(module):
        unavailable("needs the `reference` extra")


def test_boxes_are_summarised_label_by_label():
    probabilities = np.float32([[0.9, 0.6, 0.4, 0.7], [0.1, 0.2, 0.3, 0.4]])
    centres = np.float32([[[0.2, 0.1], [0.4, 0.7], [1, 1], [0.5, 0.25]]] * 2)
    found = summarise(probabilities, np.int32([[2, 2, 2, 0]] * 2), centres, 3, 0.5)
    expected = [[0.7, 1, 0.5, 0.25, 0, 0, 0, 0, 0.9, 2, 0.3, 0.4], [0] * 12]
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_one_thing_found_twice_counts_once():
    twice, apart = [[0.6, 0.4, 0.6, 0.8], [0.6, 0.5, 0.6, 1]], [0.1, 0.5, 0.2, 0.4]
    boxes, labels = np.float32([[*twice, apart, twice[0]]]), np.int32([[0, 0, 0, 1]])
    kept = without_duplicates(np.float32([[0.9, 1, 0.5, 0.25]]), labels, boxes)
    assert list(kept[0]) == [0, 1, 0.5, 0.25]


@pytest.mark.slow
def test_detr_matches_its_reference(real_clips, tmp_path):
    needs("transformers")
    video = open_video(real_clips[0])
    (picture,) = video.pictures([video.duration / 2])
    frames = np.asarray(picture.resize(SHAPE[::-1]), np.float32)[None]
    np.save(tmp_path / "frame.npy", frames[0].astype(np.uint8))
    python(DETR_REFERENCE, DETR.file("model.safetensors"), cwd=tmp_path)
    expected, detr = np.load(tmp_path / "out.npz"), Detr()
    logits, boxes = detr.detect(keras.ops.convert_to_tensor(frames))
    np.testing.assert_allclose(logits, expected["logits"], atol=2e-3)
    np.testing.assert_allclose(boxes, expected["boxes"], atol=2e-4)

    any_batch = tf.function(detr, input_signature=[tf.TensorSpec([None, *SHAPE, 3])])
    rows = dict(zip(DETR.labels(), any_batch(frames).numpy().reshape(-1, 4), strict=True))
    probabilities, theirs = tf.nn.softmax(expected["logits"]).numpy(), expected["boxes"]
    assert any(row.any() for row in rows.values())
    for index, label in DETR.classes().items():
        own = probabilities[..., index]
        own = np.asarray(without_duplicates(own, np.zeros(own.shape, np.int32), theirs))[0]
        kept = own > (PERSON_THRESHOLD if label == "person" else THRESHOLD)
        row = [own.max(), kept.sum(), *theirs[0, kept, :2].mean(0)] if kept.any() else [0] * 4
        np.testing.assert_allclose(rows[label], row, atol=1e-3)


def gamma(jpegs, label):
    """The label's probability, its count over ten, and its four velocities."""
    labels = tuple(name if name == label else "" for name in DETR.labels())
    spec = FeatureSpec(appearance=False, objects="detr", object_labels=labels)
    seen = streams_of(spec, {"object_frames": jpegs})["objects"]
    return np.ravel(object_code(seen[None], np.array([len(seen)], np.int32), labels))


@pytest.mark.slow
def test_two_dogs_count_two(shared):
    (clip,) = (shared / "msvd" / "YouTubeClips").glob("MTjrZthHwJQ_2_11.*")
    probability, count, *_ = gamma(Sampling(512, 5).jpegs(clip), "dog")
    assert probability > 0.9 and count == pytest.approx(0.2)


@pytest.mark.slow
def test_a_boy_who_moves_left_has_a_negative_x_velocity(shared):
    (clip,) = (shared / "msvd" / "YouTubeClips").glob("Kqb-mmkEWqU_1_5.*")
    _, count, x, *_ = gamma(Sampling(512, 5).jpegs(clip)[:2], "person")
    assert count == pytest.approx(0.1) and x < -0.2


def test_detrs_labels_are_in_numeric_order_without_placeholders(monkeypatch, tmp_path):
    monkeypatch.setenv(DETR.variable, str(tmp_path))
    config = tmp_path / "config.json"
    config.write_text('{"id2label": {"0": "N/A", "10": "bus", "2": "cat"}}')
    assert DETR.labels() == ("cat", "bus")
    config.write_text("<html>")
    with pytest.raises(CutlineError, match=r"config\.json: has no table of labels"):
        DETR.labels()


@pytest.mark.slow
def test_c3d_matches_its_reference_from_either_file(folder):
    needs("torch")
    np.savez(folder / "state.npz", **write_c3d(folder, width=32))
    clips = np.random.default_rng(1).integers(0, 256, (2, 16, 128, 171, 3)).astype(np.float32)
    np.save(folder / "clips.npy", clips)
    python(C3D_REFERENCE, cwd=folder)
    windows, expected = clips[:, :, 8:120, 29:141], dict(np.load(folder / "out.npz"))
    assert np.abs(expected["fc7"][0] - expected["fc7"][1]).max() > 0.01
    from_keras = exported(C3d(), windows, folder / "export")

    (folder / "sports1M_weights_tf.h5").unlink()
    (folder / "sports1M_classes.txt").rename(folder / "labels.txt")
    np.save(folder / "c3d_mean.npy", np.moveaxis(np.load(folder / "c3d_mean.npy"), 3, 0)[None])
    for found in (from_keras, C3d()(windows)):
        assert found.keys() == expected.keys()
        for name in expected:
            np.testing.assert_allclose(found[name], expected[name], atol=1e-4)

    (folder / "c3d.pickle").write_bytes(pickle.dumps(Fraction(1, 2), protocol=2))
    with pytest.raises(CutlineError, match=r"c3d\.pickle: cannot be read .*UnpicklingError"):
        C3d()


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("sports1M_weights_tf.h5", "cannot be read as C3D's weights"),
        ("c3d_mean.npy", "not a whole NumPy array"),
        ("sports1M_classes.txt", "lists 1 labels, but sports1M_weights_tf.h5 has 5"),
    ],
)
def test_each_of_c3ds_files_is_digested_and_checked(name, cause, folder):
    write_c3d(folder)
    before = C3D.digest()
    assert C3D.labels()[4] == "sport 4" and C3D.status().startswith(str(folder))
    (folder / name).write_text("<html>")
    assert C3D.digest() != before
    with pytest.raises(CutlineError, match=f"{name}: {cause}"):
        C3d()


def test_c3d_refuses_theanos_order_of_axes(folder):
    state = write_c3d(folder)
    layers = {n: {"W": state[f"{n}.weight"], "b": state[f"{n}.bias"]} for n in LAYERS}
    write_legacy_h5(folder / "sports1M_weights_tf.h5", layers)
    with pytest.raises(CutlineError, match=r"conv1 has shape \(2, 3, 3, 3, 3\)"):
        C3d()


@pytest.mark.slow
def test_inception_is_the_written_network_with_its_preprocessing(folder):
    written = write_inception(folder)
    frames = np.random.default_rng(0).uniform(0, 255, (1, 299, 299, 3)).astype(np.float32)
    prepared = keras.applications.inception_resnet_v2.preprocess_input(frames.copy())
    expected = np.mean(written(prepared), axis=(1, 2))
    found = InceptionResNetV2()(frames)
    assert found.shape == (1, 1536) and expected.max() > 0
    np.testing.assert_allclose(found, expected, atol=1e-4 * expected.max())


@pytest.mark.slow
def test_inception_from_the_hub_gives_what_timm_gives(monkeypatch, tmp_path):
    monkeypatch.delenv(INCEPTION_RESNET_V2.variable, raising=False)
    monkeypatch.setenv("KERAS_HOME", str(tmp_path))
    try:
        network = InceptionResNetV2()
    except CutlineError as error:
        unavailable(str(error))
    pattern = np.indices((299, 299, 3)).prod(0)[None] // 40 % 256
    eighths = np.reshape(network(np.float32(pattern)), (8, -1)).mean(1)
    by_timm = [0.38185, 0.31899, 0.32584, 0.33329, 0.37838, 0.37068, 0.29811, 0.33081]  # 1.0.32
    np.testing.assert_allclose(eighths, by_timm, atol=1e-4)


@pytest.mark.parametrize(
    "output",
    [CANDIDATES.T, (CANDIDATES / [640, 640, 640, 640, 1, 1, 1]).T, FINISHED],
    ids=["pixels", "fractions", "finished"],
)
def test_yolo_counts_each_object_once(output, folder):
    write_yolo(folder, output)
    assert YOLO.labels() == ("person", "dog", "ball")
    np.testing.assert_allclose(Yolo()(RED_THEN_BLUE), [SUMMARY, [0] * 12], atol=1e-6)


def test_yolo_can_be_exported_again(folder):
    write_yolo(folder, CANDIDATES.T)
    found = exported(Yolo(), RED_THEN_BLUE, folder / "export")
    np.testing.assert_allclose(found, [SUMMARY, [0] * 12], atol=1e-6)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"size": 320}, "export it with imgsz=640"),
        ({"names": ["cat"]}, "not boxes of the 1 classes"),
        ({"names": []}, "gives no task and class names"),
        ({"task": "pose"}, "task is pose, not detect"),
    ],
)
def test_yolo_refuses_another_kind_of_export(change, cause, folder):
    write_yolo(folder, CANDIDATES.T, **change)
    with pytest.raises(CutlineError, match=cause):
        Yolo()


def test_yolos_variables_are_digested_and_checked(folder):
    write_yolo(folder, CANDIDATES.T)
    before = YOLO.digest()
    next(folder.glob("variables/*.data-*")).write_text("")
    assert YOLO.digest() != before
    with pytest.raises(CutlineError, match="not a whole SavedModel"):
        Yolo()


@pytest.mark.parametrize(
    ("weights", "layer", "name"),
    [
        (C3D, C3d, "c3d_mean.npy"),
        (YOLO, Yolo, "saved_model.pb"),
    ],
)
def test_missing_weights_are_named_with_their_source(weights, layer, name, folder):
    assert weights.status().startswith("missing: ") and name in weights.status()
    for attempt in (weights.digest, layer):
        with pytest.raises(CutlineError, match=f"{weights.variable}.*{name}.*https://"):
            attempt()


def test_inception_names_the_hubs_file_for_a_folder_that_has_neither(folder):
    with pytest.raises(CutlineError, match=r"INCEPTION.*model\.safetensors.*https://.*timm/"):
        InceptionResNetV2()


def test_weights_are_looked_for_without_a_framework():
    out = python(
        "import os, sys\nfrom preprocessing.backbones import weights as w\n"
        "os.environ.pop(w.C3D.variable, None)\nprint(w.C3D.status())\n"
        "w.YOLO.status(), w.INCEPTION_RESNET_V2.status(), w.DETR.status()\n"
        "assert not {'keras', 'tensorflow', 'h5py'} & set(sys.modules)"
    )
    assert out.startswith("missing: fetched from https://github.com/adamcasson/c3d/")
