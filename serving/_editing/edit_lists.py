"""Clips as the text of a file that an editing program or a spreadsheet opens."""

from collections.abc import Iterable

from pipeline.errors import CutlineError, VideoError
from preprocessing.video.filenames import _in_utf8
from serving._editing.clips import Clip, Conformer
from serving._editing.edl import edl
from serving._editing.fcpxml import fcpxml
from serving._editing.otio import otio
from serving._editing.sequence import Sequence
from tracks.formats.tables import csv_row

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
        own = _in_utf8(str(clip.video)), clip.start, clip.end, clip.text
        rows.append(csv_row([*own, *frames, *map(clip.extra.get, extra)]))
    return "".join(rows)
