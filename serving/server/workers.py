"""Runs the work on a video in a child process, so that cancelling it is a kill.

A thread could not be stopped inside a decoder or a recogniser, and a file that crashes one would
take the server with it. The model stays in the server: a child sends its calls up a pipe.
"""

import asyncio
import fcntl
import logging
import multiprocessing
import os
import shutil
import signal
import tempfile
import threading
import time
import traceback
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, TypeVar

from grpc import StatusCode

from pipeline.errors import CutlineError
from serving.server.protocol import Arrays, ServingError, invalid

log = logging.getLogger("cutline")
T = TypeVar("T")
Predict = Callable[[str, Arrays], Awaitable[tuple[Arrays, int]]]
_IDLE_SECONDS = 60  # Then a worker ends, and gives back the memory of the networks that it loaded.
_PIPES_TO_START = 5  # Starting a worker opens four pipes at once, and its video is one more file.
_SCRATCH_PREFIX = "cutline-work-"


class Channel:
    """The server, as a task in a worker sees it."""

    def __init__(self, pipe: Connection) -> None:
        self._pipe, self._lock = pipe, threading.Lock()  # A decoding thread may report too.

    def predict(self, signature: str, inputs: Arrays) -> tuple[Arrays, int]:
        """Returns the served model's outputs and its version."""
        with self._lock:
            self._pipe.send(("predict", (signature, inputs)))
            kind, reply = self._pipe.recv()
        if kind == "refused":
            raise ServingError(*reply)
        outputs, version = reply
        return outputs, version

    def report(self, **news: Any) -> None:
        with self._lock:
            self._pipe.send(("report", news))

    def report_count(self, done: int, total: int) -> None:
        self.report(share=done / total)


class Workers:
    """Starts a worker for each task, or takes one that an earlier task has left idle."""

    def __init__(self, predict: Predict) -> None:
        self._predict = predict
        self._idle: dict[_Worker, asyncio.TimerHandle] = {}

    async def run(
        self, task: Callable[[Channel], T], name: str, on_report: Callable[..., object] = dict
    ) -> T:
        """Returns what `task` does, which must be picklable. Cancel the call to kill the task.

        Args:
            name: Of what the task works on, for messages.
            on_report: Is given the keywords of each `Channel.report`.

        Raises:
            ServingError: However the task fails.
        """
        try:
            worker = self._take()
        except OSError as error:
            raise _out_of_resources(error) from None
        try:
            kind, value = await self._converse(worker, task, on_report)
        except (EOFError, ConnectionError):
            worker.kill()
            kind, value = "crashed", "its process ended, perhaps for lack of memory"
        except Exception:  # In the server's half of the work.
            worker.kill()
            kind, value = "crashed", traceback.format_exc()
        except asyncio.CancelledError:
            worker.kill()
            raise
        else:
            loop = asyncio.get_running_loop()
            self._idle[worker] = loop.call_later(_IDLE_SECONDS, self._retire, worker)
        if kind == "refused":
            raise ServingError(*value)
        if kind == "crashed":
            log.error("error: the work on %r failed: %s", name, value)
            message = f"The server failed on {name}. Try again; its log says more."
            raise ServingError(StatusCode.INTERNAL, message)
        result: T = value
        return result

    def check(self) -> None:
        """Raises ServingError if the process may open too few files to start a worker."""
        try:
            with ExitStack() as opened:
                for _ in range(_PIPES_TO_START):
                    for end in os.pipe():
                        opened.callback(os.close, end)
        except OSError as error:
            raise _out_of_resources(error) from None

    def close(self) -> None:
        for worker in list(self._idle):
            self._retire(worker)

    def _take(self) -> "_Worker":
        while self._idle:
            worker, timer = self._idle.popitem()
            timer.cancel()
            if worker.process.is_alive():
                return worker
            worker.kill()
        return _Worker()

    def _retire(self, worker: "_Worker") -> None:
        self._idle.pop(worker).cancel()
        worker.kill()

    async def _converse(
        self, worker: "_Worker", task: Callable[[Channel], Any], on_report: Callable[..., object]
    ) -> tuple[str, Any]:
        """Answers the task's calls, and returns its last message."""
        worker.pipe.send(task)
        while True:
            kind, value = await worker.receive()
            if kind == "report":
                on_report(**value)
            elif kind == "predict":
                try:
                    worker.pipe.send(("outputs", await self._predict(*value)))
                except ServingError as error:
                    worker.pipe.send(_refusal(error))
            else:
                return kind, value


class _Worker:
    def __init__(self) -> None:
        context = multiprocessing.get_context("spawn")  # A fork would copy TensorFlow's threads.
        self.pipe, theirs = context.Pipe()
        self.process = context.Process(target=_work, args=[theirs], daemon=True)
        with theirs:
            self.process.start()

    async def receive(self) -> tuple[str, Any]:
        loop, readable = asyncio.get_running_loop(), asyncio.Event()
        loop.add_reader(self.pipe, readable.set)
        try:
            await readable.wait()
        finally:
            loop.remove_reader(self.pipe)
        kind, value = self.pipe.recv()
        return kind, value

    def kill(self) -> None:
        self.process.kill()
        self.process.join()
        self.process.close()  # Otherwise its two descriptors stay open until it is collected.
        self.pipe.close()


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Yields a temporary folder, and holds a lock on it that tells it from an abandoned one."""
    with ExitStack() as stack:
        try:
            made = Path(tempfile.mkdtemp(prefix="cutline-"))
            stack.callback(shutil.rmtree, made, ignore_errors=True)
            with suppress(OSError):  # Some network disks have no locks, and are then not swept.
                stack.enter_context(_locked(made))
            folder = made.rename(made.with_name(made.name.replace("cutline-", _SCRATCH_PREFIX, 1)))
        except OSError as error:
            raise _out_of_resources(error) from None
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        yield folder


def remove_abandoned_folders() -> None:
    """Removes the scratch folders of servers that were killed."""
    for folder in Path(tempfile.gettempdir()).glob(f"{_SCRATCH_PREFIX}*"):
        with suppress(OSError), _locked(folder):  # It may be in use, or another user's.
            shutil.rmtree(folder)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)


def _out_of_resources(error: OSError) -> ServingError:
    message = f"The server cannot take on work now ({error.strerror}); try again later"
    return ServingError(StatusCode.UNAVAILABLE, message)


def _end_with_the_server() -> None:
    """In a worker: waits until the server has gone, removes what it left, and exits."""
    if server := multiprocessing.parent_process():
        server.join()
        time.sleep(0.5)  # The system may free the server's locks a moment after its pipes.
        remove_abandoned_folders()
        os._exit(1)


def _work(pipe: Connection) -> None:
    threading.Thread(target=_end_with_the_server).start()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The server lets the work under way finish.
    with suppress(EOFError, ConnectionError):  # The server has gone.
        while task := pipe.recv():
            try:
                pipe.send(("result", task(Channel(pipe))))
            except CutlineError as error:
                pipe.send(_refusal(error))
            except Exception:
                pipe.send(("crashed", traceback.format_exc()))


def _refusal(error: CutlineError) -> tuple[str, tuple[StatusCode, str]]:
    refusal = error if isinstance(error, ServingError) else invalid(str(error))
    return "refused", (refusal.code, str(refusal))
