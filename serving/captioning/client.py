"""The gRPC client, for TensorFlow Serving and the embedded server alike. It needs no TensorFlow."""

import itertools
import random
import re
import time
from pathlib import Path
from typing import Any, Self

import grpc
from grpc import StatusCode

from pipeline.manifest import fingerprint
from serving.captioning.signature_engine import SignatureEngine
from serving.server.options import VARIABLE, checked_key, given_key, host_of, is_loopback
from serving.server.protocol import (
    MAX_BYTES,
    PREDICT,
    Arrays,
    PredictRequest,
    PredictResponse,
    ServingError,
    read_tensor,
    write_tensor,
)
from trainer.export.styles import PLAIN, checked_style

TIMEOUT = 600.0
"""Seconds. On a CPU, a describer may take minutes over one batch."""
_RETRIES, _LONGEST_PAUSE = 5, 5.0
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
            By default it is five times, and an overloaded server is tried until the timeout.
        ca_cert: Use TLS, trusting this PEM file.
        key: The server's key, if it asks for one. The default is `$CUTLINE_KEY`, but only where
            nobody can read it on the way: over TLS, or to this machine.
        style: "plain" or "benchmark", where the served model has both.
    """

    def __init__(
        self,
        target: str = "localhost:8500",
        model_name: str = "cutline",
        *,
        version: int | None = None,
        label: str | None = None,
        timeout: float = TIMEOUT,
        retries: int | None = None,
        ca_cert: Path | None = None,
        key: str | None = None,
        style: str = PLAIN,
    ) -> None:
        self._style = checked_style(style)
        is_local = _is_this_machine(target)
        self._is_private = is_local or ca_cert is not None
        key = checked_key(key) if key else given_key(None) if self._is_private else None
        options = [*_OPTIONS, ("grpc.enable_http_proxy", int(not is_local))]
        self._metadata = [("authorization", f"Bearer {key}")] if key else []
        self.target, self._timeout, self._retries = target, timeout, retries
        self._spec = PredictRequest().model_spec
        self._spec.name = model_name
        if version is not None:
            self._spec.version.value = version
        elif label:
            self._spec.version_label = label
        if ca_cert:
            credentials = grpc.ssl_channel_credentials(Path(ca_cert).read_bytes())
            self._channel = grpc.secure_channel(target, credentials, options)
        else:
            self._channel = grpc.insecure_channel(target, options)
        self._stub = self._channel.unary_unary(
            PREDICT, PredictRequest.SerializeToString, PredictResponse.FromString
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def identity(self) -> str:
        return fingerprint([super().identity, self.target, self._spec.name])

    def close(self) -> None:
        self._channel.close()

    def predict(self, signature: str, inputs: Arrays) -> tuple[Arrays, int]:
        request = PredictRequest(model_spec=self._spec)
        request.model_spec.signature_name = signature
        for name, value in inputs.items():
            write_tensor(request.inputs.add(key=name).value, value, compact=True)
        reply = self._send(request)
        outputs = {entry.key: read_tensor(entry.key, entry.value) for entry in reply.outputs}
        return outputs, reply.model_spec.version.value

    def _send(self, request: Any) -> Any:
        deadline, pause = time.monotonic() + self._timeout, 0.1
        for attempt in itertools.count():
            try:
                return self._stub(request, deadline - time.monotonic(), self._metadata)
            except grpc.RpcError as error:
                failure = ServingError(error.code(), self._explain(error))
            if attempt >= self._retries_for(failure) or time.monotonic() + pause >= deadline:
                raise failure
            time.sleep(pause * random.uniform(0.5, 1))
            pause = min(2 * pause, _LONGEST_PAUSE)

    def _retries_for(self, failure: ServingError) -> float:
        if not (failure.is_overload or failure.code == StatusCode.UNAVAILABLE):
            return 0
        if self._retries is not None:
            return self._retries
        return float("inf") if failure.is_overload else _RETRIES

    def _explain(self, error: grpc.RpcError) -> str:
        details = error.details() or ""
        if error.code() == StatusCode.DEADLINE_EXCEEDED:
            return f"{self.target}: no answer within {self._timeout:g} s; raise --timeout"
        if error.code() == StatusCode.UNAUTHENTICATED:
            fault = "refuses that key" if self._metadata else "wants a key"
            if self._is_private:
                return f"{self.target}: the server {fault}; put its key in {VARIABLE}"
            return (
                f"{self.target}: the server {fault}. {VARIABLE} goes to another machine only over "
                "TLS (--ca-cert); to send a key unencrypted, name it with --key-file"
            )
        if "Connection refused" in details:
            return f"{self.target}: connection refused; no server listens there (cutline serve)"
        if "failed to connect" in details:
            return f"{self.target}: cannot connect; is it the gRPC port, with TLS as set? {details}"
        return f"{self.target}: {error.code().name}: {details}"


def _is_this_machine(target: str) -> bool:
    """Whether a gRPC target is sure to stay on this machine."""
    if re.match(r"unix(-abstract)?:(?!\d+$)", target):
        return True
    host = host_of(re.sub(r"^(dns:(///)?|ipv[46]:)(?!\d+$)", "", target))
    return is_loopback(host) or host in ("0.0.0.0", "::")  # The last two are what `serve` prints.
