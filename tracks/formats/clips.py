"""Clips as MP4 files. They are encoded anew, since a copy could start only at a key frame."""

import errno
import itertools
from collections.abc import Callable, Iterable, Iterator
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.container import OutputContainer
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter

from pipeline.errors import CutlineError
from pipeline.outputs import output_path
from preprocessing.video.excerpts import split_excerpt
from preprocessing.video.soundtrack import sound_blocks
from tracks.cues import clock
from tracks.formats.footage import Clip, Conformer, Event, plain

OnProgress = Callable[[int, int], object]
_X264 = {"crf": "17", "preset": "veryfast"}
_BT709 = 1  # As video streams number their colour matrices, primaries and transfer curves.
_SAMPLE_RATE, _BLOCK, _SOUND_BITS = 48_000, 1024, 192_000
_LONGEST_STEM = 150  # Bytes. Most disks take names of 255.


def write_clip(
    clip: Clip,
    target: Path,
    *,
    handles: float = 0.0,
    overwrite: bool = False,
    on_progress: OnProgress | None = None,
) -> None:
    """Writes the frames that an edit list gives for `clip`, and their sound, as H.264 and AAC.

    Args:
        on_progress: Called with the frames written and their total. Raise in it to cancel.
    """
    _write(Conformer(handles).event(clip), target, overwrite, on_progress)


def write_clips(
    clips: Iterable[Clip], folder: Path, *, handles: float = 0.0, overwrite: bool = False
) -> Iterator[Path | CutlineError]:
    """Yields each clip's file once it is written, or why it was not. A full disk ends the run."""
    conformer = Conformer(handles)
    for number, clip in enumerate(clips, 1):
        try:
            event = conformer.event(clip)
            target = folder / _name(number, clip)
            _write(event, target, overwrite, None)
        except CutlineError as error:
            yield error
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise
            yield CutlineError(f"{error.filename or folder}: {error.strerror}")
        else:
            yield target


def _name(number: int, clip: Clip) -> str:
    """Returns a name such as 003_holiday_00-01-15.200.mp4: the number, source and start."""
    stem = plain(split_excerpt(clip.video)[0].stem).encode()[:_LONGEST_STEM].decode(errors="ignore")
    return f"{number:03d}_{stem}_{clock(max(0, clip.start)).replace(':', '-')}.mp4"


def _write(event: Event, target: Path, overwrite: bool, on_progress: OnProgress | None) -> None:
    if target.exists() and target.samefile(event.source.path):
        raise CutlineError(f"{target}: is the clip's own source; name another file to write")
    with (
        output_path(target, overwrite) as draft,
        av.open(str(draft.absolute()), "w", "mp4", options={"movflags": "+faststart"}) as output,
    ):
        for done in _encode(event, output):
            if on_progress:
                on_progress(done, event.frames)


def _encode(event: Event, output: OutputContainer) -> Iterator[int]:
    """Yields the number of frames written after each."""
    source = event.source
    video = output.add_stream("libx264", source.rate, _X264)
    video.width, video.height = (side + side % 2 for side in source.size)  # As 4:2:0 needs.
    video.pix_fmt, video.metadata["timecode"] = "yuv420p", event.timecodes[0]
    if source.states_colours:
        codec = video.codec_context
        codec.colorspace = codec.color_primaries = codec.color_trc = _BT709
    if event.text:
        output.metadata["comment"] = plain(event.text)
    audio = output.add_stream("aac", _SAMPLE_RATE, layout="stereo") if source.channels else None
    if audio:
        audio.bit_rate = _SOUND_BITS
    sound, samples = _sound(event), 0
    for number, frame in enumerate(_pictures(event, video.width, video.height), 1):
        output.mux(video.encode(frame))
        while audio and samples < round(number / source.rate * _SAMPLE_RATE):
            block = next(sound)
            output.mux(audio.encode(block))
            samples += block.samples
        yield number
    output.mux([*video.encode(), *(audio.encode() if audio else ())])


def _pictures(event: Event, width: int, height: int) -> Iterator[av.VideoFrame]:
    rate, scaler = event.source.rate, VideoReformatter()
    # Without a stated matrix, players guess. Undoing the decoder's guess leaves theirs the same.
    matrix = Colorspace.ITU709 if event.source.states_colours else Colorspace.ITU601
    # Just short of each frame's middle, which is safe from the rounding of timestamps.
    times = (float((number + 0.49) / rate) for number in range(event.first, event.end))
    for number, picture in enumerate(event.source.video.pictures(times)):
        frame = scaler.reformat(
            av.VideoFrame.from_ndarray(np.asarray(picture), "rgb24"),
            width,
            height,
            "yuv420p",
            dst_colorspace=matrix,
            dst_color_range=ColorRange.MPEG,
        )
        frame.pts, frame.time_base = number, 1 / rate
        yield frame


def _sound(event: Event) -> Iterator[av.AudioFrame]:
    """Yields sound for as long as the pictures, with silence where the source's sound has ended."""
    video, rate = event.source.video, event.source.rate
    start, total = video.start + event.first / rate, round(event.frames / rate * _SAMPLE_RATE)
    heard = sound_blocks(video, rate=_SAMPLE_RATE, block=_BLOCK, start=start, layout="stereo")
    blocks = itertools.chain(heard, itertools.repeat(np.zeros((2, 0), np.float32)))
    for position, block in zip(range(0, total, _BLOCK), blocks, strict=False):
        whole = np.pad(block, [(0, 0), (0, _BLOCK - block.shape[1])])
        samples = np.ascontiguousarray(whole[:, : total - position])
        frame = av.AudioFrame.from_ndarray(samples, "fltp", "stereo")
        frame.pts, frame.sample_rate = position, _SAMPLE_RATE
        frame.time_base = Fraction(1, _SAMPLE_RATE)
        yield frame
