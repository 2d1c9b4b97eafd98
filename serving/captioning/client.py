"""The gRPC client, for TensorFlow Serving and the embedded server alike."""

import random
import time
from pathlib import Path
from typing import Any, Self

import grpc
from grpc import StatusCode
from tensorflow_serving.apis import predict_pb2, prediction_service_pb2_grpc

from serving.captioning.signature_engine import SignatureEngine
from serving.protocol.status import ServingError
from serving.protocol.tensors import MAX_BYTES, Arrays, read_tensor, write_tensor

_OPTIONS = [
    ("grpc.max_send_message_length", MAX_BYTES),
    ("grpc.max_receive_message_length", MAX_BYTES),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
]


class Client(SignatureEngine):
    """Samples videos as the served model asks, and sends them in batches.

    Args:
        version, label: Ask for that version in place of the newest.
        timeout: Seconds for each request, retries included.
        retries: How often to try again while the server is unreachable, draining or overloaded.
        ca_cert: Use TLS, trusting this PEM file.
    """

    def __init__(
        self,
        target: str = "localhost:8500",
        model_name: str = "cutline",
        *,
        version: int | None = None,
        label: str | None = None,
        timeout: float = 120.0,
        retries: int = 5,
        ca_cert: Path | None = None,
    ) -> None:
        self.target, self._timeout, self._retries = target, timeout, retries
        self._spec = predict_pb2.PredictRequest().model_spec
        self._spec.name = model_name
        if version is not None:
            self._spec.version.value = version
        elif label:
            self._spec.version_label = label
        if ca_cert:
            credentials = grpc.ssl_channel_credentials(Path(ca_cert).read_bytes())
            self._channel = grpc.secure_channel(target, credentials, _OPTIONS)
        else:
            self._channel = grpc.insecure_channel(target, _OPTIONS)
        self._stub = prediction_service_pb2_grpc.PredictionServiceStub(self._channel)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._channel.close()

    def predict(self, signature: str, inputs: Arrays) -> tuple[Arrays, int]:
        request = predict_pb2.PredictRequest(model_spec=self._spec)
        request.model_spec.signature_name = signature
        for name, value in inputs.items():
            write_tensor(request.inputs[name], value, compact=True)
        reply = self._send(request)
        outputs = {name: read_tensor(name, proto) for name, proto in reply.outputs.items()}
        return outputs, reply.model_spec.version.value

    def _send(self, request: Any) -> Any:
        deadline, attempt = time.monotonic() + self._timeout, 0
        while True:
            try:
                return self._stub.Predict(request, timeout=deadline - time.monotonic())
            except grpc.RpcError as error:
                pause = 0.1 * 2**attempt * random.uniform(0.5, 1)
                worth_it = attempt < self._retries and time.monotonic() + pause < deadline
                if error.code() != StatusCode.UNAVAILABLE or not worth_it:
                    raise ServingError(error.code(), self._explain(error)) from None
            time.sleep(pause)
            attempt += 1

    def _explain(self, error: grpc.RpcError) -> str:
        details = error.details() or ""
        if error.code() == StatusCode.DEADLINE_EXCEEDED:
            return f"{self.target}: no answer within {self._timeout:g} s; raise --timeout"
        if "Connection refused" in details:
            return f"{self.target}: connection refused; no server listens there (cutline serve)"
        if "failed to connect" in details:
            return f"{self.target}: cannot connect; is it the gRPC port, with TLS as set? {details}"
        return f"{self.target}: {error.code().name}: {details}"
