"""The served model as a worker calls it: a few frames at a time.

TensorFlow cannot be stopped inside a call, so a cancelled job costs the call under way.
"""

import functools
import time
from collections.abc import Callable, Sequence

import numpy as np
from grpc import StatusCode

from preprocessing.features.contract import Contract, Frames, by_input, padded
from preprocessing.features.key_frames import as_key_frames
from serving.server.client import SignatureEngine
from serving.server.protocol import Arrays, ServingError
from tracks.cues import Caption

_SECONDS_PER_CALL = 0.7  # So that a cancel takes effect within a second.
_MOST_FRAMES = 64  # In one call, which bounds its memory.


class ServedModel(SignatureEngine):
    """`predict` runs a signature of the export, and returns its outputs and its version."""

    def __init__(self, predict: Callable[[str, Arrays], tuple[Arrays, int]]) -> None:
        self._call, self._frames_per_call = predict, 1
        self._last_seen: dict[bytes, np.ndarray] = {}

    def predict(self, signature: str, inputs: Arrays) -> tuple[Arrays, int]:
        return self._call(signature, inputs)

    def from_frames(self, videos: Sequence[Frames]) -> list[Caption]:
        if not self._can_be_sliced:
            return super().from_frames(videos)
        if self.uses_key_frames:
            videos = [as_key_frames(video) for video in videos]
        return self.from_features([self._activations(video) for video in videos])

    def segment(self, frames: Frames) -> tuple[np.ndarray, np.ndarray]:
        if not self._can_be_sliced:
            return super().segment(frames)
        seen = self._activations(frames)
        outputs = self._predict("boundaries", padded([seen]))
        return seen, outputs["boundary_probability"][0, : len(seen)]

    def _describe(self) -> Contract:
        """Is called again for each new version, of which nothing is known yet."""
        self._last_seen = {}
        vars(self).pop("_can_be_sliced", None)
        return super()._describe()

    def _activations(self, frames: Frames) -> np.ndarray:
        """Returns [frames, width]. A frame that is repeated, as windows overlap, is sent once."""
        jpegs, known = by_input(frames)["frames"], self._last_seen
        new = [jpeg for jpeg in dict.fromkeys(jpegs) if jpeg not in known]
        while some := new[: self._frames_per_call]:
            began = time.monotonic()
            known.update(zip(some, super().segment(some)[0], strict=True))
            fitting = int(len(some) * _SECONDS_PER_CALL / max(time.monotonic() - began, 1e-6))
            self._frames_per_call = max(1, min(fitting, _MOST_FRAMES))
            del new[: len(some)]
        self._last_seen = {jpeg: known[jpeg] for jpeg in jpegs}
        return np.stack([known[jpeg] for jpeg in jpegs])

    @functools.cached_property
    def _can_be_sliced(self) -> bool:
        """Whether the model sees each frame by itself, and its export has `boundaries`."""
        contract = self.contract
        if contract.describes or [stream.name for stream in contract.streams] != ["appearance"]:
            return False
        try:
            self.predict("boundaries", padded([np.zeros((1, contract.width))]))
        except ServingError as error:
            if error.code != StatusCode.FAILED_PRECONDITION:
                raise
            return False
        return True
