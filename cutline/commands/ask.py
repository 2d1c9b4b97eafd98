import argparse
import json
from pathlib import Path

import cutline
from cutline.flags import add_describer_choice
from pipeline.errors import one_line
from tracks.cues import clock


def add_flags(parser: argparse.ArgumentParser) -> None:
    flag = parser.add_argument
    flag("question", metavar="QUESTION", help='in quotes: "how do I open the terminal?"')
    flag("video", nargs="?", type=Path, metavar="VIDEO", help="default: every video in the index")
    flag("--index", type=Path, metavar="PATH", help="what cutline index was given")
    add_describer_choice(parser)
    flag("--format", choices=("text", "json"), default="text")


def run(flags: argparse.Namespace) -> None:
    result = cutline.ask(
        flags.question,
        flags.video,
        index=flags.index,
        describer=flags.describer,
        describer_model=flags.describer_model,
    )
    if flags.format == "json":
        print(json.dumps(result.as_json(), ensure_ascii=False))
    elif result.answer is None:
        print(f"Nothing in {'the video' if flags.video else 'the index'} bears on that question.")
    else:
        is_quoted = result.answer in result.evidence[0].text
        print(f'"{one_line(result.answer)}"' if is_quoted else one_line(result.answer), end="\n\n")
        for piece in result.evidence:
            cells = piece.video, clock(piece.start), clock(piece.end), piece.track, piece.text
            print("\t".join(map(one_line, cells)))
