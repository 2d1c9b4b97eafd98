"""The flags that say which videos to caption, and where and in what form the results go."""

import argparse
from dataclasses import dataclass, fields, replace
from os.path import realpath
from pathlib import Path

from cutline.flags import add_longest_part_flag, format_for
from pipeline.errors import CutlineError
from pipeline.flags import whole_number
from pipeline.outputs import add_overwrite_flag
from trainer.export.styles import STYLES

MAX_BEAM = 256
SUFFIXES = {"text": ".txt", "json": ".json", "csv": ".csv", "srt": ".srt", "vtt": ".vtt"}
SUBTITLES = ("srt", "vtt")
_FORMAT_OF = {".jsonl": "json", **{suffix: name for name, suffix in SUFFIXES.items()}}


def add_output_flags(parser: argparse.ArgumentParser) -> None:
    flag, where = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
    flag("videos", nargs="+", metavar="VIDEO", help="a video, a picture or a folder of frames")
    flag("--recursive", action="store_true", help="take every video below each folder")
    flag(
        "--format",
        choices=SUFFIXES,
        help="default: what --output's suffix says, srt with a file for each video, else text",
    )
    flag("--timeline", action="store_true", help="cut the video into scenes and caption each")
    add_longest_part_flag(parser, "make a timeline in which no scene lasts longer")
    flag("--n-best", type=whole_number(1, MAX_BEAM), metavar="N", help="give the N best sentences")
    flag(
        "--style",
        choices=STYLES,
        help="plain says only what the frames support, and is the default of a model that has it; "
        "benchmark says what scores best",
    )
    flag("--plot", type=Path, metavar="FILE", help="also draw a film strip with the captions")
    where("--output", type=Path, metavar="FILE", help="write all results there, not to stdout")
    where("--output-dir", type=Path, metavar="DIR", help="write a file for each video there")
    where("--sidecar", action="store_true", help="write a file beside each video")
    add_overwrite_flag(parser)


@dataclass(frozen=True)
class Options:
    """The values of those flags, with the ones that follow from others filled in."""

    videos: list[str]
    recursive: bool = False
    format: str = "text"
    timeline: bool = False
    longest_part: float | None = None
    n_best: int | None = None
    plot: Path | None = None
    output: Path | None = None
    output_dir: Path | None = None
    sidecar: bool = False
    overwrite: bool = False

    @classmethod
    def of(cls, flags: argparse.Namespace) -> "Options":
        given = {f.name: value for f in fields(cls) if (value := getattr(flags, f.name, None))}
        options = cls(**given)
        if options.plot and options.output and realpath(options.plot) == realpath(options.output):
            raise CutlineError(f"{options.output}: named by both --output and --plot")
        usual = "srt" if options.file_for_each else "text"
        form = given.get("format") or format_for(options.output, _FORMAT_OF, usual)
        timeline = options.timeline or options.longest_part is not None
        return replace(options, format=form, timeline=timeline)

    @property
    def file_for_each(self) -> bool:
        return self.sidecar or self.output_dir is not None

    @property
    def resumes(self) -> bool:
        """Whether this is the kind of run that is repeated, and so remembers its results."""
        return self.recursive or self.file_for_each or self.output is not None
