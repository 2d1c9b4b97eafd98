"""Audio description of real videos: is it true, clear of the speech, and understood when heard?

    python -m benchmarks.descriptions WORK VIDEO...

Each video is described and narrated as `cutline describe VIDEO --narrate OUT --extended` does.
WORK gets the narrated videos, and sheets that show each description under its frames: shuffled,
and without its video, confidence or place. The verdicts given from those sheets are kept in
description_judgements.tsv.
"""

import argparse
import csv
import random
from collections import Counter
from pathlib import Path

import jiwer
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from benchmarks.speech import RATE, words_of, write_wav
from cutline.description import scene_model
from preprocessing.video import open_video
from preprocessing.video.soundtrack import sound_blocks, soundtracks
from tracks.catalog import TrackOptions, open_catalog
from tracks.cues import Cue
from tracks.narration.narrate import narrate
from tracks.narration.voice import Schedule
from tracks.speech.maker import SpeechMaker

JUDGEMENTS = Path(__file__).with_name("description_judgements.tsv")
_FRAME, _FRAMES, _ROWS = (384, 216), 4, 6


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


def row_of(video: Path, cue: Cue) -> Image.Image:
    row = Image.new("RGB", (_FRAME[0] * _FRAMES, _FRAME[1] + 36), "white")
    pictures, (start, end) = open_video(video), cue.details["shown"]
    times = start - pictures.start + (end - start) * (np.arange(_FRAMES) + 0.5) / _FRAMES
    for n, picture in enumerate(pictures.pictures(times)):
        row.paste(picture.resize(_FRAME), (n * _FRAME[0], 0))
    ImageDraw.Draw(row).text((6, _FRAME[1] + 4), cue.text, "black", ImageFont.load_default(22))
    return row


def write_sheets(unjudged: list[tuple[Path, Cue]], work: Path) -> None:
    random.Random(0).shuffle(unjudged)
    for first in range(0, len(unjudged), _ROWS):
        rows = [np.asarray(row_of(*one)) for one in unjudged[first : first + _ROWS]]
        Image.fromarray(np.concatenate(rows)).save(work / f"sheet-{first // _ROWS + 1}.png")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("videos", type=Path, nargs="+")
    flags = parser.parse_args()
    flags.work.mkdir(parents=True, exist_ok=True)
    with JUDGEMENTS.open(encoding="utf-8") as file:
        rows = csv.reader((line for line in file if line[0] != "#"), csv.excel_tab)
        verdicts = {(video, text): verdict for video, text, verdict, *_ in rows}
    catalog = open_catalog(TrackOptions(scene_model([], False, None)))
    listener, unjudged = SpeechMaker(language="en"), []
    for video in flags.videos:
        speech, cues = (catalog.track(video, name).cues for name in ("speech", "descriptions"))
        unjudged += [(video, cue) for cue in cues if (video.stem, cue.text) not in verdicts]
        judged = Counter(verdicts.get((video.stem, cue.text), "unjudged") for cue in cues)
        out = flags.work / f"{video.stem}-narrated.mp4"
        plan = narrate(video, cues, out, speech=speech, extended=True)
        said = words_of(" ".join(line.text for line in plan.lines))
        wrong = jiwer.wer(said, heard := words_of(heard_back(out, plan, listener)))
        print(
            f"{video.stem}: {len(cues)} descriptions {dict(judged)}, {len(plan.holds)} held, "
            f"{overlapping(plan, speech)} over speech; {wrong:.1%} of {len(said.split())} words "
            f"heard wrongly\n  said:  {said}\n  heard: {heard}",
            flush=True,
        )
    write_sheets(unjudged, flags.work)


if __name__ == "__main__":
    main()
