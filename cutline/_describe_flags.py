"""The flags of `cutline describe`, and the calls that are refused before any slow work."""

import argparse
import os
from collections.abc import Iterator
from pathlib import Path

from cutline._editing import add_editing_flags
from cutline._output_format import format_for
from cutline.captioning._options import add_longest_part_flag
from cutline.describing import NAMES, describer_name
from pipeline.errors import CutlineError
from pipeline.flags import whole_number
from pipeline.outputs import add_overwrite_flag, check_output, is_ours
from preprocessing.video.excerpts import split_excerpt
from serving._speech.sidecars import sidecars
from serving._tracks.catalog import TRACKS
from serving._transcript.subtitles import SUBTITLES
from tracks.formats.edit_lists import EDIT_LISTS
from tracks.formats.transcript import TRANSCRIPTS

_ONE_TRACK = (*SUBTITLES, *EDIT_LISTS)
_FORMATS = (*TRANSCRIPTS, "json", *_ONE_TRACK)
_FORMAT_OF = {
    ".txt": "text",
    ".md": "markdown",
    ".htm": "html",
    ".jsonl": "json",
    **{f".{name}": name for name in ("html", "json", *_ONE_TRACK)},
}


def add_describe_flags(parser: argparse.ArgumentParser) -> None:
    flag = parser.add_argument
    flag("videos", nargs="+", metavar="VIDEO", help="a video, or a file with sound only")
    flag(
        "--track",
        action="append",
        choices=TRACKS,
        default=[],
        help="give only this track, and make only what it needs; may be repeated",
    )
    flag(
        "--format",
        choices=_FORMATS,
        help="subtitles and edit lists hold one track. Default: by --output's suffix, else text",
    )
    flag("--output", type=Path, metavar="FILE", help="write there, not to stdout")
    add_overwrite_flag(parser)
    add_editing_flags(parser)

    scenes = parser.add_argument_group("scenes")
    which = scenes.add_mutually_exclusive_group().add_argument
    which("--fast", action="store_true", help="use the packaged model, not the describer")
    which("--describer", type=describer_name, metavar="NAME", help=NAMES)
    add_longest_part_flag(parser, "let no scene last longer")

    flag = parser.add_argument_group("speech").add_argument
    flag("--speech-model", metavar="NAME", help="a Whisper model, such as small, or a folder")
    flag("--language", metavar="CODE", help="such as de (default: told from the sound)")
    flag("--soundtrack", type=whole_number(1), metavar="N", help="which one, counted from 1")
    flag("--no-subtitles", action="store_true", help="recognise it even if the video has subtitles")

    flag = parser.add_argument_group("audio description").add_argument
    flag("--narrate", type=Path, metavar="OUT", help="write the video with its descriptions spoken")
    flag("--extended", action="store_true", help="hold the picture where there is no pause")
    flag("--descriptions", type=Path, metavar="FILE", help="narrate this edited WebVTT or SRT file")
    flag("--voice", metavar="NAME", help="a Piper voice, or its .onnx file")


def checked(given: argparse.Namespace) -> argparse.Namespace:
    """The flags with `format` and `track` filled in. `format` is None if only videos are wanted."""
    flags = argparse.Namespace(**vars(given))
    flags.track = list(dict.fromkeys(flags.track))
    writes_video = flags.narrate or flags.clips
    if not flags.format and (flags.output or not writes_video):
        flags.format = format_for(flags.output, _FORMAT_OF, "text")
    if flags.clips or flags.format in EDIT_LISTS:
        flags.track = flags.track or ["shots"]
    elif flags.handles:
        raise CutlineError("--handles is for --clips or an edit list; add one")
    what = "--clips" if flags.clips else f"a file in {flags.format}"
    if (flags.clips or flags.format in _ONE_TRACK) and len(flags.track) != 1:
        raise CutlineError(f"{what} is for one track; name it, as in --track speech")
    if len(flags.videos) > 1 and (writes_video or flags.format in ("html", *_ONE_TRACK)):
        what = "--narrate" if flags.narrate else what
        raise CutlineError(f"{what} is for one video; run once for each")
    if not flags.narrate and (flags.descriptions or flags.voice):
        raise CutlineError("--descriptions and --voice are for --narrate OUT; add that")
    if flags.extended and not (flags.narrate or "descriptions" in flags.track):
        raise CutlineError("--extended is for --narrate OUT or --track descriptions; add one")
    _check_outputs(flags)
    return flags


def _check_outputs(flags: argparse.Namespace) -> None:
    """Refuses an output that the run also reads, even with `--overwrite`."""
    taken = list(_inputs(flags))
    for flag, path in ("--narrate", flags.narrate), ("--output", flags.output):
        if path is None:
            continue
        for other, role in taken:
            if _is_part_of(path, other):
                raise CutlineError(f"{path}: {role}; give {flag} another file")
        taken.append((path, f"is named as {flag} too"))
        check_output(path, flags.overwrite)


def _inputs(flags: argparse.Namespace) -> Iterator[tuple[Path, str]]:
    """Yields each file or folder that the run reads, and what to say if it is an output too."""
    videos = [split_excerpt(Path(name))[0] for name in flags.videos]
    yield from ((video, "is named as a video too") for video in videos)
    for flag in ("descriptions", "voice", "speech_model", "describer"):
        if value := getattr(flags, flag):
            yield Path(value), f"is read for --{flag.replace('_', '-')}"
    if flags.voice:
        yield Path(f"{flags.voice}.json"), "is read for --voice"
    reads_speech = flags.narrate or {"speech", "chapters", "descriptions"} & {
        *(flags.track or TRACKS)
    }
    if reads_speech and not flags.no_subtitles and flags.output and flags.output.exists():
        role = "holds subtitles that this run reads (--no-subtitles --overwrite replaces them)"
        for video in (video for video in videos if video.exists()):
            yield from ((beside.path, role) for beside in sidecars(video))


def _is_part_of(output: Path, other: Path) -> bool:
    """Whether `output` is the file `other` under any name, or an input in the folder `other`."""
    if not (output.exists() and other.exists()):
        return os.path.realpath(output) == os.path.realpath(other)
    is_inside = output.resolve().parent.samefile(other) and not is_ours(output)
    return is_inside or output.samefile(other)
