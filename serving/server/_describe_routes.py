"""For applications: a whole video in and JSON out, at once or as a job. See static/openapi.yaml."""

import functools
from pathlib import Path
from typing import Any

import yaml
from aiohttp import web

from serving.server._jobs import Job, Jobs
from serving.server._upload import receive
from serving.server.core import Core


def describe_routes(core: Core, jobs: Jobs) -> list[web.RouteDef]:
    async def submit(request: web.Request) -> Job:
        return await jobs.submit(lambda path: receive(request, path, core.options))

    async def describe(request: web.Request) -> web.Response:
        job = await submit(request)
        try:
            await job.task  # If the caller hangs up, this cancels it.
        finally:
            jobs.forget(job.id)
        if job.error:
            raise job.error
        return web.json_response(job.result)

    async def start(request: web.Request) -> web.Response:
        job = await submit(request)
        return web.json_response(job.as_json(), status=202, headers={"Location": f"jobs/{job.id}"})

    async def poll(request: web.Request) -> web.Response:
        job, partial = jobs.find(request.match_info["id"]), request.query.get("partial") == "true"
        return web.json_response(job.as_json(partial), headers={"Cache-Control": "no-store"})

    async def cancel(request: web.Request) -> web.Response:
        await jobs.cancel(job := jobs.find(request.match_info["id"]))
        return web.json_response(job.as_json())

    async def health(_: web.Request) -> web.Response:
        version = max(core.registry.loaded, default=None)
        if version is None:
            raise web.HTTPServiceUnavailable(text="No version of the model is loaded")
        return web.json_response({"status": "ok", "version": version, "jobs": jobs.unfinished})

    async def openapi(_: web.Request) -> web.Response:
        return web.json_response(_description())

    return [
        web.post("/describe", describe),
        web.post("/jobs", start),
        web.get("/jobs/{id}", poll),
        web.delete("/jobs/{id}", cancel),
        web.get("/health", health),
        web.get("/openapi.json", openapi),
    ]


@functools.cache
def _description() -> Any:
    return yaml.safe_load((Path(__file__).parent / "static" / "openapi.yaml").read_bytes())
