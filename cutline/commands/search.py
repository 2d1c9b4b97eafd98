import argparse
import json
import logging
from pathlib import Path

from pipeline.errors import CutlineError, one_line
from pipeline.flags import whole_number
from serving.captioning.formats import clock
from serving.library.results import Moment
from serving.library.searching import MAX_TOP, Catalogue, check_text

log = logging.getLogger("cutline")


def add_flags(parser: argparse.ArgumentParser) -> None:
    flag = parser.add_argument
    flag("texts", nargs="*", metavar="TEXT", help='one query, in quotes: "a dog on a beach"')
    flag("--like", action="append", default=[], metavar="PICTURE", help="search for this picture")
    flag("--index", type=Path, metavar="PATH", help="what cutline index was given")
    flag("--top", type=whole_number(1, MAX_TOP), default=10, metavar="N", help="default: 10")
    flag("--format", choices=("text", "json"), default="text")


def run(flags: argparse.Namespace) -> None:
    if not flags.texts and not flags.like:
        raise CutlineError('say what to look for: cutline search "a dog", or --like PICTURE')
    for text in flags.texts:
        check_text(text)
    with Catalogue(flags.index) as catalogue:
        for text in flags.texts:
            _print(text, catalogue.search(text, flags.top), flags)
        for picture in flags.like:
            _print(picture, catalogue.search_like(Path(picture), flags.top), flags)


def _print(query: str, moments: list[Moment], flags: argparse.Namespace) -> None:
    if not moments:
        log.warning("warning: the index holds no videos; cutline index FOLDER adds them")
    for moment in moments:
        if flags.format == "json":
            fields = {name: getattr(moment, name) for name in ("start", "end", "caption", "score")}
            print(
                json.dumps(
                    {"query": query, "video": str(moment.video), **fields}, ensure_ascii=False
                )
            )
        else:
            label = [query] if len(flags.texts) + len(flags.like) > 1 else []
            span = clock(moment.start), clock(moment.end)
            cells = *label, f"{moment.score:.3f}", moment.video, *span, moment.caption
            print("\t".join(map(one_line, cells)))
