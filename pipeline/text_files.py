"""The one place where a user's file becomes text."""

import logging
import re
from pathlib import Path

from pipeline.errors import CutlineError, one_line

log = logging.getLogger("cutline")
MAX_BYTES = 1 << 30


def read_text(path: Path) -> str:
    """The file's text, with "\\n" for every line end and no byte-order marks.

    An encoding other than Unicode's can only be guessed, so a warning names it.
    """
    return text_and_encoding(path)[0]


def text_and_encoding(path: Path) -> tuple[str, str]:
    """Returns what `read_text` does, and the name of the encoding."""
    import chardet

    if not path.is_file():
        raise CutlineError(f"{path}: {'not a file' if path.exists() else 'no such file'}")
    if path.stat().st_size > MAX_BYTES:
        raise CutlineError(f"{path}: larger than the limit of 1 GiB for a text file")
    data = path.read_bytes()
    in_use = chardet.EncodingEra.MODERN_WEB | chardet.EncodingEra.LEGACY_ISO
    encoding = chardet.detect(data, encoding_era=in_use, max_bytes=MAX_BYTES)["encoding"]
    if encoding is None:
        raise CutlineError(f"{path}: not text; save a workbook as CSV, and unpack an archive")
    if not encoding.lower().startswith(("utf", "ascii")):
        log.warning("warning: %s: not valid UTF-8, so read as %s", one_line(path), encoding)
    text = data.decode(encoding, "replace").replace("\ufeff", "")
    return re.sub(r"\r+\n|\r", "\n", text), encoding
