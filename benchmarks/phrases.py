"""Whether a phrase that was said or written is found first, at its moment.

TALKS holds what benchmarks.talks made. They are indexed as a user would, with their speech
recognised and their slides read, and only they are asked about. To fill the library up to --hours,
further talks on the same subjects are added with their true words and those slides' vectors.
"""

import argparse
import random
from collections import deque
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from unittest import mock

import cutline
from benchmarks.retrieval import remembered_texts
from benchmarks.talks import Talk, _steps
from benchmarks.topics import topics_for
from preprocessing.video.identity import Stamp
from serving.library import opening, store
from serving.library.database import index_file
from serving.library.searching import Catalogue
from serving.library.store import Contents
from tracks.cues import Cue, Track

LENGTHS, TOLERANCE, _FIRST_SEED = (4, 5), 3.0, 1000


def pad(index: Path, like: Path, hours: float) -> None:
    with Catalogue(index) as catalogue:
        videos = catalogue.videos()
    seconds, seed = sum(video.duration for video in videos), _FIRST_SEED + len(videos)
    with closing(opening.open_index(index_file(index))) as database:
        shown = store.read(database, next(v.id for v in videos if v.path == like), ["scenes"])
        scenes = shown.tracks["scenes"]
        while seconds < 3600 * hours:
            talk, path = Talk(), index / f"padding-{seed}.mp4"
            with mock.patch("benchmarks.talks.draw_slide"):
                deque(_steps(talk, topics_for(seed, 4), seed, voice=False), 0)
            words = {"speech": talk.said, "text": talk.written}
            tracks = {name: Track(name, tuple(cues)) for name, cues in words.items()}
            video = store.add_video(database, path.name, path)
            store.put(database, video, Contents({"scenes": scenes, **tracks}, shown.frames))
            store.link_file(database, path, store.File(video, Stamp(0, 0)))
            seconds, seed = seconds + min(talk.duration, scenes.cues[-1].end), seed + 1
    print(f"a library of {seconds / 3600:.1f} hours")


def score(index: Path, asked: Sequence[tuple[Path, Cue]], kind: str, count: int) -> None:
    """Each query is a run of words from one line. Its result must start when that line does."""
    chance, right, fitting = random.Random(0), 0, 0
    runs = [
        (video, cue, " ".join(words[n : n + length]))
        for video, cue in asked
        for words in [cue.text.rstrip(".").split()]
        for length in LENGTHS
        for n in range(len(words) - length + 1)
    ]
    chosen = chance.sample(runs, min(count, len(runs)))
    for video, cue, text in chosen:
        first = cutline.search(text, index, top=1)[0]
        is_right = first.video == video and cue.start - TOLERANCE <= first.start <= (
            cue.end if kind == "said" else cue.start + TOLERANCE
        )
        right, fitting = right + is_right, fitting + (is_right and first.fits)
        if not is_right:
            print(
                f"  {text!r} at {cue.start:.0f}: {first.video.name} {first.start} {first.quote!r}"
            )
    print(f"{kind}: {right} of {len(chosen)} are first, and {fitting} of those are said to fit")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("talks", type=Path)
    parser.add_argument("index", type=Path, help="it may hold other videos already")
    parser.add_argument("--hours", type=float, default=2.0)
    parser.add_argument("--queries", type=int, default=100, help="of each kind")
    flags = parser.parse_args()
    assert not cutline.index(flags.talks, flags.index).failed
    truths = {path: Talk.read(path) for path in sorted(flags.talks.resolve().glob("*.mp4"))}
    pad(flags.index, next(iter(truths)), flags.hours)
    with remembered_texts(flags.index.parent):
        for name in "said", "written":
            lines = [(path, cue) for path, talk in truths.items() for cue in getattr(talk, name)]
            score(flags.index, lines, name, flags.queries)
