"""The flags about speech, which `describe` and `index` share."""

import argparse
import os
from pathlib import Path
from typing import Any

from pipeline.errors import CutlineError
from pipeline.flags import whole_number
from pipeline.text_files import read_text

_LONGEST_CONTEXT = 20_000  # Characters.
_TEXT_SUFFIXES = (".txt", ".md", ".csv", ".text")


def add_speech_flags(parser: argparse.ArgumentParser) -> None:
    flag = parser.add_argument_group("speech").add_argument
    flag("--speech-model", metavar="NAME", help="a Whisper model, such as small, or a folder")
    flag("--language", metavar="CODE", help="such as de (default: told from the sound)")
    flag("--soundtrack", type=whole_number(1), metavar="N", help="which one, counted from 1")
    flag("--no-subtitles", action="store_true", help="recognise it even if the video has subtitles")
    flag("--context", metavar="TEXT_OR_FILE", help="a synopsis, names and terms to spell right")


def speech_options(flags: argparse.Namespace) -> dict[str, Any]:
    """Returns the keywords of `TrackOptions` for the flags that were given."""
    options = {
        "speech_model": flags.speech_model,
        "language": flags.language,
        "soundtrack": flags.soundtrack,
        "subtitles": False if flags.no_subtitles else None,
        "context": context_text(flags.context) or None,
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
