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
from preprocessing.features.contract import Contract
from preprocessing.records.shards import build_records, parse
from serving.server.protocol import ServingError
from serving.server.servable import Servable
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
    assert seen.pop("boundary_probability").shape == (1, 12)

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
