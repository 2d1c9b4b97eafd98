"""Clips as a list that an editing program or a spreadsheet opens: EDL, FCPXML, OTIO or CSV."""

import logging
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from pipeline.errors import CutlineError, VideoError, one_line, require
from preprocessing.video.filenames import in_utf8
from tracks.formats.footage import (
    USUAL_RATE,
    Clip,
    Conformer,
    Event,
    NoPictureError,
    Source,
    Timebase,
    plain,
)
from tracks.formats.tables import csv_row

log = logging.getLogger("cutline")
EDIT_LISTS = {name: f".{name}" for name in ("csv", "edl", "fcpxml", "otio")}
"""Each format's suffix."""
_HIGHEST_RATE = 60  # A faster source is slow motion, and sets the pace of no edit.

_TIMECODE_RATES = (Fraction(60), Fraction(60_000, 1001), Fraction(50))
_REEL = "AX"  # An auxiliary source: editors then find the file by its clip's name.
_LONGEST_TITLE = 70  # Characters, by the standard.

_FCPXML_VERSION = "1.8"  # The most widely read, and the last in which an asset names its file.
_USUAL_SIZE = (1920, 1080)  # Of an empty timeline.
_COLUMNS = ["video", "start", "end", "text", "rate", "source_in", "source_out"]


def edit_list(
    clips: Iterable[Clip], format: str, *, title: str = "Cutline", handles: float = 0.0
) -> str:
    """Returns the whole file, with the clips in their order. Write it as UTF-8.

    A clip that lies outside its video is left out, with a warning.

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
    events = []
    for clip in clips:
        try:
            events.append(conformer.event(clip))
        except NoPictureError as error:
            log.warning("warning: %s; that moment is left out", one_line(error))
    writers = {"edl": _edl, "fcpxml": _fcpxml, "otio": _otio}
    return writers[format](_Timeline(title, events))


def _table(clips: list[Clip], conformer: Conformer) -> str:
    extra = list(dict.fromkeys(name for clip in clips for name in clip.extra))
    rows = [csv_row([*_COLUMNS, *extra])]
    for clip in clips:
        try:
            event = conformer.event(clip)
            frames = [event.source.timebase.label, *event.timecodes]
        except VideoError:
            frames = [""] * 3
        cells = in_utf8(str(clip.video)), clip.start, clip.end, clip.text
        rows.append(csv_row([*cells, *frames, *map(clip.extra.get, extra)]))
    return "".join(rows)


@dataclass(frozen=True)
class _Timeline:
    """Events laid end to end at one frame rate."""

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


def _edl(timeline: _Timeline) -> str:
    """Returns a CMX 3600 edit decision list."""
    for source in timeline.sources:
        if source.rate > _HIGHEST_RATE:
            log.warning(
                "warning: %s: an EDL counts at most 60 frames a second, and so its timecodes; "
                "fcpxml and otio keep its %s",
                one_line(source.path.name),
                source.timebase.label,
            )
    timeline = replace(timeline, events=[*map(_within_timecode_rates, timeline.events)])
    record = timeline.timebase
    if len({source.rate for source in timeline.sources}) > 1:
        log.warning(
            "warning: an EDL has one frame rate, here %s, and these videos have several; "
            "fcpxml and otio keep each one's",
            record.label,
        )
    mode = _frame_code_mode(record)
    lines = [f"TITLE: {plain(timeline.title)[:_LONGEST_TITLE].strip() or 'Cutline'}", mode]
    for number, (event, start, end) in enumerate(timeline.placed(), 1):
        source = event.source
        lines.append("")
        if mode != (mode := _frame_code_mode(source.timebase)):
            lines.append(mode)
        source_in, times = (
            event.timecodes[0],
            " ".join((*event.timecodes, *record.span(start, end))),
        )
        lines.append(f"{number:03d}  {_REEL:<8} {_channels(event):<5} C        {times}")
        if source.rate != record.rate:  # A motion memory: source frames for each second.
            lines.append(f"M2   {_REEL:<8}       {float(source.rate):05.1f}    {source_in}")
        lines.append(f"* FROM CLIP NAME: {plain(source.path.name)}")
        lines.append(f"* FROM FILE: {plain(source.path)}")
        if text := plain(event.text).strip():
            lines.append(f"* COMMENT: {text}")
    return "\n".join(lines) + "\n"


def _within_timecode_rates(event: Event) -> Event:
    """Returns the event, counted at a rate that SMPTE timecode has if its source is faster."""
    source = event.source
    if source.rate <= _HIGHEST_RATE:
        return event
    rate = next((rate for rate in _TIMECODE_RATES if source.rate % rate == 0), _TIMECODE_RATES[0])
    ratio, timebase = rate / source.rate, Timebase(rate, source.timebase.is_drop_frame)
    slower = replace(source, timebase=timebase, first_frame=int(source.first_frame * ratio))
    first = math.ceil(event.first * ratio)  # Both ends go inwards, to take no other shot's frame.
    return Event(slower, first, max(first + 1, int(event.end * ratio)), event.text)


def _frame_code_mode(timebase: Timebase) -> str:
    return "FCM: DROP FRAME" if timebase.is_drop_frame else "FCM: NON-DROP FRAME"


def _channels(event: Event) -> str:
    """Returns the code for the picture with no channel of sound, with one, or with two."""
    return ("V", "B", "AA/V")[min(event.source.channels, 2)]


def _fcpxml(timeline: _Timeline) -> str:
    """Returns Final Cut Pro XML, whose times are fractions of seconds and so exact."""
    root, record, title = (
        Element("fcpxml", version=_FCPXML_VERSION),
        timeline.timebase,
        timeline.title,
    )
    resources = SubElement(root, "resources")
    _add_format(resources, record.rate, lead.size if (lead := timeline.lead) else _USUAL_SIZE)
    assets = {source: _add_asset(resources, source) for source in timeline.sources}
    folder = SubElement(SubElement(root, "library"), "event", name="Cutline")
    project = SubElement(folder, "project", name=plain(title))
    placed = list(timeline.placed())
    element = SubElement(
        project,
        "sequence",
        format="r1",
        duration=_time(sum(end - start for _, start, end in placed), record.rate),
        tcStart=_time(timeline.first_frame, record.rate),
        tcFormat=_timecode_format(record),
    )
    spine = SubElement(element, "spine")
    for event, start, end in placed:
        source = event.source
        clip = SubElement(
            spine,
            "asset-clip",
            ref=assets[source].attrib["id"],
            name=plain(source.path.name),
            offset=_time(start, record.rate),
            start=_time(source.first_frame + event.first, source.rate),
            duration=_time(end - start, record.rate),
            format=assets[source].attrib["format"],
            tcFormat=_timecode_format(source.timebase),
        )
        if event.text:
            SubElement(clip, "note").text = plain(event.text)
        if source.rate != record.rate:  # Final Cut would play 24 frames a second as 25.
            SubElement(clip, "conform-rate", scaleEnabled="0")
    indent(root)
    return (
        f'<?xml version="1.0" encoding="UTF-8"?>\n<!DOCTYPE fcpxml>\n{tostring(root, "unicode")}\n'
    )


def _add_format(resources: Element, rate: Fraction, size: tuple[int, int]) -> str:
    """Returns the id of that format, which is added unless it is there."""
    wanted = {"frameDuration": _time(1, rate), "width": str(size[0]), "height": str(size[1])}
    same = (form for form in resources.iter("format") if wanted.items() <= form.attrib.items())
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


def _otio(timeline: _Timeline) -> str:
    """Returns OpenTimelineIO, in which each clip keeps its source's rate."""
    library = require("opentimelineio", "editing")
    schema, time = library.schema, library.opentime.RationalTime

    def span(first: int, frames: int, rate: Fraction) -> Any:
        return library.opentime.TimeRange(time(first, float(rate)), time(frames, float(rate)))

    def clip(event: Event) -> Any:
        source = event.source
        whole = span(source.first_frame, source.frames, source.rate)
        notes = {"text": plain(event.text), "drop_frame": source.timebase.is_drop_frame}
        return schema.Clip(
            name=plain(source.path.name),
            media_reference=schema.ExternalReference(source.path.as_uri(), whole),
            source_range=span(source.first_frame + event.first, event.frames, source.rate),
            metadata={"cutline": notes},
        )

    def sound(event: Event) -> Any:
        silence = schema.Gap(source_range=span(0, event.frames, event.source.rate))
        return clip(event) if event.source.channels else silence

    tracks = [schema.Track("V1", [*map(clip, timeline.events)], kind=schema.TrackKind.Video)]
    if any(source.channels for source in timeline.sources):
        tracks += [schema.Track("A1", [*map(sound, timeline.events)], kind=schema.TrackKind.Audio)]
    start = time(timeline.first_frame, float(timeline.timebase.rate))
    whole = schema.Timeline(plain(timeline.title), tracks, global_start_time=start)
    return f"{library.core.serialize_json_to_string(whole)}\n"
