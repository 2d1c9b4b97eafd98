"""`cutline serve` as a child process on free loopback ports."""

import re
import subprocess
import sys
from typing import Self

from pipeline.errors import CutlineError


class BackgroundServer:
    """Ready once constructed: `target` is its gRPC address and `url` its REST one."""

    def __init__(self, *flags: object) -> None:
        command = [sys.executable, "-m", "cutline", "serve", "--port=0", "--rest-api-port=0"]
        self.process = subprocess.Popen([*command, *map(str, flags)], stdout=subprocess.PIPE)
        assert self.process.stdout is not None
        ready = re.match(r"gRPC at (\S+), REST at (\S+)", self.process.stdout.readline().decode())
        if not ready:
            self.stop()
            raise CutlineError("the server did not start; it gave its reason on stderr")
        self.target, self.url = ready.groups()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def stop(self) -> None:
        """Lets the requests under way finish."""
        self.process.terminate()
        self.process.communicate()
