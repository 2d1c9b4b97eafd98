"""How a server is set up, and the key that it and its clients are given."""

import os
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from pipeline.text_files import read_text
from serving.addresses import checked_key, is_loopback

VARIABLE = "CUTLINE_KEY"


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
    describer_model: str | None = None
    max_upload_mb: int = 1024
    max_upload_minutes: int = 30
    key_was_made: bool = field(default=False, init=False)

    def __post_init__(self) -> None:
        if not self.key and not is_loopback(self.host):
            object.__setattr__(self, "key", secrets.token_hex(16))
            object.__setattr__(self, "key_was_made", True)

    def address(self, port: int) -> str:
        return f"[{self.host}]:{port}" if ":" in self.host else f"{self.host}:{port}"


def given_key(file: Path | None) -> str | None:
    """The key in `file`, or else the one in the environment, or None if neither has one."""
    if file:
        return checked_key(read_text(file), str(file))
    return checked_key(text, VARIABLE) if (text := os.environ.get(VARIABLE)) else None
