"""The embedded server's memory, round after round of large, refused and abandoned requests."""

import argparse
import socket
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import psutil

from serving.server.background import BackgroundServer
from serving.server.client import Client
from serving.server.protocol import ServingError

MEGABYTES = 40


def request(target: str, jpeg: bytes, timeout: float) -> str:
    """One frame, with padding that makes the request large."""
    frames = np.array([[jpeg, *[bytes(1 << 20)] * MEGABYTES]], object)
    with Client(target, timeout=timeout, retries=0) as client:
        try:
            client.predict("serving_default", {"frames": frames, "frame_count": np.int32([1])})
        except ServingError as error:
            return error.code.name
    return "OK"


def broken_upload(url: str) -> str:
    address = urlsplit(url)
    head = f"POST /v1/models/cutline:predict HTTP/1.1\r\nHost: {address.netloc}\r\n"
    with socket.create_connection((address.hostname, address.port)) as connection:
        connection.sendall(f"{head}Content-Length: {MEGABYTES << 20}\r\n\r\n".encode())
        connection.sendall(bytes(MEGABYTES << 19))
    return "hung up"


def main(video: Path, base: Path | None, rounds: int) -> None:
    with BackgroundServer(*(["--model-base-path", base] if base else [])) as server:
        process, outcomes = psutil.Process(server.process.pid), Counter[str]()
        with Client(server.target) as client:
            client.caption(video)
            jpeg = client.contract.sampling.jpegs(video)[0]
        print(f"at the start: {process.memory_info().rss / 1e6:.0f} MB")
        calls = 2 * [(jpeg, 60.0), (b"no picture", 60.0), (jpeg, 0.1)]
        for number in range(1, rounds + 1):
            with ThreadPoolExecutor(8) as pool:
                begun = [pool.submit(request, server.target, *call) for call in calls]
                begun += [pool.submit(broken_upload, server.url) for _ in range(2)]
            outcomes.update(future.result() for future in begun)
            time.sleep(3)
            print(f"after round {number}: {process.memory_info().rss / 1e6:.0f} MB")
    print(dict(outcomes))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", type=Path)
    parser.add_argument("--model-base-path", type=Path, help="in place of the packaged model")
    parser.add_argument("--rounds", type=int, default=10)
    flags = parser.parse_args()
    main(flags.video, flags.model_base_path, flags.rounds)
