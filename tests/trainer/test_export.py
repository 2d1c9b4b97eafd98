import io
import json
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image
from tensorflow.core.protobuf import saved_model_pb2

import cutline
from preprocessing.datasets import load_dataset
from preprocessing.features.contract import Contract, padded, padded_frames
from preprocessing.features.key_frames import nearest_key_frames
from preprocessing.records.shards import build_records, parse
from preprocessing.video.sampling import Sampling
from serving.server.protocol import ServingError
from serving.server.servable import Servable
from tests.preprocessing.test_key_frames import frame
from trainer.export.inputs import on_key_frames
from trainer.export.saved_model import ALLOWED, export_packaged, operations


def frames_of(jpegs):
    return {"frames": np.array([jpegs], object), "frame_count": np.array([len(jpegs)], np.int32)}


def graph_of(export):
    saved = saved_model_pb2.SavedModel.FromString((export / "saved_model.pb").read_bytes())
    return saved.meta_graphs[0]


@pytest.fixture(scope="module")
def served(job):
    with closing(Servable(job() / "export/1")) as servable:
        yield servable


@pytest.mark.skipif(sys.platform != "linux", reason="names the Linux library")
@pytest.mark.parametrize("model", ["boundary", "gru-eve", "hybrid", "packaged"])
def test_the_cpp_loader_runs_every_kind_of_export(model, job, clips, tmp_path, request):
    if model == "packaged":
        request.getfixturevalue("siglip")
    folder = None if model == "packaged" else job(model)
    export, local = folder / "export/1" if folder else export_packaged(), cutline.load(folder)
    assert "DecodeJpeg" in operations(export / "saved_model.pb") <= ALLOWED
    signature = graph_of(export).signature_def["serving_default"]
    spec = {key: t.name for key, t in [*signature.inputs.items(), *signature.outputs.items()]}
    for n, jpeg in enumerate(local.contract.sampling.jpegs(clips[0])):
        (tmp_path / f"{n:02d}.jpg").write_bytes(jpeg)
    spec["jpegs"] = sorted(map(str, tmp_path.iterdir()))
    library = Path(tf.__file__).with_name("libtensorflow_cc.so.2")
    loader = [sys.executable, "-I", "-S", Path(__file__).with_name("c_loader.py"), library]
    done = subprocess.run([*loader, export, json.dumps(spec)], capture_output=True, text=True)
    assert done.stdout.strip() == local.caption(clips[0]), done.stderr[-2000:]


def test_all_signatures_agree_with_the_records(served, job, clips, tiny_shapes):
    local = cutline.load(job())
    description = served.run("describe", {"dummy": np.zeros(2, np.int32)})["description"]
    assert [Contract.from_json(text) for text in description] == [local.contract] * 2

    spec = local.model.features
    records = build_records(load_dataset("shapes", tiny_shapes), spec)
    record = next(records.serialized("test").batch(1).as_numpy_iterator())
    frames = frames_of(spec.sampling.jpegs(clips[0]))
    seen = served.run("segment", frames)
    np.testing.assert_allclose(seen["appearance"], parse(record, spec)["appearance"], atol=1e-5)
    assert seen.pop("boundary_probability").shape == (1, 12) and seen.pop("error") == [b""]

    expected = local.caption(clips[0])
    for name, inputs in {
        "serving_default": frames,
        "from_features": seen,
        "from_examples": {"examples": record},
    }.items():
        outputs = served.run(name, inputs)
        assert [text.decode() for text in outputs["alternatives"][0]] == list(expected.alternatives)
        assert outputs["caption"][0].decode() == expected
        assert outputs["score"][0] == pytest.approx(expected.score, abs=1e-4)


def test_padding_is_never_decoded_and_frames_may_have_any_size(served, job, clips):
    jpegs = cutline.load(job()).contract.sampling.jpegs(clips[0])[:2]
    large = io.BytesIO()
    Image.open(io.BytesIO(jpegs[0])).resize((301, 200), Image.BICUBIC).save(
        large, "JPEG", quality=95
    )
    frames = np.array([jpegs, [large.getvalue(), b"not a picture"]], object)
    seen = served.run("segment", {"frames": frames, "frame_count": np.array([2, 1], np.int32)})
    np.testing.assert_allclose(seen["appearance"][1, 0], seen["appearance"][0, 0], atol=0.1)
    assert not seen["appearance"][1, 1].any()


def test_the_graph_itself_refuses_bad_counts_and_huge_frames(served, job, clips):
    jpeg = cutline.load(job()).contract.sampling.jpegs(clips[0])[0]
    for count in 0, 2:
        with pytest.raises(ServingError, match="frame_count must be"):
            served.run("serving_default", {**frames_of([jpeg]), "frame_count": np.int32([count])})
    size = jpeg.index(b"\xff\xc0") + 5
    with pytest.raises(ServingError, match="over the limit"):
        served.run("serving_default", frames_of([jpeg[:size] + b"\x40\0\x40\0" + jpeg[size + 4 :]]))


def test_the_graph_chooses_the_key_frames_that_a_process_does():
    shots = [[0], [0, 0, 0, 1, 2, 2, 0, 2], [3, 3], [4] * 9 + [5, 5]]
    videos = [[frame(shot, 3 * n) for n, shot in enumerate(video)] for video in shots]
    every = sorted({jpeg for video in videos for jpeg in video})

    def see(inputs):
        """A frame's vector is which JPEG it is, and how many were seen."""
        number = tf.argmax(inputs["frames"] == every, 1, tf.int32)
        vector = tf.stack([number, tf.size(number) + 0 * number], 1)
        return {"appearance": tf.ensure_shape(vector[:, None], (None, 1, 2))}

    specs = {
        "frames": tf.TensorSpec((None, None), "string"),
        "frame_count": tf.TensorSpec((None,), "int32"),
    }
    graph = tf.function(lambda x: on_key_frames(see, Sampling(224, 8), x), [specs], autograph=False)
    seen = graph(padded_frames(videos))["appearance"].numpy()
    for video, row in zip(videos, seen, strict=True):
        expected = [every.index(video[n]) for n in nearest_key_frames(video)]
        assert row[:, 0].tolist() == expected + [0] * (11 - len(video))
    assert seen[0, 0, 1] == sum(len(set(nearest_key_frames(video))) for video in videos) < 12


def test_a_bad_video_fails_alone_in_the_graph(served, job, clips):
    first, second = (cutline.load(job()).contract.sampling.jpegs(clip) for clip in clips[:2])
    jpeg, size = first[0], first[0].index(b"\xff\xc0") + 5
    huge = jpeg[:size] + b"\x40\0\x40\0" + jpeg[size + 4 :]
    bad = [
        [b"words"],
        [jpeg, jpeg[:-200]],
        [b""],
        [huge],
        [jpeg[:size] + bytes(999)],
        [jpeg],
        [jpeg],
    ]
    frames = padded_frames([first, *bad, second[:5]])
    frames["frame_count"][-3:-1] = 0, 99
    features = padded([np.ones((2, 24)), np.full((3, 24), np.nan), np.zeros((1, 24))])
    record = tf.train.Example()
    record.features.feature["appearance"].float_list.value.extend([1] * 24)
    record.features.feature["appearance_count"].int64_list.value.append(1)
    examples = np.array([record.SerializeToString(), b"words", record.SerializeToString()], object)
    for name, inputs, output in [
        ("serving_default", frames, "confidence"),
        ("segment", frames, "appearance"),
        ("from_features", features, "confidence"),
        ("from_examples", {"examples": examples}, "confidence"),
    ]:
        together = served.run(name, inputs)
        alone = served.run(name, {key: value[[0, -1]] for key, value in inputs.items()})
        np.testing.assert_allclose(together[output][[0, -1]], alone[output], atol=1e-4)
        assert not any(together["error"][[0, -1]]) and all(together["error"][1:-1])
        assert alone[output].any() and not together[output][1:-1].any()
        with pytest.raises(ServingError):
            served.run(name, {key: value[1:-1] for key, value in inputs.items()})
