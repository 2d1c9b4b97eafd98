"""A model that is called through an export's signatures, and the gRPC client that does so.

The client speaks to TensorFlow Serving and the embedded server alike, and needs no TensorFlow.
"""

import itertools
import json
import random
import re
import time
from abc import abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Self, TypeVar

import grpc
import numpy as np
from grpc import StatusCode

from pipeline.errors import CutlineError
from pipeline.manifest import fingerprint
from preprocessing.features.contract import (
    Contract,
    Features,
    Frames,
    by_input,
    padded,
    padded_frames,
)
from serving.addresses import checked_key, host_of, is_loopback
from serving.captioning.engine import TrainedModel
from serving.captioning.frame_encoder import without_repeats
from serving.server.options import VARIABLE, given_key
from serving.server.protocol import (
    MAX_BYTES,
    PREDICT,
    Arrays,
    PredictRequest,
    PredictResponse,
    ServingError,
    invalid,
    read_tensor,
    write_tensor,
)
from tracks.cues import Caption
from trainer.export.styles import chosen_style, signature_for

T = TypeVar("T")
TIMEOUT = 600.0
"""Seconds. On a CPU, a describer may take minutes over one batch."""
_RETRIES = 5  # Of an unreachable server: about three seconds in all.
_LONGEST_PAUSE = 5.0  # Seconds between two tries.
_OPTIONS = [
    ("grpc.max_send_message_length", MAX_BYTES),
    ("grpc.max_receive_message_length", MAX_BYTES),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
]


class ModelChangedError(CutlineError):
    """A new version wants its frames sampled differently."""


class SignatureEngine(TrainedModel):
    """Captions through an export's signatures. A subclass says how to call one."""

    _contract: Contract | None = None
    _description = ""  # What `describe` answered, and the version that did.
    _described = 0
    _style: str | None = None
    _batch_limit = 256  # No server says what its limit is, so a refusal lowers this.

    @abstractmethod
    def predict(self, signature: str, inputs: Arrays) -> tuple[Arrays, int]:
        """The outputs, and the version that gave them."""

    @property
    def contract(self) -> Contract:
        return self._contract or self._describe()

    @property
    def identity(self) -> str:
        _ = self.contract  # The whole description counts, also what the contract leaves out.
        signature = signature_for("serving_default", self._style, self._description)
        style = [] if signature == "serving_default" else [self._style]
        return fingerprint([self._description, self._described, *style])

    @property
    def uses_key_frames(self) -> bool:
        """Whether `serving_default` reads only the key frames of those that it is sent."""
        _ = self.contract
        return bool(json.loads(self._description).get("key_frames"))

    def from_frames(self, videos: Sequence[Frames]) -> list[Caption]:
        if self.contract.describes:
            videos = [without_repeats(by_input(video)["frames"]) for video in videos]
        return self._in_batches("serving_default", padded_frames, videos)

    def from_features(self, videos: Sequence[Features]) -> list[Caption]:
        return self._in_batches("from_features", padded, videos)

    def segment(self, frames: Frames) -> tuple[np.ndarray, np.ndarray]:
        outputs = self._predict("segment", padded_frames([frames]))
        names = [stream.name for stream in self.contract.streams]
        # TF Serving does not trim what it padded for a batch.
        real = (0, slice(outputs[f"{names[0]}_count"][0]))
        seen = np.concatenate([outputs[name][real] for name in names], 1)
        return seen, outputs["boundary_probability"][real]

    def _in_batches(
        self, signature: str, pad: Callable[[Any], Arrays], videos: Sequence[Any]
    ) -> list[Caption]:
        captions: list[Caption] = []
        while batch := list(videos[len(captions) :][: self._batch_limit]):
            try:
                captions += _captions(self._predict(signature, pad(batch)))
            except ServingError as error:
                if len(batch) == 1 or not error.is_too_large:
                    raise
                self._batch_limit = len(batch) // 2
        return captions

    def with_one_model(self, work: Callable[[], T]) -> T:
        try:
            return work()
        except ModelChangedError:
            return work()

    def _describe(self) -> Contract:
        outputs, self._described = self.predict("describe", {"dummy": np.zeros(1, np.int32)})
        self._description = outputs["description"][0].decode()
        self._contract = Contract.from_json(self._description)
        return self._contract

    def _predict(self, signature: str, inputs: Arrays) -> Arrays:
        before = self.contract
        signature = signature_for(signature, self._style, self._description)
        try:
            outputs, version = self.predict(signature, inputs)
        except ServingError as error:
            # Activations of one backbone are refused by a new version that has another.
            if error.code == StatusCode.INVALID_ARGUMENT:
                self._expect(before)
            raise
        if version != self._described:
            self._expect(before)
        if reason := next(filter(None, outputs.get("error", ())), None):
            raise invalid(reason.decode())
        return outputs

    def _expect(self, before: Contract) -> None:
        """Asks for the description again, and raises if the model now reads other inputs."""
        if self._describe().streams != before.streams:
            raise ModelChangedError("the served model was replaced by one with other features")


def _captions(outputs: Arrays) -> list[Caption]:
    texts = [[text.decode() for text in row] for row in outputs["alternatives"]]
    confidences = outputs.get("confidence", [None] * len(texts))  # Older exports have none.
    ranked = zip(texts, outputs["alternative_scores"], confidences, strict=True)
    return [Caption.best_of(*one) for one in ranked]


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
        style: "plain" or "benchmark". By default it is plain, if the served model has that.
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
        style: str | None = None,
    ) -> None:
        self._style = style and chosen_style(style)
        is_local = _is_this_machine(target)
        self._is_private = is_local or ca_cert is not None
        if key:
            key = checked_key(key)
        elif self._is_private:
            key = given_key(None)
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
