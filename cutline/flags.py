"""Flags that several commands share: the describer, speech, the longest scene, the format."""

import argparse
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pipeline.errors import CutlineError
from pipeline.flags import positive_number, whole_number
from pipeline.text_files import read_text
from preprocessing.video.filenames import MEDIA_SUFFIXES
from serving.captioning.describer.checkpoint import DEFAULT, DESCRIBERS, Checkpoint
from serving.captioning.describer.question import question_for
from serving.captioning.endpoint import KEY_VARIABLE, Endpoint, is_url
from tracks.scenes.finder import LEAST_LONGEST

_EDIT_LISTS = (".edl", ".fcpxml", ".otio")
# Programs open these as a format of their own, and would fail on anything else.
_FORMATS = {
    *_EDIT_LISTS,
    *(".aaf", ".ale", ".fcpxmld", ".otioz", ".prproj", ".drp", ".mlt", ".xml"),
    *(".srt", ".vtt", ".ass", ".ssa", ".sub", ".sbv", ".scc", ".stl", ".smi", ".ttml", ".dfxp"),
    *(".csv", ".json", ".jsonl", ".ndjson", ".yaml", ".yml", ".parquet", ".sqlite", ".db"),
    *(".xls", ".xlsx", ".ods", ".doc", ".docx", ".odt", ".rtf", ".pdf", ".html", ".htm"),
    *(".mp3", ".wav", ".m4a", ".flac", ".zip", ".gz"),
}
_LONGEST_CONTEXT = 20_000  # Characters.
_TEXT_SUFFIXES = (".txt", ".md", ".csv", ".text")


def add_describer_choice(
    parser: argparse.ArgumentParser, rivals: "argparse._MutuallyExclusiveGroup | None" = None
) -> None:
    """Adds `--describer`, in the group of its `rivals` if it has any, and `--describer-model`."""
    (rivals or parser).add_argument(
        "--describer",
        nargs="?",
        const=DEFAULT,
        type=_describer,
        metavar="NAME_OR_URL",
        help=f"a vision-language model: {', '.join(DESCRIBERS)}, a folder, or an OpenAI-style "
        f"server such as http://localhost:11434/v1, whose key is ${KEY_VARIABLE} "
        f"(default: {DEFAULT})",
    )
    parser.add_argument(
        "--describer-model", metavar="NAME", help="that server's model (default: its only one)"
    )


def add_describer_flags(parser: argparse.ArgumentParser) -> None:
    """Adds the choice of a describer, and of its question."""
    add_describer_choice(parser)
    which = parser.add_mutually_exclusive_group().add_argument
    which("--detail", action="store_true", help="have the describer write a paragraph")
    which("--prompt", metavar="TEXT", help="have the describer answer this question")


def exported_describer(flags: argparse.Namespace) -> Path | None:
    """Returns the export that those flags ask for, made if need be. None if they ask for none."""
    if is_url(flags.describer) or flags.describer_model:
        raise CutlineError("a server's model cannot be exported; name a describer or its folder")
    if not (flags.describer or flags.detail or flags.prompt is not None):
        return None
    from serving.captioning.describer.export import export_describer

    question = question_for(flags.detail, flags.prompt)
    return export_describer(Checkpoint.named(flags.describer or DEFAULT), question)


def _describer(text: str) -> str:
    try:
        Endpoint(text) if is_url(text) else Checkpoint.named(text)
    except CutlineError as error:
        advice = ". If it is a video, put it before --describer" * os.path.exists(text)
        raise argparse.ArgumentTypeError(f"{error}{advice}") from None
    return text


def format_for(output: Path | None, by_suffix: Mapping[str, str], usual: str) -> str:
    """Returns the format of `output`'s suffix, or `usual` for one that promises none, as `.log`.

    Raises CutlineError if the suffix is that of a format which is not in `by_suffix`.
    """
    suffix = output.suffix.lower() if output else ""
    # A video that exists was named by mistake, which the check of the output says better.
    is_new_video = output and suffix in MEDIA_SUFFIXES and not output.exists()
    if suffix in by_suffix or not (suffix in _FORMATS or is_new_video):
        return by_suffix.get(suffix, usual)
    advice = "; cutline describe and cutline search write edit lists" * (suffix in _EDIT_LISTS)
    raise CutlineError(
        f"{output}: this command writes no {suffix} files; end the name in "
        f"{', '.join(sorted(by_suffix))}, or name a --format{advice}"
    )


def add_longest_part_flag(parser: argparse.ArgumentParser, effect: str) -> None:
    parser.add_argument("--longest-part", type=_seconds, metavar="SECONDS", help=effect)


def _seconds(text: str) -> float:
    if (seconds := positive_number(text)) < LEAST_LONGEST:
        raise argparse.ArgumentTypeError(f"{text!r} is under the least, {LEAST_LONGEST:g} second")
    return seconds


def add_speech_flags(parser: argparse.ArgumentParser) -> None:
    flag = parser.add_argument_group("speech").add_argument
    flag("--speech-model", metavar="NAME", help="a Whisper model, such as small, or a folder")
    flag("--language", metavar="CODE", help="such as de (default: told from the sound)")
    flag("--soundtrack", type=whole_number(1), metavar="N", help="which one, counted from 1")
    flag("--no-subtitles", action="store_true", help="recognise it even if the video has subtitles")
    flag("--context", metavar="TEXT_OR_FILE", help="a synopsis, names and terms to spell right")


def speech_options(flags: argparse.Namespace) -> dict[str, Any]:
    """Returns the keywords of `TrackOptions` for the flags that were given."""
    return given_speech_options(
        flags.speech_model, flags.language, flags.soundtrack, not flags.no_subtitles, flags.context
    )


def given_speech_options(
    model: str | None,
    language: str | None,
    soundtrack: int | None,
    subtitles: bool,
    context: str | os.PathLike[str] | None,
) -> dict[str, Any]:
    """Returns the keywords of `TrackOptions` for the arguments that are not the defaults."""
    options = {
        "speech_model": model,
        "language": language,
        "soundtrack": soundtrack,
        "subtitles": None if subtitles else False,
        "context": context_text(context) or None,
    }
    return {name: value for name, value in options.items() if value is not None}


def context_text(context: str | os.PathLike[str] | None) -> str:
    """Returns the text of the file that `context` names, or else `context` itself.

    Raises CutlineError for what can only be a file's name and is none, and for too long a text.
    """
    text = os.fspath(context or "")
    is_name = text.lower().endswith(_TEXT_SUFFIXES) and (" " not in text or os.sep in text)
    if text and (is_name or os.path.isfile(text) or not isinstance(context, str)):
        text = read_text(Path(text).expanduser())
    if len(text) > _LONGEST_CONTEXT:
        raise CutlineError(
            f"the context has {len(text):,} characters, and the limit is {_LONGEST_CONTEXT:,}; "
            "keep to a synopsis, names and terms"
        )
    return text.strip()
