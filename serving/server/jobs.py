"""The queue of uploaded videos, and its routes for programs. See static/openapi.yaml."""

import asyncio
import functools
import json
import secrets
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any

from aiohttp import web
from grpc import StatusCode

from serving.server import tasks
from serving.server.options import ServerOptions
from serving.server.protocol import ServingError, invalid
from serving.server.receiving import Upload, receive
from serving.server.workers import Channel, Workers, scratch_folder

MOST_RUNNING = 2  # Each takes a core, and the memory of its networks.
MOST_UNFINISHED = 16  # Each holds a video on the disk.
MOST_FINISHED = 256  # Each holds a result in memory.
KEPT_SECONDS = 3600
_LINES = "application/x-ndjson"
_SECONDS_BETWEEN_LINES = 0.5
Work = Callable[[Upload, ServerOptions, Channel], dict[str, Any] | None]


class Job:
    """One upload on its way to a result.

    Attributes:
        state: queued, running, and then done, failed or cancelled.
        result: Grows as the work goes on, a track at a time.
        share: How much of the current step is done, from 0 to 1.
    """

    task: asyncio.Task[None]

    def __init__(self, name: str) -> None:
        self.id, self.state = secrets.token_hex(16), "queued"  # Who knows the id can read the job.
        self.error: BaseException | None = None
        self.result: dict[str, Any] = {"video": name, "duration": None, "tracks": {}}
        self.result |= {"caption": None, "answer": None, "left_out": {}, "warnings": []}
        self._step: str | None = None
        self.share = 0.0

    def update(
        self, step: str | None = None, share: float = 0, fields: dict[str, Any] | None = None
    ) -> None:
        """Takes a worker's report of its progress, and of new `fields` of the result."""
        if step and step != self._step:
            self._step, self.share = step, 0
        self.share = max(self.share, round(share, 3))
        self.result |= fields or {}

    def as_json(self, partial: bool = False) -> dict[str, Any]:
        """The result is null until the job is done, unless a `partial` one is wanted."""
        is_running = self.state == "running" and self._step
        return {
            "id": self.id,
            "state": self.state,
            "progress": {"step": self._step, "share": self.share} if is_running else None,
            "made": list(self.result["tracks"]),
            "error": self.error and str(self.error),
            "result": self.result if partial or self.state == "done" else None,
        }


class Jobs:
    """Takes every video that the server is sent, and works on them in the order of their arrival.

    Attributes:
        unfinished: How many are arriving, waiting or being worked on.
    """

    def __init__(self, workers: Workers, options: ServerOptions) -> None:
        self._workers, self._options = workers, options
        self._slots = asyncio.Semaphore(MOST_RUNNING)
        self._jobs: dict[str, Job] = {}
        self.unfinished = 0

    async def submit(self, request: web.Request, work: Work = tasks.describe) -> Job:
        """Receives the request's video, and queues `work` on it."""
        if self.unfinished >= MOST_UNFINISHED:
            message = f"{MOST_UNFINISHED} videos are waiting already; try again later"
            raise ServingError(StatusCode.UNAVAILABLE, message)
        with ExitStack() as place:
            self.unfinished += 1
            place.callback(self._free_place)
            folder = place.enter_context(scratch_folder())
            upload = await receive(request, folder / "upload", self._options)
            job = Job(upload.name)
            job.task = asyncio.create_task(self._run(job, work, upload))
            job.task.add_done_callback(functools.partial(self._finish, job, place.pop_all()))
        self._jobs[job.id] = job
        return job

    def find(self, job_id: str) -> Job:
        if job_id not in self._jobs:
            raise web.HTTPNotFound(
                text="There is no such job. One is kept for an hour after it has ended, "
                "and not across a restart of the server."
            )
        return self._jobs[job_id]

    async def cancel(self, job: Job) -> None:
        """Returns once the work has stopped. A job that has ended stays as it is."""
        job.task.cancel()
        await asyncio.wait([job.task])

    def forget(self, job: Job) -> None:
        """Drops a job whose result nobody will ask for, and stops its work."""
        job.task.cancel()
        self._drop(job.id)

    async def close(self) -> None:
        await asyncio.gather(*map(self.cancel, list(self._jobs.values())))

    async def _run(self, job: Job, work: Work, upload: Upload) -> None:
        async with self._slots:
            job.state = "running"
            task = functools.partial(work, upload, self._options)
            returned = await self._workers.run(task, upload.name, job.update)
            job.result = returned or job.result  # `describe` reports its result as it goes.

    def _finish(self, job: Job, place: ExitStack, task: asyncio.Task[None]) -> None:
        job.error = None if task.cancelled() else task.exception()
        job.state = "cancelled" if task.cancelled() else "failed" if job.error else "done"
        place.close()
        asyncio.get_running_loop().call_later(KEPT_SECONDS, self._drop, job.id)
        finished = [job_id for job_id, other in self._jobs.items() if other.task.done()]
        for job_id in finished[:-MOST_FINISHED]:
            self._drop(job_id)

    def _free_place(self) -> None:
        self.unfinished -= 1

    def _drop(self, job_id: str) -> None:
        self._jobs.pop(job_id, None)


def job_routes(jobs: Jobs) -> list[web.RouteDef]:
    async def answer(job: Job) -> web.Response:
        try:
            await job.task  # If the caller hangs up, this cancels it.
        finally:
            jobs.forget(job)
        return web.json_response(job.result)

    async def describe(request: web.Request) -> web.Response:
        return await answer(await jobs.submit(request))

    async def timeline(request: web.Request) -> web.StreamResponse:
        if request.content_type != "application/octet-stream":
            raise invalid("Send the video as the body, with Content-Type: application/octet-stream")
        if request.headers.get("Accept") != _LINES:
            return await answer(await jobs.submit(request, tasks.timeline))
        job = await jobs.submit(request, functools.partial(tasks.timeline, illustrated=True))
        try:
            return await _stream_progress(request, job)
        finally:
            jobs.forget(job)

    async def start(request: web.Request) -> web.Response:
        job = await jobs.submit(request)
        return web.json_response(job.as_json(), status=202, headers={"Location": f"jobs/{job.id}"})

    async def poll(request: web.Request) -> web.Response:
        job, partial = jobs.find(request.match_info["id"]), request.query.get("partial") == "true"
        return web.json_response(job.as_json(partial), headers={"Cache-Control": "no-store"})

    async def cancel(request: web.Request) -> web.Response:
        await jobs.cancel(job := jobs.find(request.match_info["id"]))
        return web.json_response(job.as_json())

    return [
        web.post("/describe", describe),
        web.post("/timeline", timeline),
        web.post("/jobs", start),
        web.get("/jobs/{id}", poll),
        web.delete("/jobs/{id}", cancel),
    ]


async def _stream_progress(request: web.Request, job: Job) -> web.StreamResponse:
    """Sends lines of JSON: `progress` from 0 to 1, and last the `result` or `error`."""
    response = web.StreamResponse(headers={"Content-Type": _LINES})
    await response.prepare(request)

    async def send(**line: Any) -> None:
        await response.write(json.dumps(line).encode() + b"\n")

    with suppress(ConnectionError):  # The caller has hung up.
        while not job.task.done():
            await send(progress=job.share)
            await asyncio.wait([job.task], timeout=_SECONDS_BETWEEN_LINES)
        if error := job.task.exception():  # The status has been sent, so only a line can say it.
            await send(error=str(error))
        else:
            await send(result=job.result)
    return response
