"""Joins concurrent requests into batches, behind a bounded queue, and counts them."""

import asyncio
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
from grpc import StatusCode
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from serving.server.options import ServerOptions
from serving.server.protocol import MAX_BYTES, Arrays, ServingError
from serving.server.servable import Servable

_MAX_QUEUED_BYTES = 8 * MAX_BYTES
_JPEGS_IN_A_BATCH = 64  # Frames cost the same alone or together, so more would only add waiting.


class Metrics:
    """What the server tells Prometheus."""

    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self.requests = Counter(
            "cutline_requests", "Predictions by outcome", ["status"], registry=self.registry
        )
        self.seconds = Histogram(
            "cutline_request_seconds",
            "Time to answer a prediction",
            buckets=(0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100),
            registry=self.registry,
        )
        self.batch_size = Histogram(
            "cutline_batch_videos",
            "Videos in each computed batch",
            buckets=(1, 2, 4, 8, 16, 32, 64),
            registry=self.registry,
        )
        self.queued = Gauge("cutline_queued_videos", "Videos waiting", registry=self.registry)
        self.version = Gauge("cutline_version", "The newest version served", registry=self.registry)


@dataclass(eq=False)
class _Task:
    servable: Servable
    inputs: Arrays
    deadline: float
    reply: asyncio.Future[Arrays] = field(default_factory=asyncio.Future)

    def __post_init__(self) -> None:
        values = list(self.inputs.values())
        self.videos = len(values[0])
        self.jpegs = sum(int(n.sum()) for k, n in self.inputs.items() if k.endswith("frame_count"))
        self.bytes = sum(sum(map(len, v.flat)) if v.dtype == object else v.nbytes for v in values)


class Batcher:
    """Each signature has its own queue and runs one batch at a time."""

    def __init__(self, options: ServerOptions, metrics: Metrics) -> None:
        self._options, self._metrics = options, metrics
        self._queues: defaultdict[str, list[_Task]] = defaultdict(list)
        self._workers: dict[str, asyncio.Task[None]] = {}
        self._full: defaultdict[str, asyncio.Event] = defaultdict(asyncio.Event)
        self._videos = self._bytes = 0
        metrics.queued.set_function(lambda: self._videos)

    async def run(
        self, servable: Servable, signature: str, inputs: Arrays, deadline: float
    ) -> Arrays:
        """`deadline` is on time.monotonic's clock."""
        task, queue = _Task(servable, inputs, deadline), self._queues[signature]
        too_many = self._videos and self._videos + task.videos > self._options.max_queue
        if too_many or self._bytes + task.bytes > _MAX_QUEUED_BYTES:
            raise ServingError(StatusCode.UNAVAILABLE, "The batch scheduling queue is full")
        queue.append(task)
        self._videos, self._bytes = self._videos + task.videos, self._bytes + task.bytes
        if sum(waiting.videos for waiting in queue) >= self._options.max_batch_size:
            self._full[signature].set()
        if signature not in self._workers or self._workers[signature].done():
            self._workers[signature] = asyncio.create_task(self._work(signature))
        try:
            return await task.reply
        finally:
            if task in queue:  # Its caller gave up.
                self._dequeue(queue, task)

    async def _work(self, signature: str) -> None:
        queue = self._queues[signature]
        while queue:
            await self._gather(signature)
            if batch := self._take(queue):
                await self._compute(signature, batch)

    async def _gather(self, signature: str) -> None:
        """Waits for a full batch for as long as requests keep arriving."""
        queue, full, seen = self._queues[signature], self._full[signature], 0
        while seen < len(queue) and sum(t.videos for t in queue) < self._options.max_batch_size:
            seen = len(queue)
            full.clear()
            with suppress(TimeoutError):
                await asyncio.wait_for(full.wait(), self._options.batch_timeout_ms / 1000)

    def _take(self, queue: list[_Task]) -> list[_Task]:
        batch: list[_Task] = []
        videos = jpegs = 0
        for task in list(queue):
            if batch and task.servable is not batch[0].servable:
                continue
            videos, jpegs = videos + task.videos, jpegs + task.jpegs
            if batch and (videos > self._options.max_batch_size or jpegs > _JPEGS_IN_A_BATCH):
                break
            self._dequeue(queue, task)
            batch.append(task)
        return batch

    def _dequeue(self, queue: list[_Task], task: _Task) -> None:
        queue.remove(task)
        self._videos, self._bytes = self._videos - task.videos, self._bytes - task.bytes

    async def _compute(self, signature: str, batch: list[_Task]) -> None:
        for task in batch:
            if time.monotonic() > task.deadline and not task.reply.done():
                task.reply.set_exception(ServingError(StatusCode.DEADLINE_EXCEEDED, "Expired"))
        if not (batch := [task for task in batch if not task.reply.done()]):
            return
        self._metrics.batch_size.observe(sum(task.videos for task in batch))
        try:
            replies = await asyncio.to_thread(_run_together, signature, batch)
        except Exception as error:
            if len(batch) > 1:  # Halve the batch until the request at fault stands alone.
                await self._compute(signature, batch[: len(batch) // 2])
                await self._compute(signature, batch[len(batch) // 2 :])
            elif not batch[0].reply.done():
                batch[0].reply.set_exception(error)
            return
        for task, reply in zip(batch, replies, strict=True):
            if len(batch) > 1 and "error" in reply and all(reply["error"]):
                await self._compute(signature, [task])  # Alone, it fails with its own cause.
            elif not task.reply.done():
                task.reply.set_result(reply)


def _run_together(signature: str, batch: list[_Task]) -> list[Arrays]:
    inputs = {name: _joined([task.inputs[name] for task in batch]) for name in batch[0].inputs}
    outputs, replies, start = batch[0].servable.run(signature, inputs), [], 0
    for task in batch:
        rows = {name: value[start : start + task.videos] for name, value in outputs.items()}
        replies.append(_trimmed(rows, task.inputs))
        start += task.videos
    return replies


def _joined(values: list[np.ndarray]) -> np.ndarray:
    if values[0].ndim < 2:
        return np.concatenate(values)
    steps = max(value.shape[1] for value in values)
    return np.concatenate([_padded(value, steps) for value in values])


def _trimmed(outputs: Arrays, inputs: Arrays) -> Arrays:
    """Outputs with a time axis, without the padding that other requests of the batch brought."""
    if "boundary_probability" not in outputs:
        return outputs
    streams = outputs if len(outputs) > 1 else inputs  # Of `segment`, or of `boundaries`.
    steps = {n: int(streams[f"{n}_count"].max()) for n in streams if f"{n}_count" in streams}
    if "appearance" in steps:
        steps["appearance"] = inputs.get("frames", streams["appearance"]).shape[1]
    steps["boundary_probability"] = steps.get("appearance") or max(steps.values())
    return {n: value[:, : steps[n]] if n in steps else value for n, value in outputs.items()}


def _padded(value: np.ndarray, steps: int) -> np.ndarray:
    if value.shape[1] == steps:
        return value
    shape = (len(value), steps, *value.shape[2:])
    padded = np.full(shape, b"" if value.dtype == object else 0, value.dtype)
    padded[:, : value.shape[1]] = value
    return padded
