"""TF Serving's protocol, through its own stubs. `--target` runs this against any server."""

import base64
import json
import re
import runpy
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict

import grpc
import numpy as np
import pytest
import tensorflow as tf
from tensorflow_serving.apis import (
    get_model_metadata_pb2,
    get_model_status_pb2,
    model_service_pb2_grpc,
    predict_pb2,
    prediction_service_pb2_grpc,
)

from preprocessing.video.sampling import Sampling, pixels
from serving.server.client import Client
from tests.conftest import ROOT
from tests.filming import number_of, write_video

Code = grpc.StatusCode
SIGNATURES = {"serving_default", "segment", "from_features", "from_examples", "describe"}


def http(url, body=None, **headers):
    data = body if isinstance(body, bytes | None) else json.dumps(body).encode()
    try:
        reply = urllib.request.urlopen(urllib.request.Request(url, data, headers), timeout=300)
    except urllib.error.HTTPError as error:
        reply = error
    with reply:
        return reply.status, json.load(reply)


def b64(jpegs):
    return [{"b64": base64.b64encode(jpeg).decode()} for jpeg in jpegs]


@pytest.fixture(scope="module")
def channel(server):
    with grpc.insecure_channel(server.target) as opened:
        yield opened


@pytest.fixture(scope="module")
def videos(server, clips):
    with Client(server.target) as client:
        return [
            client.contract.sampling.jpegs(clip)[: 2 + 2 * n] for n, clip in enumerate(clips[:3])
        ]


@pytest.fixture(scope="module")
def predict(channel, videos):
    def call(frames=videos[:1], spec=(), output_filter=(), **inputs):
        width = max(map(len, frames))
        padded = [own + [b""] * (width - len(own)) for own in frames]
        inputs = {"frames": padded, "frame_count": list(map(len, frames)), **inputs}
        request = predict_pb2.PredictRequest(
            model_spec={"name": "cutline", **dict(spec)},
            inputs={k: tf.make_tensor_proto(v) for k, v in inputs.items() if v is not None},
            output_filter=output_filter,
        )
        return prediction_service_pb2_grpc.PredictionServiceStub(channel).Predict(request, 300)

    return call


def captions(reply):
    return [text.decode() for text in reply.outputs["caption"].string_val]


def code_of(call, *arguments, **options):
    with pytest.raises(grpc.RpcError) as caught:
        call(*arguments, **options)
    return caught.value.code()


def test_a_reply_names_its_version_and_fills_the_typed_fields(predict):
    reply = predict()
    first_release = {"caption", "score", "alternatives", "alternative_scores"}
    assert set(reply.outputs) == {*first_release, "confidence", "error"}
    assert (reply.model_spec.name, reply.model_spec.signature_name) == (
        "cutline",
        "serving_default",
    )
    assert len(reply.outputs["score"].float_val) == 1
    assert captions(predict(spec={"version": reply.model_spec.version})) == captions(reply)
    assert set(predict(output_filter=["caption"]).outputs) == {"caption"}


def test_captions_are_the_same_alone_together_and_over_rest(server, predict, videos):
    alone = [captions(predict([video]))[0] for video in videos]
    assert len(set(alone)) > 1 and captions(predict(videos)) == alone
    with ThreadPoolExecutor(9) as pool:
        assert [captions(r)[0] for r in pool.map(predict, [[v] for v in videos * 3])] == alone * 3

    url, counts = f"{server.url}/v1/models/cutline:predict", list(map(len, videos))
    frames = [b64(video) + [""] * (max(counts) - len(video)) for video in videos]
    rows = [{"frames": own, "frame_count": n} for own, n in zip(frames, counts, strict=True)]
    assert [row["caption"] for row in http(url, {"instances": rows})[1]["predictions"]] == alone
    columns = {"inputs": {"frames": frames, "frame_count": counts}}
    assert http(url, columns)[1]["outputs"]["caption"] == alone


@pytest.mark.parametrize(
    ("how", "code"),
    [
        ({"spec": {"name": "other"}}, Code.NOT_FOUND),
        ({"spec": {"version": {"value": 999}}}, Code.NOT_FOUND),
        ({"spec": {"version_label": "nope"}}, Code.INVALID_ARGUMENT),
        ({"spec": {"signature_name": "nope"}}, Code.FAILED_PRECONDITION),
        ({"output_filter": ["nope"]}, Code.INVALID_ARGUMENT),
        ({"output_filter": ["score", "score"]}, Code.INVALID_ARGUMENT),
        ({"frame_count": None}, Code.INVALID_ARGUMENT),
        ({"extra": [1]}, Code.INVALID_ARGUMENT),
        ({"frame_count": np.float32([1])}, Code.INVALID_ARGUMENT),
        ({"frame_count": [0]}, Code.INVALID_ARGUMENT),
        ({"frame_count": [99]}, Code.INVALID_ARGUMENT),
        ({"frame_count": [1, 1]}, Code.INVALID_ARGUMENT),
        ({"frames": [[b"not a picture"]]}, Code.INVALID_ARGUMENT),
    ],
)
def test_status_codes(predict, how, code):
    assert code_of(predict, **how) == code


def test_a_bad_video_fails_alone(predict, videos):
    good, bad = videos[0], [videos[0][0][:-200]]
    (expected,) = captions(predict([good]))
    reply = predict([good, bad, good])
    assert captions(reply) == [expected, "", expected]
    assert [bool(error) for error in reply.outputs["error"].string_val] == [False, True, False]

    def outcome(video):
        """TensorFlow Serving can give a status only to a whole batch."""
        try:
            reply = predict([video])
        except grpc.RpcError as error:
            return "failed" if error.code() == Code.INVALID_ARGUMENT else error
        return "failed" if reply.outputs["error"].string_val[0] else captions(reply)[0]

    with ThreadPoolExecutor(5) as pool:
        outcomes = list(pool.map(outcome, [good, good, bad, good, good]))
    assert outcomes == [expected, expected, "failed", expected, expected]


def test_the_example_client_sends_a_video_without_cutline(channel, server, clips):
    source = (ROOT / "examples/grpc_client.py").read_text()
    imported = set(re.findall(r"^\s*(?:from|import) (\w+)", source, re.MULTILINE))
    assert imported == {"json", "sys", "av", "grpc", "numpy", "tensorflow", "tensorflow_serving"}
    example = runpy.run_path(str(ROOT / "examples/grpc_client.py"))
    with Client(server.target) as client:
        sampling = client.contract.sampling
        sent = list(example["sample"](clips[0], asdict(sampling)))
        assert example["caption"](clips[0], channel) == client.from_frames([sent])[0] != ""
    assert np.abs(pixels(sent) - pixels(sampling.sample(clips[0]))).mean() < 3


@pytest.mark.parametrize(("most", "stride"), [(8, None), (99, None), (99, 5), (4, 5)])
def test_the_example_client_takes_the_frames_that_cutline_does(most, stride, tmp_path):
    video, sampling = write_video(tmp_path / "a.mp4", 43), Sampling(32, most, stride)
    sample = runpy.run_path(str(ROOT / "examples/grpc_client.py"))["sample"]
    theirs, ours = sample(video, asdict(sampling)), sampling.sample(video)
    assert [*map(number_of, pixels(theirs))] == [*map(number_of, pixels(ours))]


def test_metadata(channel, server):
    ask = prediction_service_pb2_grpc.PredictionServiceStub(channel).GetModelMetadata
    request = get_model_metadata_pb2.GetModelMetadataRequest(model_spec={"name": "cutline"})
    assert code_of(ask, request) == Code.INVALID_ARGUMENT
    request.metadata_field.append("signature_def")
    found = get_model_metadata_pb2.SignatureDefMap()
    assert ask(request).metadata["signature_def"].Unpack(found)
    assert set(found.signature_def) >= SIGNATURES

    body = http(f"{server.url}/v1/models/cutline/metadata")[1]
    default = body["metadata"]["signature_def"]["signature_def"]["serving_default"]
    assert default["inputs"]["frames"]["dtype"] == "DT_STRING"
    assert body["model_spec"]["name"] == "cutline"


def test_status(channel, server):
    ask = model_service_pb2_grpc.ModelServiceStub(channel).GetModelStatus
    request = get_model_status_pb2.GetModelStatusRequest
    statuses = ask(request(model_spec={"name": "cutline"})).model_version_status
    version = max(status.version for status in statuses if status.state == status.AVAILABLE)
    assert code_of(ask, request(model_spec={"name": "other"})) == Code.NOT_FOUND
    assert code_of(ask, request()) == Code.INVALID_ARGUMENT
    healthy = {"error_code": "OK", "error_message": ""}
    assert http(f"{server.url}/v1/models/cutline/versions/{version}")[1] == {
        "model_version_status": [{"version": str(version), "state": "AVAILABLE", "status": healthy}]
    }


@pytest.mark.parametrize(("form", "key"), [("instances", "predictions"), ("inputs", "outputs")])
def test_a_single_input_and_output_go_unnamed(server, form, key):
    body = http(
        f"{server.url}/v1/models/cutline:predict", {"signature_name": "describe", form: [0]}
    )
    assert "appearance" in json.loads(body[1][key][0])["streams"]


@pytest.mark.parametrize(
    ("path", "body", "status"),
    [
        ("other", None, 404),
        ("cutline/versions/999", None, 404),
        ("other:predict", {"instances": [1]}, 404),
        ("cutline/labels/nope:predict", {"instances": [1]}, 400),
        ("cutline:sing", {}, 400),
        ("cutline:predict", b"{", 400),
        ("cutline:predict", [], 400),
        ("cutline:predict", {}, 400),
        ("cutline:predict", {"instances": []}, 400),
        ("cutline:predict", {"instances": [1], "inputs": [1]}, 400),
        ("cutline:predict", {"signature_name": 3, "instances": [1]}, 400),
        ("cutline:predict", {"signature_name": "describe", "instances": ["x"]}, 400),
        ("cutline:predict", {"inputs": {"frames": [["a"], []], "frame_count": [1, 1]}}, 400),
        ("cutline:predict", {"inputs": {"frames": [[{"b64": "!"}]], "frame_count": [1]}}, 400),
    ],
)
def test_rest_errors(server, path, body, status):
    found, reply = http(f"{server.url}/v1/models/{path}", body)
    assert found == status and reply["error"]
