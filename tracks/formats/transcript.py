"""The descriptive transcript of a video, as plain text, Markdown or one HTML file."""

import base64
import io
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from html import escape
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pipeline.errors import CutlineError
from preprocessing.video import open_video
from tracks.cues import Cue
from tracks.formats.outline import CODE, Entry, Section, outline
from tracks.formats.wording import clean, timestamp
from tracks.scenes.frames import SIDE, look_the_same

TRANSCRIPTS = ("text", "markdown", "html")
_NOTHING = "Nothing was found to be said, shown or written."
_LONGEST_LIST = 10  # More lines than this are a screenful, which is kept out of the reader's way.
_SMALL_PICTURE = (400, 300)  # The most pixels across and down, where there is nothing to read.
_READABLE_PICTURE = (1280, 1280)  # Enough for an editor's type.
_MARKUP = re.compile(r"[\\`*_\[\]<>#|~&$]|^[-+=]|(?<=\d)[.)](?=\s|$)")
_HEAD = """<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
 content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>
:root { color-scheme: light dark; }
body { font: 1.05rem/1.55 system-ui, sans-serif; max-width: 48rem; margin: auto; padding: 1rem; }
body { overflow-wrap: anywhere; }
h2 { margin-top: 2.5rem; border-bottom: 1px solid; }
nav ol { list-style: none; padding: 0; }
nav a { display: inline-block; padding: .15rem 0; }
time { font-variant-numeric: tabular-nums; }
figure { margin: 1.5rem 0 1rem; break-inside: avoid; }
img { display: block; max-width: 100%; height: auto; border: 1px solid #888; }
.written { border-left: .25rem solid #888; padding-left: .75rem; margin: 1rem 0; }
.written p, .written ul { margin: .25rem 0; }
pre { overflow-x: auto; padding: .5rem; border: 1px solid #888; font-size: .9rem; }
</style>"""


class _Picture(NamedTuple):
    width: int
    height: int
    address: str  # A data URL.


@dataclass(frozen=True, repr=False)
class Description:
    """A video's tracks. `str()` gives the descriptive transcript.

    Attributes:
        video: As the caller named it.
        duration: In seconds.
        tracks: Each track's cues, in order, by the track's name.
        left_out: Why a track is not among them, by its name.
        path: The file that pictures are taken from. None for a transcript without any.
    """

    video: str
    duration: float
    tracks: Mapping[str, tuple[Cue, ...]]
    left_out: Mapping[str, str] = field(default_factory=dict)
    path: Path | None = None

    def transcript(self, format: str = "text") -> str:
        """What is said, shown and written, in order and under chapters: text, markdown or html."""
        title, sections = Path(self.video).name, outline(self.tracks)
        if format == "text":
            return _plain_text(title, self.duration, sections)
        if format == "markdown":
            return _markdown(title, self.duration, sections, _pictures(self.path, sections))
        if format == "html":
            return _html(title, self.duration, sections, _pictures(self.path, sections))
        raise CutlineError(f"a transcript is text, markdown or html, not {format!r}")

    def as_json(self) -> dict[str, Any]:
        """What `cutline describe --format json` prints."""
        tracks = {name: [_as_json(cue) for cue in cues] for name, cues in self.tracks.items()}
        return {"video": self.video, "duration": round(self.duration, 3), "tracks": tracks}

    def __str__(self) -> str:
        return self.transcript()

    def __repr__(self) -> str:
        counts = ", ".join(f"{len(cues)} in {name}" for name, cues in self.tracks.items())
        return f"<Description of {self.video!r}, {self.duration:.1f} s, with cues: {counts}>"


def _as_json(cue: Cue) -> dict[str, Any]:
    return {
        "start": round(cue.start, 3),
        "end": round(cue.end, 3),
        "text": cue.text,
        "confidence": None if cue.confidence is None else round(cue.confidence, 3),
        **({"summary": cue.details["summary"]} if "summary" in cue.details else {}),
    }


def _plain_text(title: str, duration: float, sections: Sequence[Section]) -> str:
    """A line for each entry but code, so that a phrase can be found with grep."""
    blocks = [f"{clean(title)} ({timestamp(duration)})"]
    for section in sections:
        heading = f"{timestamp(section.start)} {section.title}"
        lines = [heading, "=" * min(len(heading), 80)] if section.title else []
        lines += [f"Summary: {section.summary}"] if section.summary else []
        for entry in section.entries:
            label = f"[{timestamp(entry.start)}] {entry.label}:"
            if entry.kind == CODE:
                lines += [label, *(f"    {line}".rstrip() for line in entry.lines)]
            elif entry.lines:
                lines.append(f"{label} {' | '.join(entry.lines)}")
        blocks.append("\n".join(lines) or _NOTHING)
    return "\n\n".join(blocks) + "\n"


def _markdown(
    title: str, duration: float, sections: Sequence[Section], pictures: Mapping[Entry, _Picture]
) -> str:
    """The pictures' data comes last, so that the source stays readable."""
    blocks = [f"# {_escaped(clean(title))}", f"Descriptive transcript, {timestamp(duration)}."]
    names = {entry: f"picture-{number}" for number, entry in enumerate(pictures, 1)}
    for section in sections:
        parts = [f"## {timestamp(section.start)} {_escaped(section.title)}"] * bool(section.title)
        parts += [f"**Summary:** {_escaped(section.summary)}"] if section.summary else []
        for entry in section.entries:
            parts += [f"![{_alternative_text(entry)}][{names[entry]}]"] if entry in names else []
            parts += [_markdown_entry(entry)] if entry.lines else []
        blocks += parts or [_NOTHING]
    blocks += [f"[{names[entry]}]: {picture.address}" for entry, picture in pictures.items()]
    return "\n\n".join(blocks) + "\n"


def _markdown_entry(entry: Entry) -> str:
    label, lines = f"**{timestamp(entry.start)} {entry.label}:**", [*map(_escaped, entry.lines)]
    if entry.kind == CODE:
        code = "\n".join(entry.lines)
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", code))])
        return f"{label}\n\n{fence}\n{code}\n{fence}"
    if 1 < len(lines) <= _LONGEST_LIST:
        return f"{label}\n\n" + "\n".join(f"- {line}" for line in lines)
    return f"{label} {' · '.join(lines)}"


def chapter_list(cues: Sequence[Cue]) -> str:
    """A line such as "1:05 Title" for each. Sites take the list only if it begins at 0:00."""
    return "".join(
        f"{timestamp(cue.start if n else 0)} {clean(cue.text)}\n" for n, cue in enumerate(cues)
    )


def _escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", text)


def _html(
    title: str, duration: float, sections: Sequence[Section], pictures: Mapping[Entry, _Picture]
) -> str:
    """The page holds its pictures, and runs no script."""
    name = escape(clean(title))
    lines = [
        f"{_HEAD}\n<title>{name}: descriptive transcript</title>\n</head>\n<body>\n<header>",
        f"<h1>{name}</h1>\n<p>A descriptive transcript of {_time(duration)}. It was made "
        "automatically, by Cutline, and may hold mistakes.</p>\n</header>",
        *_contents(sections),
        "<main>",
    ]
    for number, section in enumerate(sections, 1):
        parts = [f'<h2 id="chapter-{number}">{_heading(section)}</h2>'] if section.title else []
        if section.summary:
            parts.append(f"<p><b>Summary:</b> <bdi>{escape(section.summary)}</bdi></p>")
        parts += [_html_entry(entry, pictures.get(entry)) for entry in section.entries]
        lines += parts or [f"<p>{_NOTHING}</p>"]
    return "\n".join([*lines, "</main>\n</body>\n</html>\n"])


def _contents(sections: Sequence[Section]) -> list[str]:
    links = [
        f'<li><a href="#chapter-{number}">{_heading(section)}</a></li>'
        for number, section in enumerate(sections, 1)
        if section.title
    ]
    start = '<nav aria-labelledby="contents">\n<h2 id="contents">Chapters</h2>\n<ol>'
    return [start, *links, "</ol>\n</nav>"] if len(links) > 1 else []


def _heading(section: Section) -> str:
    return f"{_time(section.start)} <bdi>{escape(section.title)}</bdi>"


def _html_entry(entry: Entry, picture: _Picture | None) -> str:
    text = _html_text(entry) if entry.lines else ""
    if not picture:
        return text
    size = f'width="{picture.width}" height="{picture.height}"'
    image = f'<img alt="{_alternative_text(entry)}" {size} src="{picture.address}">'
    return f"<figure>{image}<figcaption>{text or _time(entry.start)}</figcaption></figure>"


def _html_text(entry: Entry) -> str:
    label, kind = f"<b>{_time(entry.start)} {entry.label}:</b>", entry.kind.lower()
    if entry.kind == CODE:
        code = escape("\n".join(entry.lines))
        return f'<p>{label}</p><pre tabindex="0"><code>{code}</code></pre>'
    language = f' lang="{escape(entry.language)}"' if entry.language else ""
    lines = [f"<bdi{language}>{escape(line)}</bdi>" for line in entry.lines]
    if len(lines) == 1:
        return f'<p class="{kind}">{label} {lines[0]}</p>'
    items = f"<ul>{''.join(f'<li>{line}</li>' for line in lines)}</ul>"
    if len(lines) <= _LONGEST_LIST:
        return f'<div class="{kind}"><p>{label}</p>{items}</div>'
    summary = f"<summary>{label} {len(lines)} lines</summary>"
    return f'<details class="{kind}">{summary}{items}</details>'


def _time(seconds: float) -> str:
    return f'<time datetime="PT{int(seconds)}S">{timestamp(seconds)}</time>'


def _alternative_text(entry: Entry) -> str:
    return f"The scene at {timestamp(entry.picture or 0.0)}"


def _pictures(path: Path | None, sections: Sequence[Section]) -> dict[Entry, _Picture]:
    """Returns the entries' pictures, but for one without text that only repeats the last."""
    entries = (entry for section in sections for entry in section.entries)
    times = {entry: entry.picture for entry in entries if entry.picture is not None}
    if not path or not times:
        return {}
    video, ordered = open_video(path), sorted(times, key=times.__getitem__)
    frames = video.pictures(max(0.0, times[entry] - video.start) for entry in ordered)
    pictures, last = {}, None
    for entry, frame in zip(ordered, frames, strict=True):
        image, jpeg = frame.copy(), io.BytesIO()
        image.thumbnail(_READABLE_PICTURE if entry.has_text else _SMALL_PICTURE)
        thumbnail = np.asarray(image.resize((SIDE, SIDE)))
        if entry.lines or last is None or not look_the_same(last, thumbnail):
            image.save(jpeg, "JPEG", quality=70)
            address = f"data:image/jpeg;base64,{base64.b64encode(jpeg.getvalue()).decode()}"
            pictures[entry], last = _Picture(image.width, image.height, address), thumbnail
    return pictures
