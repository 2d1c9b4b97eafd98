import argparse
import json
import sys
from collections.abc import Iterator
from pathlib import Path

from preprocessing.video.filenames import in_utf8
from serving.library.searching import Catalogue
from tracks.formats.tables import csv_row

_COLUMNS = "video", "start", "end", "caption", "corrected", "scene"
_VIDEOS_AT_ONCE = 1000


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--index", type=Path, metavar="PATH", help="what cutline index was given")
    what = parser.add_mutually_exclusive_group().add_argument
    what("--format", choices=("csv", "json"), help="default: csv")
    what(
        "--corrections",
        action="store_true",
        help="only what people have corrected, of videos that are gone too, as a file to train on",
    )


def run(flags: argparse.Namespace) -> None:
    with Catalogue(flags.index) as catalogue:
        if flags.corrections:
            sys.stdout.write(catalogue.corrections_csv().decode())
        elif flags.format == "json":
            for scene in _scenes(catalogue):
                print(json.dumps(dict(zip(_COLUMNS, scene, strict=True)), ensure_ascii=False))
        else:
            sys.stdout.write(csv_row(_COLUMNS))
            for path, start, end, caption, is_corrected, number in _scenes(catalogue):
                cells = in_utf8(path), start, end, caption, json.dumps(is_corrected), number
                sys.stdout.write(csv_row(cells))


def _scenes(catalogue: Catalogue) -> Iterator[tuple[str, float, float, str, bool, int]]:
    offset = 0
    while videos := catalogue.videos(offset, _VIDEOS_AT_ONCE):
        offset += len(videos)
        for video in videos:
            for cue in catalogue.scenes(video.id):
                is_corrected = cue.original is not None
                yield str(video.path), cue.start, cue.end, cue.text, is_corrected, cue.id
