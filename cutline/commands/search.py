import argparse
import json
import logging
from collections.abc import Iterator
from pathlib import Path

from cutline.clips import add_editing_flags, save_clips
from pipeline.errors import CutlineError, one_line
from pipeline.flags import whole_number
from pipeline.outputs import add_overwrite_flag
from serving.library.results import Moment
from serving.library.searching import MAX_TOP, Catalogue, check_text
from tracks.cues import clock
from tracks.formats.edit_lists import EDIT_LISTS, edit_list
from tracks.formats.footage import Clip

log = logging.getLogger("cutline")
_FIELDS = "start", "end", "caption", "score", "fits", "matched", "quote"


def add_flags(parser: argparse.ArgumentParser) -> None:
    flag = parser.add_argument
    flag("texts", nargs="*", metavar="TEXT", help='one query, in quotes: "a dog on a beach"')
    flag("--like", action="append", default=[], metavar="PICTURE", help="search for this picture")
    flag("--index", type=Path, metavar="PATH", help="what cutline index was given")
    flag("--video", type=Path, metavar="FILE", help="search only this video of the index")
    flag("--top", type=whole_number(1, MAX_TOP), default=10, metavar="N", help="default: 10")
    flag("--only-fitting", action="store_true", help="leave out what is merely the nearest")
    flag("--format", choices=("text", "json", *EDIT_LISTS), default="text")
    add_editing_flags(parser)
    add_overwrite_flag(parser)


def run(flags: argparse.Namespace) -> int:
    if not flags.texts and not flags.like:
        raise CutlineError('say what to look for: cutline search "a dog", or --like PICTURE')
    for text in flags.texts:
        check_text(text)
    clips = []
    with Catalogue(flags.index) as catalogue:
        for query, moments in _results(catalogue, flags):
            if not moments and not catalogue.videos(limit=1):
                log.warning("warning: the index holds no videos; cutline index FOLDER adds them")
            elif not any(moment.fits for moment in moments):
                rest = "; these are the nearest" if moments else ""
                log.info('Nothing fits "%s"%s', one_line(query), rest)
            clips += [_clip(query, moment) for moment in moments]
            for moment in moments if flags.format not in EDIT_LISTS else ():
                print(_line(query, moment, flags))
    if flags.format in EDIT_LISTS and (clips or flags.format == "csv"):
        print(edit_list(clips, flags.format, handles=flags.handles), end="")
    failed = save_clips(clips, flags) if flags.clips and clips else 0
    return 0 if not failed else 1 if failed < len(clips) else 2


def _results(catalogue: Catalogue, flags: argparse.Namespace) -> Iterator[tuple[str, list[Moment]]]:
    video = catalogue.video_named(flags.video) if flags.video else None
    options = {"only_fitting": flags.only_fitting, "video": video}
    for text in flags.texts:
        yield text, catalogue.search(text, flags.top, **options)
    for like in flags.like:
        yield like, catalogue.search_like(Path(like), flags.top, **options)


def _clip(query: str, moment: Moment) -> Clip:
    why = {"fits": json.dumps(moment.fits), "matched": " ".join(moment.matched)}
    extra = {"query": query, "score": moment.score, **why, "quote": moment.quote}
    return Clip(moment.video, moment.start, moment.end, moment.caption, extra)


def _line(query: str, moment: Moment, flags: argparse.Namespace) -> str:
    if flags.format == "json":
        fields = {name: getattr(moment, name) for name in _FIELDS}
        return json.dumps(
            {"query": query, "video": str(moment.video), **fields}, ensure_ascii=False
        )
    label = [query] if len(flags.texts) + len(flags.like) > 1 else []
    span = clock(moment.start), clock(moment.end)
    cells = [*label, f"{moment.score:.3f}", moment.video, *span, moment.caption]
    if moment.quote and moment.quote not in (moment.caption, moment.video.name):
        cells.append(f'"{moment.quote}"')
    return "\t".join(map(one_line, cells))
