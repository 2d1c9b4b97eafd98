"""Whether `cutline ask` finds what answers a question about real talks, and says when nothing does.

SUBTITLES holds the files that talk_questions.tsv names. No picture is needed: each talk is indexed
with its speech and with empty scenes.
"""

import argparse
import csv
import functools
import time
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np

from preprocessing.backbones.retrieval import Reranker
from preprocessing.video.identity import Stamp
from serving.library import asking, opening, pictures, store
from serving.library.database import index_file
from serving.library.results import Evidence
from serving.library.searching import Catalogue
from tracks.cues import Cue, Track
from tracks.formats.subtitles import read_subtitles

SCENE_SECONDS = 16
OTHER_THRESHOLDS = 0, -99  # The first declines fewer questions, and the second none.


class Span(NamedTuple):
    """Seconds of a talk that answer a question."""

    talk: str
    start: float
    end: float

    def is_in(self, evidence: Evidence) -> bool:
        """The evidence must hold over half of it, or be over half inside it."""
        shared = min(self.end, evidence.end) - max(self.start, evidence.start)
        shorter = min(self.end - self.start, evidence.end - evidence.start)
        return evidence.video.name == self.talk and shared > shorter / 2


def questions_for(use: str) -> dict[str, list[Span]]:
    lines = Path(__file__).with_name("talk_questions.tsv").read_text("utf-8").splitlines()
    table = (line for line in lines if line[0] != "#")
    spans: dict[str, list[Span]] = defaultdict(list)
    for row in csv.DictReader(table, delimiter="\t", quoting=csv.QUOTE_NONE):
        if row["use"] == use:
            found = row["talk"] and [Span(row["talk"], float(row["start"]), float(row["end"]))]
            spans[row["question"]] += found
    return spans


def talks_for(use: str, subtitles: Path) -> dict[str, list[Cue]]:
    names = sorted({span.talk for spans in questions_for(use).values() for span in spans})
    return {name: read_subtitles(subtitles / name) for name in names}


def add_talks(index: Path, talks: dict[str, list[Cue]]) -> None:
    with opening.writing(index_file(index)) as database:
        for name, speech in talks.items():
            if store.video_with(database, name):
                continue
            starts = range(0, int(speech[-1].end), SCENE_SECONDS)
            scenes = tuple(Cue(start, start + SCENE_SECONDS) for start in starts)
            frames = [store.Frames(np.array([s]), np.zeros((1, pictures.WIDTH))) for s in starts]
            tracks = {"scenes": Track("scenes", scenes), "speech": Track("speech", tuple(speech))}
            video = store.add_video(database, name, index / name)
            store.put(database, video, store.Contents(tracks, frames))
            store.link_file(database, index / name, store.File(video, Stamp(0, 0)))


def print_scores(catalogue: Catalogue, questions: dict[str, list[Span]]) -> None:
    began = time.process_time()
    found = {question: asking.ask_index(catalogue, question).evidence for question in questions}
    seconds = (time.process_time() - began) / len(questions)
    right = [
        [any(span.is_in(piece) for span in spans) for piece in found[question]]
        for question, spans in questions.items()
        if spans
    ]
    first, among = sum(any(each[:1]) for each in right), sum(map(any, right))
    print(f"{len(right)} questions: {first} first, {among} among, {right.count([])} get nothing")
    silent = [not found[question] for question, spans in questions.items() if not spans]
    print(f"{len(silent)} that no talk answers: {sum(silent)} get nothing")
    lengths = [evidence[0].end - evidence[0].start for evidence in found.values() if evidence]
    print(f"the first evidence lasts {np.median(lengths):.0f} s (longest {max(lengths):.0f} s)")
    print(f"a question takes {seconds:.2f} CPU seconds, without SigLIP's text vector")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("subtitles", type=Path)
    parser.add_argument("index", type=Path, help="a folder in which to keep their index")
    parser.add_argument("--use", choices=("tune", "report"), default="report")
    flags = parser.parse_args()
    add_talks(flags.index, talks_for(flags.use, flags.subtitles))
    any_vector = mock.patch.object(pictures, "text_vector", lambda _: np.eye(pictures.WIDTH)[0])
    questions = questions_for(flags.use)
    read_once = mock.patch.object(Reranker, "_logit", functools.cache(Reranker._logit))
    with any_vector, read_once, Catalogue(flags.index) as opened:
        opened.passages("the passages are encoded first", 1)
        print_scores(opened, questions)
        for least in OTHER_THRESHOLDS:
            print(f"\nIf a passage needed a relevance of {least}:")
            with mock.patch.object(asking, "_RELEVANT", least):
                print_scores(opened, questions)
