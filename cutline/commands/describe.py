import argparse
import json
import logging
import sys
from dataclasses import replace
from pathlib import Path

from cutline._describe import described, scene_model
from cutline._describe_flags import add_describe_flags, checked
from cutline._editing import save_clips
from pipeline.errors import CutlineError, MissingError, VideoError, one_line
from pipeline.outputs import output_path
from preprocessing.video.excerpts import split_excerpt
from serving._tracks.catalog import TRACKS, Catalog, TrackOptions, open_catalog
from serving._transcript.subtitles import SUBTITLES, subtitles
from tracks.descriptions.maker import report_unfitted
from tracks.formats.edit_lists import EDIT_LISTS, edit_list
from tracks.formats.footage import Clip
from tracks.formats.narration import check_narration, narrate, read_descriptions
from tracks.formats.transcript import TRANSCRIPTS, Description, chapter_list

log = logging.getLogger("cutline")


def add_flags(parser: argparse.ArgumentParser) -> None:
    add_describe_flags(parser)


def run(flags: argparse.Namespace) -> int:
    flags = checked(flags)
    options = TrackOptions(
        scene_model(_wanted(flags), flags.fast, flags.describer),
        longest=flags.longest_part,
        speech_model=flags.speech_model,
        language=flags.language,
        soundtrack=flags.soundtrack,
        subtitles=not flags.no_subtitles,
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
            description = described(catalog, Path(name), flags.track, flags.extended)
            text = _rendered(replace(description, video=name), flags)
            text = "\n" * (any(texts) and flags.format in TRANSCRIPTS) + text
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
