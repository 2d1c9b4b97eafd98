"""Events laid end to end on a timeline of one frame rate."""

import logging
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Any
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from pipeline.errors import CutlineError, VideoError, require
from preprocessing.video.filenames import in_utf8
from tracks.formats.footage import USUAL_RATE, Clip, Conformer, Event, Source, Timebase
from tracks.formats.tables import csv_row

_HIGHEST_RATE = 60  # A faster source is slow motion, and sets the pace of no edit.


@dataclass(frozen=True)
class Sequence:
    title: str
    events: list[Event]

    @property
    def sources(self) -> list[Source]:
        return list(dict.fromkeys(event.source for event in self.events))

    @property
    def lead(self) -> Source | None:
        """The source whose format the timeline takes: the fastest, so that no frame is dropped."""
        return max(self.sources, key=lambda s: (s.rate <= _HIGHEST_RATE, s.rate), default=None)

    @property
    def timebase(self) -> Timebase:
        return lead.timebase if (lead := self.lead) else Timebase(USUAL_RATE)

    @property
    def first_frame(self) -> int:
        """By custom a programme starts at 01:00:00:00."""
        return self.timebase.frame(hours=1)

    def placed(self) -> Iterator[tuple[Event, int, int]]:
        """Yields (event, record in, record out), in the timeline's frames after midnight."""
        position, rate = self.first_frame, self.timebase.rate
        for event in self.events:
            # Rounded down, since one frame more could be the next shot's.
            length = max(1, int(event.frames * rate / event.source.rate))
            yield event, position, position + length
            position += length


def plain(text: object) -> str:
    """Returns `text` on one line, with only characters that UTF-8 and XML can hold."""
    return re.sub(
        "[\0-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff]", " ", in_utf8(str(text))
    )


# JOINED A sequence as a CMX 3600 edit decision list.
log = logging.getLogger("cutline")
_REEL = "AX"  # An auxiliary source: editors then find the file by its clip's name.
_LONGEST_TITLE = 70


def edl(sequence: Sequence) -> str:
    record = sequence.timebase
    if len({source.rate for source in sequence.sources}) > 1:
        log.warning(
            "warning: an EDL has one frame rate, here %s, and these videos have several; "
            "fcpxml and otio keep each one's",
            record.label,
        )
    mode = _frame_code_mode(record)
    lines = [f"TITLE: {plain(sequence.title)[:_LONGEST_TITLE].strip() or 'Cutline'}", mode]
    for number, (event, start, end) in enumerate(sequence.placed(), 1):
        source = event.source
        lines.append("")
        if mode != (mode := _frame_code_mode(source.timebase)):
            lines.append(mode)
        source_in, source_out = source.timecode(event.first), source.timecode(event.end)
        times = f"{source_in} {source_out} {record.timecode(start)} {record.timecode(end)}"
        lines.append(f"{number:03d}  {_REEL:<8} {_channels(event):<5} C        {times}")
        if source.rate != record.rate:  # A motion memory: source frames for each second.
            lines.append(f"M2   {_REEL:<8}       {float(source.rate):05.1f}    {source_in}")
        lines.append(f"* FROM CLIP NAME: {plain(source.path.name)}")
        lines.append(f"* FROM FILE: {plain(source.path)}")
        if text := plain(event.text).strip():
            lines.append(f"* COMMENT: {text}")
    return "\n".join(lines) + "\n"


def _frame_code_mode(timebase: Timebase) -> str:
    return "FCM: DROP FRAME" if timebase.is_drop_frame else "FCM: NON-DROP FRAME"


def _channels(event: Event) -> str:
    """The picture alone, both picture and one channel of sound, or the picture and two."""
    return ("V", "B", "AA/V")[min(event.source.channels, 2)]


# JOINED A sequence as Final Cut Pro XML. Its times are fractions of seconds, and so exact.
_VERSION = "1.8"  # The last in which an asset names its file itself, and the most widely read.
_USUAL_SIZE = (1920, 1080)


def fcpxml(sequence: Sequence) -> str:
    root, record, title = Element("fcpxml", version=_VERSION), sequence.timebase, sequence.title
    resources = SubElement(root, "resources")
    _add_format(resources, record.rate, lead.size if (lead := sequence.lead) else _USUAL_SIZE)
    assets = {source: _add_asset(resources, source) for source in sequence.sources}
    event = SubElement(SubElement(root, "library"), "event", name="Cutline")
    project = SubElement(event, "project", name=plain(title))
    placed = list(sequence.placed())
    timeline = SubElement(
        project,
        "sequence",
        format="r1",
        duration=_time(sum(end - start for _, start, end in placed), record.rate),
        tcStart=_time(sequence.first_frame, record.rate),
        tcFormat=_timecode_format(record),
    )
    spine = SubElement(timeline, "spine")
    for own, start, end in placed:
        source = own.source
        clip = SubElement(
            spine,
            "asset-clip",
            ref=assets[source].attrib["id"],
            name=plain(source.path.name),
            offset=_time(start, record.rate),
            start=_time(source.first_frame + own.first, source.rate),
            duration=_time(end - start, record.rate),
            format=assets[source].attrib["format"],
            tcFormat=_timecode_format(source.timebase),
        )
        if own.text:
            SubElement(clip, "note").text = plain(own.text)
        if source.rate != record.rate:  # Final Cut would play 24 frames a second as 25.
            SubElement(clip, "conform-rate", scaleEnabled="0")
    indent(root)
    return (
        f'<?xml version="1.0" encoding="UTF-8"?>\n<!DOCTYPE fcpxml>\n{tostring(root, "unicode")}\n'
    )


def _add_format(resources: Element, rate: Fraction, size: tuple[int, int]) -> str:
    """Returns the id of that format, which is added unless it is there."""
    wanted = {"frameDuration": _time(1, rate), "width": str(size[0]), "height": str(size[1])}
    same = (own for own in resources.iter("format") if wanted.items() <= own.attrib.items())
    if (found := next(same, None)) is None:
        found = SubElement(resources, "format", {"id": f"r{len(resources) + 1}", **wanted})
    return found.attrib["id"]


def _add_asset(resources: Element, source: Source) -> Element:
    form = _add_format(resources, source.rate, source.size)
    sound = {"hasAudio": "1", "audioSources": "1", "audioChannels": str(source.channels)}
    attributes = {
        "id": f"r{len(resources) + 1}",
        "name": plain(source.path.name),
        "src": source.path.as_uri(),
        "start": _time(source.first_frame, source.rate),
        "duration": _time(source.frames, source.rate),
        "hasVideo": "1",
        "format": form,
    }
    return SubElement(resources, "asset", attributes | (sound if source.channels else {}))


def _time(frames: int, rate: Fraction) -> str:
    return f"{frames * rate.denominator}/{rate.numerator}s" if frames else "0s"


def _timecode_format(timebase: Timebase) -> str:
    return "DF" if timebase.is_drop_frame else "NDF"


# JOINED A sequence as OpenTimelineIO, in which each clip keeps its source's rate.
def otio(sequence: Sequence) -> str:
    library = require("opentimelineio", "editing")
    schema, time = library.schema, library.opentime.RationalTime

    def span(first: int, frames: int, rate: Fraction) -> Any:
        return library.opentime.TimeRange(time(first, float(rate)), time(frames, float(rate)))

    def clip(event: Event) -> Any:
        source = event.source
        whole = span(source.first_frame, source.frames, source.rate)
        own = {"text": plain(event.text), "drop_frame": source.timebase.is_drop_frame}
        return schema.Clip(
            name=plain(source.path.name),
            media_reference=schema.ExternalReference(source.path.as_uri(), whole),
            source_range=span(source.first_frame + event.first, event.frames, source.rate),
            metadata={"cutline": own},
        )

    def sound(event: Event) -> Any:
        silence = schema.Gap(source_range=span(0, event.frames, event.source.rate))
        return clip(event) if event.source.channels else silence

    tracks = [schema.Track("V1", [*map(clip, sequence.events)], kind=schema.TrackKind.Video)]
    if any(source.channels for source in sequence.sources):
        tracks += [schema.Track("A1", [*map(sound, sequence.events)], kind=schema.TrackKind.Audio)]
    start = time(sequence.first_frame, float(sequence.timebase.rate))
    timeline = schema.Timeline(plain(sequence.title), tracks, global_start_time=start)
    return f"{library.core.serialize_json_to_string(timeline)}\n"


# JOINED Clips as the text of a file that an editing program or a spreadsheet opens.
_WRITERS = {"edl": edl, "fcpxml": fcpxml, "otio": otio}
EDIT_LISTS = {name: f".{name}" for name in ("csv", *_WRITERS)}
"""Each format's suffix."""
_COLUMNS = ["video", "start", "end", "text", "rate", "source_in", "source_out"]


def edit_list(
    clips: Iterable[Clip], format: str, *, title: str = "Cutline", handles: float = 0.0
) -> str:
    """Returns the whole file, with the clips in their order. Write it as UTF-8.

    Args:
        format: A key of EDIT_LISTS.
        handles: Seconds to add before and after each clip. In CSV only the timecodes have them.

    Raises:
        VideoError: If a source cannot be read. CSV leaves its rate and timecodes empty instead.
    """
    if format not in EDIT_LISTS:
        raise CutlineError(f"{format!r} is no edit list; choose from {', '.join(EDIT_LISTS)}")
    conformer = Conformer(handles)
    if format == "csv":
        return _table(list(clips), conformer)
    return _WRITERS[format](Sequence(title, [conformer.event(clip) for clip in clips]))


def _table(clips: list[Clip], conformer: Conformer) -> str:
    extra = list(dict.fromkeys(name for clip in clips for name in clip.extra))
    rows = [csv_row([*_COLUMNS, *extra])]
    for clip in clips:
        try:
            event = conformer.event(clip)
            source = event.source
            frames = [source.timebase.label, *map(source.timecode, (event.first, event.end))]
        except VideoError:
            frames = [""] * 3
        own = in_utf8(str(clip.video)), clip.start, clip.end, clip.text
        rows.append(csv_row([*own, *frames, *map(clip.extra.get, extra)]))
    return "".join(rows)
