"""The queue of uploaded videos, and what is known so far of each."""

import asyncio
import functools
import secrets
import shutil
import tempfile
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from aiohttp import web
from grpc import StatusCode

from serving.server._tasks import describe
from serving.server._upload import Upload
from serving.server._worker import Workers
from serving.server.options import ServerOptions
from serving.server.protocol import ServingError

MOST_UNFINISHED, MOST_FINISHED, KEPT_SECONDS = 16, 256, 3600


class Job:
    """One upload on its way to a result.

    Attributes:
        state: queued, running, and then done, failed or cancelled.
        result: Grows as the work goes on, a track at a time.
    """

    task: asyncio.Task[None]

    def __init__(self, name: str) -> None:
        self.id, self.state = secrets.token_hex(16), "queued"  # Who knows the id can read the job.
        self.error: ServingError | None = None
        self.result: dict[str, Any] = {"video": name, "duration": None, "tracks": {}}
        self.result |= {"caption": None, "answer": None, "left_out": {}, "warnings": []}
        self._step: str | None = None
        self._share = 0.0

    def note(
        self, step: str | None = None, share: float = 0, fields: dict[str, Any] | None = None
    ) -> None:
        """Takes a report of `_tasks.describe`."""
        if step and step != self._step:
            self._step, self._share = step, 0
        self._share = max(self._share, share)
        self.result |= fields or {}

    def as_json(self, partial: bool = False) -> dict[str, Any]:
        """The result is null until the job is done, unless a `partial` one is wanted."""
        is_running = self.state == "running" and self._step
        return {
            "id": self.id,
            "state": self.state,
            "progress": {"step": self._step, "share": round(self._share, 3)}
            if is_running
            else None,
            "made": list(self.result["tracks"]),
            "error": self.error and str(self.error),
            "result": self.result if partial or self.state == "done" else None,
        }


class Jobs:
    """Runs jobs in the order of their arrival, as many at once as `slots` lets in."""

    def __init__(self, workers: Workers, slots: asyncio.Semaphore, options: ServerOptions) -> None:
        self._workers, self._slots, self._options = workers, slots, options
        self._jobs: dict[str, Job] = {}
        self._folders: set[Path] = set()  # One for each job that is arriving or not finished.

    @property
    def unfinished(self) -> int:
        return len(self._folders)

    async def submit(self, receive: Callable[[Path], Awaitable[Upload]]) -> Job:
        """Queues the video that `receive` saves at the path that it is given."""
        if self.unfinished >= MOST_UNFINISHED:
            message = f"{MOST_UNFINISHED} videos are waiting already; try again later"
            raise ServingError(StatusCode.UNAVAILABLE, message)
        self._folders.add(folder := Path(tempfile.mkdtemp(prefix="cutline-")))
        try:
            upload = await receive(folder / "upload")
        except BaseException:
            self._remove(folder)
            raise
        job = Job(upload.name)
        job.task = asyncio.create_task(self._run(job, upload))
        job.task.add_done_callback(lambda _: self._finish(job, folder))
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

    def forget(self, job_id: str) -> None:
        self._jobs.pop(job_id, None)

    async def close(self) -> None:
        await asyncio.gather(*map(self.cancel, list(self._jobs.values())))

    async def _run(self, job: Job, upload: Upload) -> None:
        async with self._slots:
            job.state = "running"
            task = functools.partial(describe, upload, self._options)
            try:
                await self._workers.run(task, upload.name, job.note)
            except ServingError as error:
                job.error = error

    def _finish(self, job: Job, folder: Path) -> None:
        job.state = "cancelled" if job.task.cancelled() else "failed" if job.error else "done"
        self._remove(folder)
        asyncio.get_running_loop().call_later(KEPT_SECONDS, self.forget, job.id)
        finished = [job_id for job_id, other in self._jobs.items() if other.task.done()]
        for job_id in finished[:-MOST_FINISHED]:
            self.forget(job_id)

    def _remove(self, folder: Path) -> None:
        self._folders.remove(folder)
        shutil.rmtree(folder, ignore_errors=True)
