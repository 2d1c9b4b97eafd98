"""Captions one uploaded video with the served model, for as long as someone waits for it."""

import asyncio
import base64
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from pathlib import Path
from typing import Any, Self

from grpc import StatusCode
from tensorflow_serving.apis import model_pb2

from pipeline.errors import VideoError
from preprocessing.video import Video, open_video
from serving.captioning import formats
from serving.captioning.results import Segment, Timeline
from serving.captioning.signature_engine import SignatureEngine
from serving.captioning.timeline import timeline
from serving.protocol.status import ServingError
from serving.protocol.tensors import Arrays
from serving.server._page_data import thumbnails, training_file
from serving.server.core import Core

_SECONDS_BETWEEN_REPORTS = 0.5


class Upload(SignatureEngine):
    """Works on a thread, whose calls are queued like any client's. Leaving the block stops it.

    Args:
        path: Where the video was saved.
        name: What its sender calls it, for messages.
    """

    def __init__(self, core: Core, path: Path, name: str, max_minutes: int) -> None:
        self._core, self._loop = core, asyncio.get_running_loop()
        self._path, self.name, self._max_minutes = path, name, max_minutes
        self._share, self._abandoned = 0.0, False
        self._call: Future[tuple[Arrays, Any]] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._abandoned = True
        if self._call:
            self._call.cancel()  # Takes it out of the queue, unless the model has begun on it.

    async def result(
        self,
        report: Callable[[float], Awaitable[None]] | None = None,
        *,
        for_the_page: bool = False,
    ) -> dict[str, Any]:
        """The timeline as JSON. `report` hears now and then what share of the video is done."""
        work = self._loop.run_in_executor(None, self._as_json, for_the_page)
        try:
            while report and not work.done():
                await report(self._share)
                await asyncio.wait([work], timeout=_SECONDS_BETWEEN_REPORTS)
            return await work
        except VideoError as error:
            raise VideoError(str(error).replace(str(self._path), self.name)) from None
        finally:
            work.cancel()

    def predict(self, signature: str, inputs: Arrays) -> tuple[Arrays, int]:
        self._go_on()
        spec = model_pb2.ModelSpec(name=self._core.options.model_name, signature_name=signature)
        call = self._core.predict(spec, lambda _: inputs)
        self._call = asyncio.run_coroutine_threadsafe(call, self._loop)
        outputs, used = self._call.result()
        return outputs, used.version.value

    def _as_json(self, for_the_page: bool) -> dict[str, Any]:
        video = open_video(self._path)
        if video.duration > 60 * self._max_minutes:
            raise VideoError(
                f"{self._path}: over {self._max_minutes} minutes; use cutline query --timeline"
            )
        result = self._with_one_model(lambda: self._timeline(video))
        parts = result.segments
        entry = {**formats.as_json(result), "vtt": formats.vtt(parts)}
        if for_the_page:
            entry["csv"] = training_file((self.name, p.start, p.end, p.caption) for p in parts)
            pictures = thumbnails(video, ((part.start + part.end) / 2 for part in parts))
            for part, picture in zip(entry["segments"], pictures, strict=True):
                self._go_on()
                part["thumbnail"] = "data:image/jpeg;base64," + base64.b64encode(picture).decode()
        return {**entry, "damage": video.damage}

    def _timeline(self, video: Video) -> Timeline:
        if self.contract.timeline_rate or self.contract.describes:
            return timeline(self, video, on_progress=self._note_progress)
        caption = self.caption(self._path)
        return Timeline(caption, (Segment(video.start, video.start + video.duration, caption),))

    def _note_progress(self, frames_seen: int, frames: int) -> None:
        self._go_on()
        self._share = frames_seen / frames

    def _go_on(self) -> None:
        if self._abandoned:
            raise ServingError(StatusCode.CANCELLED, "The page was closed")
