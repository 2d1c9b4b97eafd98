"""Checks `--describer URL` against the real llama.cpp server, which it starts on this machine.

MODEL and PROJECTOR are the two GGUF files of any vision-language model. For SmolVLM2, run
llama.cpp's convert_hf_to_gguf.py with and without --mmproj, after setting size.longest_edge to 512
in preprocessor_config.json. conda-forge's package llama.cpp has `llama-server`.
"""

import argparse
import logging
import os
import secrets
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path

import cutline
from serving.captioning.endpoint import KEY_VARIABLE, Endpoint


@contextmanager
def running(*command: object) -> Iterator[str]:
    """Yields the base address of a server that has loaded its model."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    arguments = [*map(str, command), "--host", "127.0.0.1", "--port", str(port)]
    with subprocess.Popen(arguments, stderr=subprocess.DEVNULL) as server:
        try:
            while not _is_healthy(port):
                assert server.poll() is None, f"{arguments[0]} stopped; run it to see why"
                time.sleep(1)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


def _is_healthy(port: int) -> bool:
    connection = HTTPConnection("127.0.0.1", port)
    try:
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    except ConnectionError:
        return False
    finally:
        connection.close()


def expect_error(words: str, work: Callable[[], object]) -> None:
    try:
        result = work()
    except cutline.CutlineError as error:
        assert words in str(error), error
        print(f"error, as expected: {error}")
    else:
        raise AssertionError(f"no error with {words!r}, but {result!r}")


def main(program: Path, model: Path, projector: Path, video: Path) -> None:
    key = secrets.token_hex(16)
    common = (program, "--model", model, "--ctx-size", 4096, "--threads", 1)
    with running(*common, "--mmproj", projector, "--api-key", key) as url:
        os.environ[KEY_VARIABLE] = "wrong"
        expect_error("refuses that key", lambda: cutline.load(describer=url).caption(video))
        os.environ[KEY_VARIABLE] = key
        for cue in cutline.load(describer=url).timeline(video).segments:
            print(cue)
        print(Endpoint(url).complete("What is the capital of France? Answer in one word."))
    with running(*common) as url:
        expect_error("image", lambda: cutline.load(describer=url).caption(video))


if __name__ == "__main__":
    flags = argparse.ArgumentParser(description=__doc__)
    for name in "program", "model", "projector", "video":
        flags.add_argument(name, type=Path, metavar=name.upper())
    logging.basicConfig(format="%(message)s")
    logging.getLogger("cutline").setLevel(logging.INFO)
    main(**vars(flags.parse_args()))
