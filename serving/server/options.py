"""How a server is set up, and the keys and addresses that it and its clients are given."""

import ipaddress
import os
import re
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from pipeline.errors import CutlineError
from pipeline.text_files import read_text

VARIABLE = "CUTLINE_KEY"
_LONGEST = 1000


@dataclass(frozen=True)
class ServerOptions:
    """The flags of `cutline serve`, whose --help explains each.

    A server that other machines can reach always has a `key`: if none is given, one is made.
    """

    model_base_path: Path
    model_name: str = "cutline"
    host: str = "127.0.0.1"
    port: int = 8500
    rest_api_port: int = 8501
    keep_versions: int = 1
    labels: Mapping[str, int] = field(default_factory=dict)
    max_batch_size: int = 32
    batch_timeout_ms: int = 5
    max_queue: int = 256
    tls_cert: Path | None = None
    tls_key: Path | None = None
    index: Path | None = None
    key: str | None = field(default=None, repr=False)
    describer: str | None = None
    max_upload_mb: int = 1024
    max_upload_minutes: int = 30
    key_was_made: bool = field(default=False, init=False)

    def __post_init__(self) -> None:
        if not self.key and not is_loopback(self.host):
            object.__setattr__(self, "key", secrets.token_hex(16))
            object.__setattr__(self, "key_was_made", True)

    def address(self, port: int) -> str:
        return f"[{self.host}]:{port}" if ":" in self.host else f"{self.host}:{port}"


def host_of(address: str) -> str:
    """Returns the host of HOST, HOST:PORT or [HOST]:PORT, and "" for anything else."""
    found = re.fullmatch(r"(?:\[([0-9a-f:.]+)\]|([\w.-]+))(?::\d+)?", address.lower())
    return found[1] or found[2] if found else ""


def is_loopback(host: str) -> bool:
    """Whether only this machine can be meant. A name server may send any other name elsewhere."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def given_key(file: Path | None) -> str | None:
    """The key in `file`, or else the one in the environment, or None if neither has one."""
    if file:
        return checked_key(read_text(file), str(file))
    return checked_key(text, VARIABLE) if (text := os.environ.get(VARIABLE)) else None


def checked_key(text: str, source: str = "the key") -> str:
    """`text` without the space around it, if a header can carry it. An error names `source`."""
    key = text.strip()
    if not re.fullmatch(rf"[!-~]{{1,{_LONGEST}}}", key):
        raise CutlineError(
            f"{source}: a key is one word of up to {_LONGEST:,} ASCII letters, digits and signs"
        )
    return key
