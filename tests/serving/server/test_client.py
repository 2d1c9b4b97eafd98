"""The client against a stand-in that answers as TensorFlow Serving does, with its own messages."""

from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import grpc
import numpy as np
import pytest
import tensorflow as tf
from grpc import StatusCode
from tensorflow_serving.apis import predict_pb2, prediction_service_pb2_grpc

from preprocessing.features.contract import Contract
from preprocessing.video.sampling import Sampling
from serving.server.client import Client
from serving.server.protocol import ServingError, read_tensor
from tests.processes import python

CONTRACT = Contract("boundary", "pixels", 2, Sampling(16, 2), None, 1)
VIDEOS = [np.full((3, 2), n, np.float32) for n in range(5)]


class StandIn(prediction_service_pb2_grpc.PredictionServiceServicer):
    def __init__(self):
        self.limit, self.confidence, self.failures, self.requests = 32, True, [], []

    def Predict(self, request, context):
        self.requests.append(request)
        if self.failures:
            context.abort(*self.failures.pop())
        inputs = {name: tf.make_ndarray(proto) for name, proto in request.inputs.items()}
        reply = predict_pb2.PredictResponse(model_spec={"version": {"value": 7}})
        for name, value in self.answer(inputs, context).items():
            reply.outputs[name].CopyFrom(tf.make_tensor_proto(value))
        return reply

    def answer(self, inputs, context):
        if "dummy" in inputs:
            return {"description": [CONTRACT.to_json()]}
        marks = inputs["appearance"][:, 0, 0] if "appearance" in inputs else inputs["frame_count"]
        if len(marks) > self.limit:
            words = f"Task size {len(marks)} is larger than maximum input batch size {self.limit}"
            context.abort(StatusCode.INVALID_ARGUMENT, words)
        return {
            "alternatives": [[f"vidéo {mark:.0f}"] for mark in marks],
            "alternative_scores": np.float32(marks)[:, None],
            **({"confidence": np.float32(marks) / 8} if self.confidence else {}),
        }


@pytest.fixture
def served(monkeypatch):
    monkeypatch.setattr("serving.server.client.random.uniform", lambda *_: 0)
    stand_in, server = StandIn(), grpc.server(ThreadPoolExecutor(1))
    prediction_service_pb2_grpc.add_PredictionServiceServicer_to_server(stand_in, server)
    target = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    server.start()
    with Client(target) as client:
        yield SimpleNamespace(server=stand_in, target=target, client=client)
    server.stop(0)


@pytest.mark.slow
def test_query_and_connect_import_no_framework(served, clips):
    code = """
import sys, cutline, cutline.cli
cutline.cli.main(["query", sys.argv[1], "--target", sys.argv[2]])
print(cutline.connect(sys.argv[2]).caption(sys.argv[1]))
print(*{"tensorflow", "tensorflow_serving", "keras", "scipy"} & set(sys.modules))
"""
    assert python(code, clips[0], served.target) == "vidéo 2\nvidéo 2\n\n"


@pytest.mark.parametrize(
    ("options", "spec"),
    [
        ({"version": 0}, {"version": {"value": 0}}),
        ({"label": "stable"}, {"version_label": "stable"}),
    ],
)
def test_a_request_is_what_tf_servings_own_message_would_be(served, options, spec):
    with Client(served.target, "mine", **options) as client:
        assert client.predict("describe", {"dummy": np.int32([1, -2])})[1] == 7
    expected = predict_pb2.PredictRequest(
        model_spec={"name": "mine", "signature_name": "describe", **spec},
        inputs={"dummy": tf.make_tensor_proto(np.int32([1, -2]))},
    )
    assert served.server.requests == [expected]


@pytest.mark.parametrize(
    ("values", "dtype"),
    [([1.5], tf.float32), ([1, 2], tf.int32), ([b"a\0", b"b"], tf.string), ([], tf.float32)],
)
def test_values_that_are_left_out_are_filled_in_as_by_tensorflow(values, dtype):
    proto = tf.make_tensor_proto(values, dtype, (2, 3))
    assert read_tensor("x", proto).tolist() == tf.make_ndarray(proto).tolist()


def test_confidence_is_read_if_the_export_has_it(served):
    assert [c.confidence for c in served.client.from_features(VIDEOS[:3])] == [0, 0.125, 0.25]
    served.server.confidence = False
    assert served.client.from_features(VIDEOS[:1])[0].confidence is None


@pytest.mark.parametrize("limit", [1, 3])
def test_a_low_batch_limit_is_learned(served, limit):
    served.server.limit = limit
    assert served.client.from_features(VIDEOS) == [f"vidéo {n}" for n in range(5)]
    served.server.requests.clear()
    served.client.from_features(VIDEOS)
    sizes = [r.inputs["appearance"].tensor_shape.dim[0].size for r in served.server.requests]
    assert sum(sizes) == 5


@pytest.mark.parametrize(
    "overload",
    [
        (StatusCode.RESOURCE_EXHAUSTED, "Server Threadpool Exhausted"),
        (StatusCode.UNAVAILABLE, "The batch scheduling queue to which this was sent is full"),
    ],
)
def test_an_overloaded_server_is_waited_for(served, overload):
    served.server.failures = [overload] * 20
    assert served.client.from_features(VIDEOS[:1]) == ["vidéo 0"]
    served.server.failures = [overload] * 3
    with Client(served.target, retries=2) as client, pytest.raises(ServingError, match=overload[1]):
        client.from_features(VIDEOS[:1])
    assert not served.server.failures


def test_a_model_that_is_out_of_memory_is_not_asked_again(served):
    served.server.failures = [(StatusCode.RESOURCE_EXHAUSTED, "OOM when allocating tensor")] * 2
    with pytest.raises(ServingError, match="OOM"):
        served.client.from_features(VIDEOS[:1])
    assert len(served.server.requests) == 1
