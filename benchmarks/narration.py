"""The narrator on real videos: is it clear of the speech, and understood when heard?

    python -m benchmarks.narration WORK VIDEO...

Each video is described and narrated into WORK, as `cutline describe --narrate --extended` does.
"""

import argparse
from pathlib import Path

import jiwer
import numpy as np

from benchmarks.speech import RATE, words_of, write_wav
from cutline.description import scene_model
from preprocessing.video.soundtrack import sound_blocks, soundtracks
from tracks.catalog import TrackOptions, open_catalog
from tracks.cues import Cue
from tracks.narration.narrate import narrate
from tracks.narration.voice import Schedule
from tracks.speech.maker import SpeechMaker


def overlapping(plan: Schedule, speech: tuple[Cue, ...]) -> int:
    """Lines that are spoken during a cue, or hold the video in the middle of a word."""
    words = [word for cue in speech for word in cue.details.get("words", ())]
    return sum(
        any(start + 0.1 < line.start < end - 0.1 for start, end, _ in words)
        if line.holds
        else any(c.start < line.start + line.seconds and line.start < c.end for c in speech)
        for line in plan.lines
    )


def heard_back(narrated: Path, plan: Schedule, listener: SpeechMaker) -> str:
    """What Whisper makes of the new soundtrack, in the spans where the narrator speaks."""
    track = 0 if plan.holds else len(soundtracks(narrated)) - 1
    samples = np.concatenate(list(sound_blocks(narrated, track=track)))
    parts = []
    for start, line in zip(plan.heard_at(), plan.lines, strict=True):
        first, last = (round(max(0, t) * RATE) for t in (start - 0.2, start + line.seconds + 0.2))
        parts += [samples[first:last], np.zeros(RATE // 2)]
    narrated.with_suffix(".wav").unlink(missing_ok=True)
    recording = write_wav(narrated.with_suffix(".wav"), np.concatenate(parts))
    return " ".join(cue.text for cue in listener.make(recording, {}, ()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("videos", type=Path, nargs="+")
    flags = parser.parse_args()
    flags.work.mkdir(parents=True, exist_ok=True)
    catalog = open_catalog(TrackOptions(scene_model([], False, None)))
    listener = SpeechMaker(language="en")
    for video in flags.videos:
        speech, cues = (catalog.track(video, name).cues for name in ("speech", "descriptions"))
        out = flags.work / f"{video.stem}-narrated.mp4"
        plan = narrate(video, cues, out, speech=speech, extended=True)
        said = words_of(" ".join(line.text for line in plan.lines))
        wrong = jiwer.wer(said, heard := words_of(heard_back(out, plan, listener)))
        print(
            f"{video.stem}: {len(cues)} descriptions, {len(plan.holds)} held, "
            f"{overlapping(plan, speech)} over speech; {wrong:.1%} of {len(said.split())} words "
            f"heard wrongly\n  said:  {said}\n  heard: {heard}",
            flush=True,
        )


if __name__ == "__main__":
    main()
