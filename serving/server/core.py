"""Keeps the right versions of a model loaded, and answers the protocol's three calls with them."""

import asyncio
import ctypes
import gc
import logging
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from grpc import StatusCode
from tensorflow_serving.apis import get_model_metadata_pb2, get_model_status_pb2, model_pb2
from tensorflow_serving.apis.get_model_status_pb2 import ModelVersionStatus

from pipeline.errors import CutlineError, one_line
from serving.server.batcher import Batcher, Metrics
from serving.server.options import ServerOptions
from serving.server.protocol import Arrays, ServingError, invalid
from serving.server.servable import DEFAULT_SIGNATURE, NoMemoryError, Servable
from trainer.export.saved_model import versions

log = logging.getLogger("cutline")
_SECONDS_UNTIL_RETRY = 60  # For a version that found too little memory.


class Registry:
    """Follows a base path: loads a new version before it drops the old, and skips a broken one.

    It is used from the event loop alone, so it needs no lock.
    """

    def __init__(self, options: ServerOptions) -> None:
        self._options = options
        self.loaded: dict[int, Servable] = {}
        self.statuses: dict[int, Any] = {}
        self._users: Counter[int] = Counter()
        self._failed: dict[int, object] = {}
        self._retry_at: dict[int, float] = {}
        self._was_used = False

    @contextmanager
    def use(self, spec: Any) -> Iterator[tuple[int, Servable]]:
        """The version that a ModelSpec asks for, kept loaded until the block ends."""
        if not spec.name:
            raise invalid("Missing ModelSpec name")
        choice = spec.WhichOneof("version_choice")
        if choice == "version_label" and spec.version_label not in self._options.labels:
            raise invalid(f"Unrecognized servable version label: {spec.version_label}")
        if choice:
            version = self._options.labels.get(spec.version_label, spec.version.value)
            wanted = f"Specific({spec.name}, {version})"
        else:
            version, wanted = max(self.loaded, default=-1), f"Latest({spec.name})"
        if spec.name != self._options.model_name or version not in self.loaded:
            raise ServingError(StatusCode.NOT_FOUND, f"Servable not found for request: {wanted}")
        self._users[version] += 1
        self._was_used = True
        try:
            yield version, self.loaded[version]
        finally:
            self._users[version] -= 1

    async def refresh(self) -> None:
        """Serves the newest whole versions and the labelled ones. With none on disk, holds on."""
        wanted: list[int] = []
        for version, folder in versions(self._options.model_base_path).items():
            needed = len(wanted) < self._options.keep_versions
            if (needed or version in self._options.labels.values()) and (
                version in self.loaded or await self._load(version, folder)
            ):
                wanted.append(version)
        for version in self.loaded.keys() - wanted if wanted else ():
            await self._unload(version)
        if self._was_used and not self._users.total():
            self._was_used = False
            await asyncio.to_thread(_return_memory)

    async def _load(self, version: int, folder: Path) -> bool:
        # A version that was still being copied gets another try once its files change.
        files = [(path, path.stat().st_mtime_ns) for path in sorted(folder.rglob("*"))]
        if self._failed.get(version) == files or time.monotonic() < self._retry_at.get(version, 0):
            return False
        self._set(version, "LOADING")
        try:
            made = [await asyncio.to_thread(Servable, folder)]
        except CutlineError as error:
            if folder.exists():
                self._note_failure(version, files, error)
            else:
                self._set(version, "END")
            return False
        if not folder.exists():  # It was withdrawn while it loaded.
            await asyncio.to_thread(_free, made)
            self._set(version, "END")
            return False
        self.loaded[version] = made.pop()
        log.info("Serving version %d", version)
        self._set(version, "AVAILABLE")
        return True

    def _note_failure(self, version: int, files: object, error: CutlineError) -> None:
        log.error("error: version %d is not served: %s", version, one_line(error))
        if isinstance(error, NoMemoryError):
            self._retry_at[version] = time.monotonic() + _SECONDS_UNTIL_RETRY
            self._set(version, "END", str(error), "RESOURCE_EXHAUSTED")
        else:
            self._failed[version] = files
            self._set(version, "END", str(error), "DATA_LOSS")

    async def _unload(self, version: int) -> None:
        retired = [self.loaded.pop(version)]
        self._set(version, "UNLOADING")
        while self._users[version]:
            await asyncio.sleep(0.05)
        await asyncio.to_thread(_free, retired)
        self._set(version, "END")

    def _set(self, version: int, state: str, error: str = "", code: str = "OK") -> None:
        status = {"error_code": code, "error_message": error}
        self.statuses[version] = ModelVersionStatus(version=version, state=state, status=status)


def _free(retired: list[Servable]) -> None:
    retired.pop().close()
    _return_memory()


def _return_memory() -> None:
    """Gives the system back what a graph or large requests took. The allocator would keep it."""
    gc.collect()  # Graphs and failed requests are full of reference cycles.
    with suppress(AttributeError, OSError, TypeError):  # Only glibc has this, or needs it.
        ctypes.CDLL(None).malloc_trim(0)


class Core:
    """Predict, GetModelMetadata and GetModelStatus, whether they come by gRPC or REST."""

    def __init__(self, options: ServerOptions) -> None:
        self.options, self.metrics, self.registry = options, Metrics(), Registry(options)
        self._batcher = Batcher(options, self.metrics)
        self.metrics.version.set_function(lambda: max(self.registry.loaded, default=0))

    async def predict(
        self,
        spec: Any,
        read_inputs: Callable[[Any], Arrays],
        timeout: float | None = None,
        output_filter: Sequence[str] = (),
    ) -> tuple[Arrays, Any]:
        """The outputs, and the ModelSpec that gave them. `read_inputs` gets the SignatureDef."""
        started, status = time.monotonic(), StatusCode.CANCELLED
        deadline = started + (float("inf") if timeout is None else timeout)
        name = spec.signature_name or DEFAULT_SIGNATURE
        try:
            with self.registry.use(spec) as (version, servable):
                signature = servable.signature(name)
                _check_filter(output_filter, signature)
                inputs = read_inputs(signature)
                servable.check(name, inputs)
                outputs = await self._batcher.run(servable, name, inputs, deadline)
            status = StatusCode.OK
        except ServingError as error:
            status = error.code
            raise
        finally:
            self.metrics.requests.labels(status.name).inc()
            self.metrics.seconds.observe(time.monotonic() - started)
        used = model_pb2.ModelSpec(name=spec.name, version={"value": version}, signature_name=name)
        return {key: outputs[key] for key in output_filter or outputs}, used

    def signatures(self, spec: Any) -> tuple[Any, Any]:
        """A SignatureDefMap, and the ModelSpec that it belongs to."""
        with self.registry.use(spec) as (version, servable):
            found = get_model_metadata_pb2.SignatureDefMap(signature_def=servable.signatures)
        return found, model_pb2.ModelSpec(name=spec.name, version={"value": version})

    def status(self, spec: Any) -> Any:
        """As in TF Serving, a label here selects nothing: every version is listed."""
        if not spec.name:
            raise invalid("Missing ModelSpec name")
        statuses = self.registry.statuses if spec.name == self.options.model_name else {}
        wanted = "any versions"
        if spec.HasField("version"):
            statuses = {n: status for n, status in statuses.items() if n == spec.version.value}
            wanted = f"version {spec.version.value}"
        if not statuses:
            raise ServingError(
                StatusCode.NOT_FOUND, f"Could not find {wanted} of model {spec.name}"
            )
        newest_first = [statuses[version] for version in sorted(statuses, reverse=True)]
        return get_model_status_pb2.GetModelStatusResponse(model_version_status=newest_first)


def _check_filter(output_filter: Sequence[str], signature: Any) -> None:
    for n, alias in enumerate(output_filter):
        if alias not in signature.outputs:
            raise invalid(f"output tensor alias not found in signature: {alias}")
        if alias in output_filter[:n]:
            raise invalid(f"duplicate output tensor alias: {alias}")
