"""From a video and its descriptions to the video with them spoken."""

import errno
import logging
import math
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import av
import numpy as np
import pycountry

from pipeline.errors import CutlineError, VideoError, one_line
from pipeline.outputs import check_output, output_path
from pipeline.progress import progress
from preprocessing.video import open_video
from preprocessing.video.movie import Movie
from preprocessing.video.soundtrack import limited, sound_blocks
from tracks.cues import Cue
from tracks.descriptions.maker import report_left_out
from tracks.descriptions.pauses import survey
from tracks.formats.subtitles import read_subtitles
from tracks.media import chosen_soundtrack
from tracks.narration import muxing
from tracks.narration.mixing import RATE, mixed
from tracks.narration.voice import Schedule, Voice, load_voice, schedule

log = logging.getLogger("cutline")
_LONGEST_TEXT = 2000  # Characters.


def check_narration(
    video: Path, out: Path, voice: str | None = None, overwrite: bool = False
) -> None:
    """Raises the CutlineError that `narrate` would, so that it comes before slow work."""
    _checked_movie(video, out, overwrite)
    load_voice(voice)


def read_descriptions(path: Path) -> list[Cue]:
    """Returns the descriptions in a WebVTT or SubRip file that a person wrote or edited."""
    cues = read_subtitles(path)
    if not cues:
        raise CutlineError(f"{path}: holds no descriptions")
    for cue in cues:
        if len(cue.text) > _LONGEST_TEXT:
            raise CutlineError(
                f"{path}: the description at {cue.start:.1f} s is over the limit of "
                f"{_LONGEST_TEXT:,} characters; split it"
            )
    return [replace(cue, edited=True) for cue in cues]


def narrate(
    video: Path,
    cues: Sequence[Cue],
    out: Path,
    *,
    speech: Iterable[Cue] = (),
    extended: bool = False,
    voice: str | None = None,
    soundtrack: int | None = None,
    overwrite: bool = False,
) -> Schedule:
    """Writes `video` with a further soundtrack in which `cues` are spoken, never over `speech`.

    Returns when each was spoken, and which were left out. Those are also logged.

    Args:
        extended: Hold the picture for a description that fits no pause, and leave none out.
        soundtrack: The one to speak over, counted from 1.
    """
    movie, narrator = _checked_movie(video, out, overwrite), load_voice(voice)
    original = chosen_soundtrack(video, soundtrack)
    # A file of descriptions that is named like the video passes for its subtitles.
    told = {(cue.start, cue.text) for cue in cues}
    sound = survey(video, (cue for cue in speech if (cue.start, cue.text) not in told), original)
    number = original.number if original else None
    with tempfile.TemporaryDirectory(prefix="cutline-") as folder:
        plan = schedule(cues, sound, narrator, extended, Path(folder))
        blocks = sound_blocks(movie, rate=RATE, block=RATE, track=number, layout="stereo")
        pieces = limited(mixed(_with_progress(blocks, out, sound.end), plan, sound, narrator.rate))
        with output_path(out, overwrite) as draft:
            try:
                kind = muxing.FORMATS[out.suffix.lower()]
                muxing.write(movie, draft, kind, pieces, plan.holds, _language_tag(narrator))
            except av.FFmpegError as error:
                if error.errno == errno.ENOSPC:
                    raise
                raise VideoError(
                    f"{video}: cannot be copied into {out.name} as it is ({error.strerror}); "
                    "try a name that ends in .mkv, or convert the video first"
                ) from error
    held = f", with the picture held for {len(plan.holds)}" if plan.holds else ""
    log.info("%s: spoke %d of %d descriptions%s", one_line(out), len(plan.lines), len(cues), held)
    report_left_out(video, [cue for cue in plan.left_out if cue.start <= sound.end])
    for cue in (cue for cue in plan.left_out if cue.start > sound.end):
        log.warning("warning: after the video's end, so not spoken: %s", one_line(cue.text))
    return plan


def _checked_movie(video: Path, out: Path, overwrite: bool) -> Movie:
    movie = open_video(video)
    if not isinstance(movie, Movie):
        raise VideoError(f"{video}: only a whole video file can be narrated")
    if out.exists() and out.samefile(video):
        raise CutlineError(f"{out}: is the video itself; choose another name")
    muxing.check_format(movie, out)
    check_output(out, overwrite)
    return movie


def _with_progress(seconds: Iterable[np.ndarray], out: Path, total: float) -> Iterator[np.ndarray]:
    with progress(f"Writing {one_line(out.name)}", math.ceil(total), "s") as advance:
        for second in seconds:
            yield second
            advance(1)


def _language_tag(voice: Voice) -> str:
    """Returns the three letters by which containers name a language."""
    code = voice.language.partition("-")[0]
    found = pycountry.languages.get(alpha_2=code) or pycountry.languages.get(alpha_3=code)
    return str(found.alpha_3) if found else "und"
