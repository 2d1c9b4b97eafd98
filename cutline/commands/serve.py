import argparse
import asyncio
import functools
import logging
from dataclasses import fields
from pathlib import Path

from cutline.flags import add_describer_flags, exported_describer
from pipeline.errors import CutlineError, one_line
from pipeline.flags import whole_number
from serving.captioning.endpoint import Endpoint, is_url
from serving.library.database import default_index
from serving.library.searching import Catalogue
from serving.server.options import VARIABLE, ServerOptions, given_key
from trainer.export.saved_model import export_packaged, versions

log = logging.getLogger("cutline")
_SHORTEST_KEY = 12


def add_flags(parser: argparse.ArgumentParser) -> None:
    flag, port, count = parser.add_argument, whole_number(0, 65535), whole_number(1)
    flag("--model-base-path", type=Path, help="what push writes (default: the packaged model)")
    flag("--model-name", help="default: %(default)s")
    flag(
        "--index",
        type=Path,
        nargs="?",
        const=default_index(),
        metavar="PATH",
        help="let the page search and play this index's videos (with no PATH, the default index)",
    )
    flag("--runtime", choices=("embedded", "tensorflow-serving"), default="embedded")
    flag("--host", help="default: %(default)s; 0.0.0.0 lets in other machines that have the key")
    flag("--key-file", type=Path, help=f"ask clients for the key in it (default: ${VARIABLE})")
    flag("--port", type=port, help="for gRPC (default: %(default)s; 0 picks a free one)")
    flag("--rest-api-port", type=port, help="for REST and the page (default: %(default)s)")
    flag("--keep-versions", type=count, metavar="N", help="serve the newest N (default: 1)")
    flag("--label", type=_label, action="append", default=[], metavar="NAME=VERSION")
    flag("--max-batch-size", type=count, metavar="N", help="videos (default: %(default)s)")
    flag("--batch-timeout-ms", type=whole_number(0), help="wait this long for one more request")
    flag("--max-queue", type=count, metavar="N", help="refuse beyond N waiting videos")
    flag("--max-upload-mb", type=count, metavar="N", help="of one video (default: %(default)s)")
    flag("--max-upload-minutes", type=count, metavar="N", help="default: %(default)s")
    flag("--tls-cert", type=Path, metavar="PEM")
    flag("--tls-key", type=Path, metavar="PEM")
    add_describer_flags(parser)
    parser.set_defaults(**{**vars(ServerOptions(Path())), "model_base_path": None})


def run(flags: argparse.Namespace) -> int:
    flags.key = given_key(flags.key_file)
    if flags.key and len(flags.key) < _SHORTEST_KEY:
        raise CutlineError(
            f"{flags.key_file or VARIABLE}: a key of under {_SHORTEST_KEY} characters can be "
            "guessed; make one with openssl rand -hex 16"
        )
    if flags.index:
        if flags.runtime != "embedded":
            raise CutlineError("--index is for the page, which only the embedded server has")
        Catalogue(flags.index).close()  # Refuses a wrong path before a model is exported.
    base = _base_path(flags)
    if not versions(base):
        raise CutlineError(f"{base}: no numbered version in it; cutline push writes one")
    given = {
        field.name: getattr(flags, field.name) for field in fields(ServerOptions) if field.init
    }
    options = ServerOptions(**{**given, "model_base_path": base, "labels": dict(flags.label)})
    if flags.runtime == "tensorflow-serving":
        from serving.rollout import tensorflow_serving

        return tensorflow_serving.run(options, _announce)
    from serving.server.lifecycle import serve

    key = options.key if options.key_was_made else None
    asyncio.run(serve(options, functools.partial(_announce, key=key)))
    return 0


def _announce(grpc: str, rest: str, key: str | None = None) -> None:
    print(f"gRPC at {grpc}, REST at {rest}" + (f" with the key {key}" if key else ""), flush=True)


def _base_path(flags: argparse.Namespace) -> Path:
    base: Path | None = flags.model_base_path
    if is_url(flags.describer):  # It captions uploads. A signature needs a graph.
        if flags.runtime != "embedded" or flags.detail or flags.prompt is not None:
            raise CutlineError("--describer URL takes no --runtime, --detail or --prompt here")
        name = Endpoint(flags.describer, flags.describer_model).model
        log.info(
            "note: %s captions uploads; gRPC and :predict use the served model", one_line(name)
        )
        flags = argparse.Namespace(**{**vars(flags), "describer": None, "describer_model": None})
    if base and (flags.describer or flags.detail or flags.prompt is not None):
        raise CutlineError("name one model: --model-base-path or --describer")
    if base and (base != Path("packaged") or versions(base)):
        return base
    return (exported_describer(flags) or export_packaged()).parent


def _label(text: str) -> tuple[str, int]:
    name, _, version = text.rpartition("=")
    if not name:
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=VERSION")
    return name, whole_number(0)(version)
