"""The `cutline` command. Only the module of the command that is called is imported."""

import argparse
import importlib
import io
import sys

import cutline
from pipeline.errors import run_command
from pipeline.flags import Parser
from trainer.startup.quiet import quieten_tensorflow

# Each command's module has `add_flags(parser)` and `run(flags)`.
COMMANDS = {
    "caption": "describe videos in a sentence, or part by part",
    "describe": "write down what is said, shown and written in a video, or narrate it",
    "index": "build or update the index of a folder's videos",
    "search": "find the moments in an index that fit a text or a picture",
    "ask": "answer a question about a video or an index, with the passages that bear on it",
    "mcp": "give an assistant an index, read-only, over the Model Context Protocol",
    "catalogue": "list every scene of every video in an index",
    "label": "have the describer write a captions file for a folder of videos",
    "train": "train, score and export a model (python -m trainer.task)",
    "recipes": "list what --recipe can name",
    "reproduce": "run a table of one of the papers, and print it beside theirs",
    "boundaries": "say how many boundaries a model finds, where, and how near to cuts",
    "inspect": "count and check a dataset",
    "preprocess": "turn a dataset's videos and captions into TFRecords",
    "evaluate": "score captions against references",
    "report": "draw jobs' curves, scores and clips on one page",
    "export": "write a job's model as a SavedModel",
    "push": "publish a job's model as the next version, if it is no worse",
    "rollback": "withdraw the newest version",
    "serve": "serve a model over TensorFlow Serving's gRPC and REST protocols",
    "query": "caption videos through a server",
    "doctor": "say what this machine has, and how to get the rest",
}


def main(arguments: list[str] | None = None) -> int:
    quieten_tensorflow(own_process=arguments is None)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace", line_buffering=True)
    return run_command(lambda: _dispatch(sys.argv[1:] if arguments is None else arguments))


def _dispatch(arguments: list[str]) -> int | None:
    parser = Parser(prog="cutline", description="Video in, sentence out.")
    parser.add_argument("--version", action="version", version=f"cutline {cutline.__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    parsers = {n: commands.add_parser(n, help=h, description=h) for n, h in COMMANDS.items()}
    name = parser.parse_args(arguments[:1], argparse.Namespace()).command
    module = importlib.import_module(
        "trainer.task" if name == "train" else f"cutline.commands.{name}"
    )
    module.add_flags(parsers[name])
    if getattr(module, "PASSES_ON_UNKNOWN_FLAGS", False):
        flags, unknown = parsers[name].parse_known_args(arguments[1:])
        flags.unknown = unknown
    else:
        flags = parsers[name].parse_intermixed_args(arguments[1:])
    status: int | None = module.run(flags)
    return status
