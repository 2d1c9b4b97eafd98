"""Hosts and keys, as servers and their clients check them."""

import ipaddress
import re

from pipeline.errors import CutlineError

_LONGEST_KEY = 1000  # Characters. Servers refuse longer headers.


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


def checked_key(text: str, source: str = "the key") -> str:
    """`text` without the space around it, if a header can carry it. An error names `source`."""
    key = text.strip()
    if not re.fullmatch(rf"[!-~]{{1,{_LONGEST_KEY}}}", key):
        raise CutlineError(
            f"{source}: a key is one word of up to {_LONGEST_KEY:,} ASCII letters, digits and signs"
        )
    return key
