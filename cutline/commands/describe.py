"""`cutline describe`: a video's tracks as a transcript, subtitles, clips or a narration."""

import argparse
import json
import logging
import os
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from cutline.clips import add_editing_flags, save_clips
from cutline.description import described, has_screen_text, scene_model
from cutline.flags import (
    add_describer_choice,
    add_longest_part_flag,
    add_speech_flags,
    format_for,
    speech_options,
)
from pipeline.errors import CutlineError, MissingError, VideoError, one_line
from pipeline.outputs import add_overwrite_flag, check_output, is_ours, output_path
from preprocessing.video.excerpts import split_excerpt
from tracks.catalog import TRACKS, Catalog, TrackOptions, open_catalog
from tracks.descriptions.maker import report_unfitted
from tracks.formats.edit_lists import EDIT_LISTS, edit_list
from tracks.formats.footage import Clip
from tracks.formats.subtitles import SUBTITLES, subtitles
from tracks.formats.transcript import TRANSCRIPTS, Description, chapter_list
from tracks.narration.narrate import check_narration, narrate, read_descriptions
from tracks.speech.subtitles import sidecars

log = logging.getLogger("cutline")
_ONE_TRACK = (*SUBTITLES, *EDIT_LISTS)
_FORMATS = (*TRANSCRIPTS, "json", *_ONE_TRACK)
_FORMAT_OF = {
    ".txt": "text",
    ".md": "markdown",
    ".htm": "html",
    ".jsonl": "json",
    **{f".{name}": name for name in ("html", "json", *_ONE_TRACK)},
}


def add_flags(parser: argparse.ArgumentParser) -> None:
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
    which = scenes.add_mutually_exclusive_group()
    which.add_argument(
        "--fast", action="store_true", help="use the packaged model, not the describer"
    )
    add_describer_choice(parser, which)
    add_longest_part_flag(parser, "let no scene last longer")

    add_speech_flags(parser)

    flag = parser.add_argument_group("audio description").add_argument
    flag("--narrate", type=Path, metavar="OUT", help="write the video with its descriptions spoken")
    flag("--extended", action="store_true", help="hold the picture where there is no pause")
    flag("--descriptions", type=Path, metavar="FILE", help="narrate this edited WebVTT or SRT file")
    flag("--voice", metavar="NAME", help="a Piper voice, or its .onnx file")


def run(flags: argparse.Namespace) -> int:
    flags = _checked(flags)
    wanted, speech = _wanted(flags), speech_options(flags)
    describer = flags.describer, flags.describer_model
    options = TrackOptions(
        scene_model(wanted, flags.fast, *describer, context=speech.get("context", "")),
        longest=flags.longest_part,
        summaries=True,
        screen_terms=has_screen_text(wanted, map(Path, flags.videos)),
        **speech,
    )
    catalog = open_catalog(options)
    if flags.narrate:
        _narrate(catalog, Path(flags.videos[0]), flags)
    failures = _write_all(catalog, flags) if flags.format else []
    unsaved = 0
    if flags.clips and not failures:
        clips = _clips(described(catalog, Path(flags.videos[0]), flags.track, flags.extended))
        if clips and (unsaved := save_clips(clips, flags)) == len(clips):
            return 2
    if notice := catalog.notice():
        log.warning("%s", notice)
    for failure in failures:
        log.error("error: %s", one_line(failure))
    return 2 if len(failures) == len(flags.videos) else 1 if failures or unsaved else 0


def _wanted(flags: argparse.Namespace) -> list[str]:
    """The tracks that the command asks for, for its output and its narration."""
    written = (flags.track or TRACKS) if flags.format or flags.clips else ()
    return [*written, *(_to_narrate(flags) if flags.narrate else ())]


def _to_narrate(flags: argparse.Namespace) -> list[str]:
    return ["speech"] if flags.descriptions else ["speech", "descriptions"]


def _write_all(catalog: Catalog, flags: argparse.Namespace) -> list[CutlineError]:
    """Prints each result as it is made, or writes all to `--output`. Returns the failures."""
    failures: list[CutlineError] = []
    texts: list[str] = []
    for name in flags.videos:
        try:
            is_transcript = flags.format in TRANSCRIPTS
            description = described(catalog, Path(name), flags.track, flags.extended, is_transcript)
            text = _rendered(replace(description, video=name), flags)
            text = "\n" * (any(texts) and is_transcript) + text
            lists_them = flags.track or flags.format == "json"
            if "descriptions" in description.tracks and lists_them and not flags.extended:
                report_unfitted(Path(name), catalog.track(Path(name), "descriptions").cues)
        except (VideoError, MissingError) as error:
            failures.append(error)
            text = _json_line({"video": name, "error": str(error)}) * (flags.format == "json")
        texts.append(text)
        if not flags.output:
            sys.stdout.write(text)
    if flags.output and len(failures) < len(flags.videos):
        with output_path(flags.output, flags.overwrite) as draft:
            draft.write_bytes("".join(texts).encode("utf-8", "backslashreplace"))
    return failures


def _rendered(description: Description, flags: argparse.Namespace) -> str:
    format, (name, cues) = flags.format, next(iter(description.tracks.items()))
    if format in EDIT_LISTS:
        title = Path(description.video).stem
        mark = "\ufeff" * bool(format == "csv" and flags.output)  # Excel needs it to read UTF-8.
        return mark + edit_list(_clips(description), format, title=title, handles=flags.handles)
    if format == "json":
        return _json_line(description.as_json())
    if format in SUBTITLES:
        if not cues:
            log.warning("warning: %s: its %s track is empty", one_line(description.video), name)
        return subtitles(name, cues, format)
    if format == "text" and list(description.tracks) == ["chapters"]:
        return chapter_list(cues)
    return description.transcript(format)


def _clips(description: Description) -> list[Clip]:
    (cues,) = description.tracks.values()
    video = split_excerpt(Path(description.video))[0]
    return [Clip(video, cue.start, cue.end, cue.text) for cue in cues]


def _json_line(record: object) -> str:
    return json.dumps(record, ensure_ascii=False) + "\n"


def _narrate(catalog: Catalog, video: Path, flags: argparse.Namespace) -> None:
    check_narration(video, flags.narrate, flags.voice, flags.overwrite)
    edited = read_descriptions(flags.descriptions) if flags.descriptions else None
    tracks = described(catalog, video, _to_narrate(flags), extended=True).tracks
    narrate(
        video,
        edited or tracks["descriptions"],
        flags.narrate,
        speech=tracks["speech"],
        extended=flags.extended,
        voice=flags.voice,
        soundtrack=flags.soundtrack,
        overwrite=flags.overwrite,
    )


def _checked(given: argparse.Namespace) -> argparse.Namespace:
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
    for flag in ("descriptions", "voice", "speech_model", "describer", "context"):
        if (value := getattr(flags, flag)) and os.path.exists(value):
            yield Path(value), f"is read for --{flag.replace('_', '-')}"
    if flags.voice:
        yield Path(f"{flags.voice}.json"), "is read for --voice"
    reads_speech = {"speech", "chapters", "descriptions"}.intersection(_wanted(flags))
    if reads_speech and not flags.no_subtitles and flags.output and flags.output.exists():
        role = "holds subtitles that this run reads (--no-subtitles --overwrite replaces them)"
        for video in (video for video in videos if video.exists()):
            yield from ((video.with_name(file.name), role) for file in sidecars(video))


def _is_part_of(output: Path, other: Path) -> bool:
    """Whether `output` is the file `other` under any name, or an input in the folder `other`."""
    if not (output.exists() and other.exists()):
        return os.path.realpath(output) == os.path.realpath(other)
    is_inside = output.resolve().parent.samefile(other) and not is_ours(output)
    return is_inside or output.samefile(other)
