"""How well chapters find the joins in talks that are put together from known parts.

    python -m benchmarks.chapters subtitles FOLDER... [--use tune]
    python -m benchmarks.chapters videos VIDEO...

`subtitles` joins excerpts of real lectures' subtitles; each folder holds those of one course. The
manual's are from GitHub: huggingface/course (subtitles/en), cs50/tracks (2016/en/walkthroughs) and
mgruben/Princeton-Algorithms2-Subtitles.
`videos` runs the whole product on talks that `benchmarks.talks` made.
"""

import argparse
import itertools
import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.matching import f1_with_interval, tally
from benchmarks.talks import Talk
from serving.captioning.engine import LocalModel
from tracks.catalog import TrackOptions, open_catalog
from tracks.chapters.maker import chapters
from tracks.chapters.segmentation import Evidence
from tracks.cues import Cue
from tracks.formats.subtitles import SUFFIXES, read_subtitles

TOLERANCE, TALKS = 10.0, 40  # Seconds; talks of each kind.
_PART, _SLIDE = (60, 240), (25, 70)  # Seconds.
Lecture = Sequence[Cue]


def lectures_in(folder: Path, use: str) -> list[Lecture]:
    """Every other lecture is for tuning. Of two that differ only in brackets, one is kept."""
    paths = sorted(path for path in folder.iterdir() if path.suffix in SUFFIXES)
    files = {path.stem.split("_", 1)[-1].split("(")[0]: path for path in paths}
    lectures = [read_subtitles(path) for path in list(files.values())[use == "report" :: 2]]
    whole = [cues for cues in lectures if len(_sentence_starts(cues)) >= 10]
    return [cues for cues in whole if cues[-1].end > _PART[0] + 40]


def excerpt(lecture: Lecture, chance: random.Random) -> Lecture:
    """Whole sentences, away from the greeting and the farewell, which would give the join away."""
    starts = _sentence_starts(lecture)
    length = min(chance.uniform(*_PART), lecture[-1].end - 40)
    fitting = [n for n in starts[:-1] if lecture[n].start + length < lecture[-1].end - 15]
    first = chance.choice(fitting or starts[:1])
    later = [n for n in starts if n > first]
    last = min(later, key=lambda n: abs(lecture[n].start - lecture[first].start - length))
    return lecture[first:last]


def _sentence_starts(lecture: Lecture) -> list[int]:
    return [n + 1 for n, cue in enumerate(lecture[:-1]) if cue.text[-1] in ".?!" and cue.end > 15]


def joined(lectures: Sequence[Lecture], chance: random.Random) -> tuple[Evidence, list[float]]:
    """Returns a talk of four to eight parts, and its joins. A part keeps the pause before it."""
    said: list[Cue] = []
    joins = []
    for lecture in chance.sample(lectures, min(len(lectures), chance.randint(4, 8))):
        part = excerpt(lecture, chance)
        pause = max(0.0, part[0].start - lecture[lecture.index(part[0]) - 1].end)
        joins.append(said[-1].end + pause if said else 0.0)
        shift = joins[-1] - part[0].start
        said += [replace(cue, start=cue.start + shift, end=cue.end + shift) for cue in part]
    return Evidence(said[-1].end, said), joins[1:]


def with_slides(talk: Evidence, joins: list[float], chance: random.Random) -> Evidence:
    """Each part gets several slides, headed by words of its speech. None marks a part's first."""
    written = []
    for start, end in itertools.pairwise([0.0, *joins, talk.duration]):
        count = max(1, round((end - start) / chance.uniform(*_SLIDE)))
        for since, until in itertools.pairwise(np.linspace(start, end, count + 1).tolist()):
            said = [cue.text for cue in talk.said if since <= cue.start < until] or ["Slide"]
            heading, bullet = (" ".join(chance.choice(said).split()[-4:]) for _ in range(2))
            written += [Cue(since, until, heading, details={"heading": True})]
            written += [Cue(since, until, bullet)]
    return replace(talk, written=written)


def of_subtitles(folders: list[Path], use: str) -> Iterator[tuple[str, Evidence, list[float]]]:
    courses = {folder.name: lectures_in(folder, use) for folder in folders}
    for seed in range(TALKS):
        chance = random.Random(seed)
        mixed = [
            lecture for own in courses.values() for lecture in chance.sample(own, min(3, len(own)))
        ]
        one = chance.choice([own for own in courses.values() if len(own) >= 8])
        for kind, lectures in ("several courses", mixed), ("one course", one):
            talk, joins = joined(lectures, chance)
            yield f"{kind}, speech", talk, joins
            yield f"{kind}, speech and slides", with_slides(talk, joins, chance), joins


def of_videos(videos: list[Path]) -> Iterator[tuple[str, Evidence, list[float]]]:
    catalog, names = open_catalog(TrackOptions(LocalModel())), ("speech", "text", "scenes")
    for video in videos:
        truth, tracks = Talk.read(video), catalog.tracks(video, names, required=names)
        for used in names, *zip(names):
            evidence = Evidence.of({name: tracks[name] for name in used}, truth.duration)
            yield ", ".join(used), evidence, [cue.start for cue in truth.chapters[1:]]


def report(talks: Iterator[tuple[str, Evidence, list[float]]]) -> None:
    """Equal spacing is told the true number of chapters."""
    ours, equal = defaultdict(list), defaultdict(list)
    for kind, evidence, joins in talks:
        ours[kind].append(tally([cue.start for cue in chapters(evidence)[1:]], joins, TOLERANCE))
        spaced = np.linspace(0, evidence.duration, len(joins) + 2)[1:-1]
        equal[kind].append(tally(spaced.tolist(), joins, TOLERANCE))
    print("| talks | joins | found | false | F1 | F1 of equal spacing |\n" + "|---" * 6 + "|")
    for kind, tallies in ours.items():
        hits, false, missed, _ = np.sum(tallies, 0)
        scores = " | ".join(f1_with_interval(own) for own in (tallies, equal[kind]))
        print(f"| {kind} | {hits + missed} | {hits} | {false} | {scores} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=["subtitles", "videos"])
    parser.add_argument("paths", type=Path, nargs="+")
    parser.add_argument("--use", choices=["tune", "report"], default="report")
    flags = parser.parse_args()
    is_video = flags.kind == "videos"
    report(of_videos(flags.paths) if is_video else of_subtitles(flags.paths, flags.use))
