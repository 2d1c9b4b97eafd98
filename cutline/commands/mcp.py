import argparse
from pathlib import Path

import cutline
from pipeline.errors import require
from serving.library.searching import Catalogue


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--index", type=Path, metavar="PATH", help="what cutline index was given")


def run(flags: argparse.Namespace) -> None:
    require("mcp", "mcp")
    from serving.server.mcp import mcp_server

    with Catalogue(flags.index) as catalogue:
        mcp_server(catalogue, cutline.__version__).run("stdio")
