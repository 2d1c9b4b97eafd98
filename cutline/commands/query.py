import argparse
from pathlib import Path

from cutline.captioning import caption_all
from cutline.captioning.options import add_output_flags
from pipeline.flags import positive_number, whole_number
from serving.server.client import TIMEOUT, Client
from serving.server.options import VARIABLE, given_key


def add_flags(parser: argparse.ArgumentParser) -> None:
    add_output_flags(parser)
    flag, which = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
    flag("--target", default="localhost:8500", metavar="HOST:PORT", help="default: %(default)s")
    flag("--model-name", default="cutline")
    which("--model-version", type=whole_number(0), metavar="N", help="in place of the newest")
    which("--label", help="the version with this label")
    flag(
        "--timeout",
        type=positive_number,
        default=TIMEOUT,
        help="seconds for each request (default: %(default)g)",
    )
    flag("--ca-cert", type=Path, metavar="PEM", help="use TLS, and trust this certificate")
    flag(
        "--key-file",
        type=Path,
        help=f"send the key in it (default: ${VARIABLE}, over TLS or to this machine only)",
    )


def run(flags: argparse.Namespace) -> int:
    with Client(
        flags.target,
        flags.model_name,
        version=flags.model_version,
        label=flags.label,
        timeout=flags.timeout,
        ca_cert=flags.ca_cert,
        key=flags.key_file and given_key(flags.key_file),
        style=flags.style,
    ) as client:
        return caption_all(client, flags)
