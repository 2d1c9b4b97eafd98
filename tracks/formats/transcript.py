"""What describing a video returns."""

import base64
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from html import escape
from pathlib import Path
from typing import Any

from pipeline.errors import CutlineError
from preprocessing.video import open_video
from tracks.cues import Cue
from tracks.formats.outline import Entry, Section, outline
from tracks.formats.wording import clean, timestamp

TRANSCRIPTS = ("text", "markdown", "html")


@dataclass(frozen=True, repr=False)
class Description:
    """A video's tracks. `str()` gives the descriptive transcript.

    Attributes:
        video: As the caller named it.
        duration: In seconds.
        tracks: Each track's cues, in order, by the track's name.
        left_out: Why a track is not among them, by its name.
        path: The file that the HTML page takes its pictures from. None for a page without any.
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
            return plain_text(title, self.duration, sections)
        if format == "markdown":
            return markdown(title, self.duration, sections)
        if format == "html":
            return html_page(title, self.duration, sections, self.path)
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
    }


# JOINED The descriptive transcript as plain text and as Markdown.
NOTHING = "Nothing was found to be said, shown or written."
LONGEST_LIST = 10  # More lines than this are a screenful, which is kept out of the reader's way.
_MARKUP = re.compile(r"[\\`*_\[\]<>#|~&$]|^[-+=]|(?<=\d)[.)](?=\s|$)")


def plain_text(title: str, duration: float, sections: Sequence[Section]) -> str:
    """A line for each entry, so that a phrase can be found with grep."""
    blocks = [f"{clean(title)} ({timestamp(duration)})"]
    for section in sections:
        heading = f"{timestamp(section.start)} {section.title}"
        lines = [heading, "=" * min(len(heading), 80)] if section.title else []
        for entry in section.entries:
            lines.append(f"[{timestamp(entry.start)}] {entry.label}: {' | '.join(entry.lines)}")
        blocks.append("\n".join(lines) or NOTHING)
    return "\n\n".join(blocks) + "\n"


def markdown(title: str, duration: float, sections: Sequence[Section]) -> str:
    blocks = [f"# {_escaped(clean(title))}", f"Descriptive transcript, {timestamp(duration)}."]
    for section in sections:
        own = [f"## {timestamp(section.start)} {_escaped(section.title)}"] if section.title else []
        blocks += [*own, *map(_markdown_entry, section.entries)] or [NOTHING]
    return "\n\n".join(blocks) + "\n"


def _markdown_entry(entry: Entry) -> str:
    label, lines = f"**{timestamp(entry.start)} {entry.label}:**", [*map(_escaped, entry.lines)]
    if 1 < len(lines) <= LONGEST_LIST:
        return f"{label}\n\n" + "\n".join(f"- {line}" for line in lines)
    return f"{label} {' · '.join(lines)}"


def chapter_list(cues: Sequence[Cue]) -> str:
    """A line such as "1:05 Title" for each. Sites take the list only if it begins at 0:00."""
    return "".join(
        f"{timestamp(cue.start if n else 0)} {clean(cue.text)}\n" for n, cue in enumerate(cues)
    )


def _escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", text)


# JOINED The descriptive transcript as one HTML file, which holds its pictures and runs no script.
_PICTURE = (400, 300)  # The most pixels across and down.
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
</style>"""


def html_page(title: str, duration: float, sections: Sequence[Section], video: Path | None) -> str:
    """The pictures of the scenes are taken from `video`."""
    name, entries = escape(clean(title)), [entry for s in sections for entry in s.entries]
    times = sorted({entry.picture for entry in entries if entry.picture is not None})
    pictures = dict(zip(times, _pictures(video, times), strict=True)) if video and times else {}
    lines = [
        f"{_HEAD}\n<title>{name}: descriptive transcript</title>\n</head>\n<body>\n<header>",
        f"<h1>{name}</h1>\n<p>A descriptive transcript of {_time(duration)}. It was made "
        "automatically, by Cutline, and may hold mistakes.</p>\n</header>",
        *_contents(sections),
        "<main>",
    ]
    for number, section in enumerate(sections, 1):
        own = [f'<h2 id="chapter-{number}">{_heading(section)}</h2>'] if section.title else []
        own += [_entry(entry, pictures.get(entry.picture or 0.0, "")) for entry in section.entries]
        lines += own or [f"<p>{NOTHING}</p>"]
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


def _entry(entry: Entry, picture: str) -> str:
    """`picture` is the attributes of the image that goes with a scene."""
    label, kind = f"<b>{_time(entry.start)} {entry.label}:</b>", entry.kind.lower()
    language = f' lang="{escape(entry.language)}"' if entry.language else ""
    lines = [f"<bdi{language}>{escape(line)}</bdi>" for line in entry.lines]
    if picture and entry.picture is not None:
        image = f'<img alt="The scene at {timestamp(entry.picture)}" {picture}>'
        return f"<figure>{image}<figcaption>{label} {lines[0]}</figcaption></figure>"
    if len(lines) == 1:
        return f'<p class="{kind}">{label} {lines[0]}</p>'
    items = f"<ul>{''.join(f'<li>{line}</li>' for line in lines)}</ul>"
    if len(lines) <= LONGEST_LIST:
        return f'<div class="{kind}"><p>{label}</p>{items}</div>'
    summary = f"<summary>{label} {len(lines)} lines</summary>"
    return f'<details class="{kind}">{summary}{items}</details>'


def _time(seconds: float) -> str:
    return f'<time datetime="PT{int(seconds)}S">{timestamp(seconds)}</time>'


def _pictures(path: Path, times: list[float]) -> Iterator[str]:
    """The attributes of a small image, for each of the player's `times`."""
    video = open_video(path)
    for picture in video.pictures(max(0.0, time - video.start) for time in times):
        small, jpeg = picture.copy(), io.BytesIO()
        small.thumbnail(_PICTURE)
        small.save(jpeg, "JPEG", quality=70)
        source = f"data:image/jpeg;base64,{base64.b64encode(jpeg.getvalue()).decode()}"
        yield f'width="{small.width}" height="{small.height}" src="{source}"'
