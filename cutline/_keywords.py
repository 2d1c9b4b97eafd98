"""The keywords of `cutline.train`. They go through the command's parser, so the two agree."""

import os
from collections.abc import Iterator, Mapping
from typing import Any

from pipeline.flags import Parser
from trainer import task
from trainer.job.request import Request


def request_of(keywords: Mapping[str, Any]) -> Request:
    flags = dict(keywords)
    if not flags.pop("export", True):
        flags["no_export"] = True
    if sentences := flags.pop("sentences", None):  # The name that Request has for that file.
        flags["captions_only"] = sentences
    parser = Parser(prog="cutline train")
    task.add_flags(parser)
    arguments = [one for name, value in flags.items() for one in _arguments(name, value)]
    return task.request_from(parser.parse_args(arguments))


def _arguments(name: str, value: Any) -> Iterator[str]:
    flag = "--" + name.replace("_", "-")
    if value is True:
        yield flag
    elif isinstance(value, Mapping | list | tuple):
        for one in value.items() if isinstance(value, Mapping) else value:
            yield f"{flag}={one if isinstance(one, str) else _pair(*one)}"
    elif value is not None and value is not False and value != "":
        yield f"{flag}={os.fspath(value) if isinstance(value, os.PathLike) else value}"


def _pair(name: str, path: str | os.PathLike[str] | None) -> str:
    return name if path is None else f"{name}={os.fspath(path)}"
