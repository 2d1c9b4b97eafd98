"""Whether `cutline ask` finds what answers a question about real talks, and says when nothing does.

SUBTITLES holds the English .sbv files in static/files/subtitles/2020 of the GitHub repository
missing-semester/missing-semester, at commit 5e9ddfb. No picture is needed: each talk is indexed
with its speech and with empty scenes. It also searches for phrases as they were said.
"""

import argparse
import csv
import re
from pathlib import Path
from unittest import mock

import numpy as np

from preprocessing.video.identity import Stamp
from serving.library import opening, pictures, store
from serving.library.asking import evidence_for
from serving.library.database import index_file
from serving.library.searching import Catalogue
from tracks.cues import Cue, Track

SCENE_SECONDS, PHRASES = 16, 100
_CUE = re.compile(r"0:(\d+):([\d.]+),0:(\d+):([\d.]+)\n(.+?)(?:\n\n|\Z)", re.DOTALL)


def speech_in(file: Path) -> tuple[Cue, ...]:
    return tuple(
        Cue(60 * int(a) + float(b), 60 * int(c) + float(d), " ".join(text.split()))
        for a, b, c, d, text in _CUE.findall(file.read_text("utf-8"))
    )


def add_talks(index: Path, talks: dict[str, tuple[Cue, ...]]) -> None:
    with opening.writing(index_file(index)) as database:
        for name, speech in talks.items():
            if store.video_with(database, name):
                continue
            starts = range(0, int(speech[-1].end), SCENE_SECONDS)
            scenes = tuple(Cue(start, start + SCENE_SECONDS) for start in starts)
            frames = [store.Frames(np.array([s]), np.zeros((1, pictures.WIDTH))) for s in starts]
            tracks = {"scenes": Track("scenes", scenes), "speech": Track("speech", speech)}
            video = store.add_video(database, name, index / name)
            store.put(database, video, store.Contents(tracks, frames))
            store.link_file(database, index / name, store.File(video, Stamp(0, 0)))


def print_questions(catalogue: Catalogue, use: str) -> None:
    lines = Path(__file__).with_name("talk_questions.tsv").read_text().splitlines()
    rows = csv.DictReader((line for line in lines if line[0] != "#"), delimiter="\t")
    answered, unanswered = [], []
    for row in (row for row in rows if row["use"] == use):
        evidence = evidence_for(catalogue, row["question"])
        if not row["talk"]:
            unanswered.append(not evidence)
            continue
        talk, start, end = row["talk"], float(row["start"]), float(row["end"])
        right = [e.video.name == talk and e.start < end and start < e.end for e in evidence]
        answered.append((any(right[:1]), any(right), not evidence))
    first, among, silent = np.sum(answered, axis=0)
    print(f"{len(answered)} questions: {first} first, {among} among the evidence, {silent} without")
    print(f"{len(unanswered)} with no answer: {sum(unanswered)} get none")


def print_phrases(catalogue: Catalogue, talks: dict[str, tuple[Cue, ...]]) -> None:
    said = [(name, cue) for name in talks for cue in talks[name] if len(cue.text.split()) > 6]
    right = 0
    for n in np.random.default_rng(0).choice(len(said), PHRASES, replace=False):
        name, cue = said[n]
        (best,) = catalogue.search(" ".join(cue.text.split()[1:6]), 1)
        right += best.video.name == name and best.start <= cue.start < best.end
    print(f"{PHRASES} phrases of five words: {right} first")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("subtitles", type=Path)
    parser.add_argument("index", type=Path, help="a folder in which to keep their index")
    parser.add_argument("--use", choices=("tune", "report"), default="report")
    flags = parser.parse_args()
    names = "shell-tools", "command-line", "debugging-profiling"
    speech = {name: speech_in(flags.subtitles / f"{name}.sbv") for name in names}
    add_talks(flags.index, speech)
    any_vector = mock.patch.object(pictures, "text_vector", lambda _: np.eye(pictures.WIDTH)[0])
    with any_vector, Catalogue(flags.index) as opened:
        print_questions(opened, flags.use)
        print_phrases(opened, speech)
        with mock.patch("serving.library.meanings.has_passages", lambda _: False):
            print("By words alone:")
            print_questions(opened, flags.use)
            print_phrases(opened, speech)
