"""Times and text as every form of the transcript shows them."""

import re

# Terminal controls, and the marks that would turn the rest of a line round. Joiners stay, since
# Persian and the scripts of India are spelled with them.
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def timestamp(seconds: float) -> str:
    """As players show it: 1:05, or 1:01:05 after the first hour."""
    minutes, second = divmod(int(seconds + 1e-6), 60)
    hour, minute = divmod(minutes, 60)
    return f"{hour}:{minute:02d}:{second:02d}" if hour else f"{minute}:{second:02d}"


def clean(text: str) -> str:
    """One line that UTF-8 can hold, which a file's name need not be."""
    return " ".join(_CONTROLS.sub(" ", text).split()).encode(errors="backslashreplace").decode()


def indented(line: str) -> str:
    """Returns a line of code as `clean` does, but with its indentation."""
    line = line.expandtabs(4)
    return (" " * (len(line) - len(line.lstrip())) + clean(line)).rstrip()


def sentence(text: str) -> str:
    """A caption with a capital and a full stop, which the small model does not write."""
    text = clean(text)
    return text[:1].upper() + text[1:] + "." * text[-1:].isalnum()
