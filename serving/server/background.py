"""`cutline serve` as a child process on free ports."""

import re
import subprocess
import sys
from typing import Self

from pipeline.errors import CutlineError


class BackgroundServer:
    """Ready once constructed: `target` is its gRPC address and `url` its REST one.

    `key` is the one that the server made, if it was given `--host` and no key.
    """

    def __init__(self, *flags: object) -> None:
        command = [sys.executable, "-m", "cutline", "serve", "--port=0", "--rest-api-port=0"]
        self.process = subprocess.Popen([*command, *map(str, flags)], stdout=subprocess.PIPE)
        assert self.process.stdout is not None
        line = self.process.stdout.readline().decode()
        ready = re.match(r"gRPC at (\S+), REST at (\S+)(?: with the key (\S+))?", line)
        if not ready:
            self.stop()
            raise CutlineError("the server did not start; it gave its reason on stderr")
        self.target, self.url, self.key = ready.groups()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def stop(self) -> None:
        """Lets the requests under way finish."""
        self.process.terminate()
        self.process.communicate()
