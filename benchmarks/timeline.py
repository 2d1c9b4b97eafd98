"""How well and how fast --timeline finds the joins in videos spliced from real clips."""

import itertools
import json
import random
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import scenedetect

import cutline
from benchmarks.matching import f1_with_interval, tally
from benchmarks.msvd import parser
from benchmarks.spliced import SIZE, shots, splice, write
from preprocessing.datasets import load_dataset
from serving.captioning.engine import Engine
from tracks.scenes.finder import scenes

JOINS_PER_VIDEO, TOLERANCE = 10, 0.5  # The second is in seconds.
# Frames a second, and how often each is shown: MSR-VTT's videos come with three a second.
RATES = {"MSVD": (25, 1), "MSR-VTT": (12, 4)}
# For each split and source, the videos with hard cuts and those with cross-fades of a second.
VIDEOS = {
    "final": {"MSVD": (4, 2), "MSR-VTT": (16, 3)},
    "development": {"MSVD": (4, 2), "MSR-VTT": (4, 1)},
}


def msvd_clips(data: Path, split: str) -> list[Path]:
    clips = load_dataset("msvd", data / "msvd").clips
    return [c.video for c in clips if c.video and (c.split == "test") == (split == "final")]


def excerpts(clips: list[Path], source: str) -> Iterator[np.ndarray]:
    """A shot of each clip, then their other shots, and then all of them again in a new order."""
    rng, kept = random.Random(0), []
    for found in shots(rng.sample(clips, len(clips)), *RATES[source], rng):
        yield found[0]
        kept += [found[:2]] if source == "MSVD" else []  # MSR-VTT has clips enough.
    for turn in itertools.count(1) if kept else ():
        others = rng.sample(kept[:-1], len(kept) - 1)  # No clip follows itself.
        kept = [others[0], kept[-1], *others[1:]]
        yield from (found[turn % len(found)] for found in kept)


def make_videos(data: Path, msrvtt: Path, split: str, folder: Path, only_fades: bool) -> None:
    """Writes each video, and beside it a JSON file that says where its joins are."""
    ids = (data / "msrvtt" / f"{split}.txt").read_text().split()
    clips = {"MSVD": msvd_clips(data, split), "MSR-VTT": [msrvtt / f"{id}.mp4" for id in ids]}
    for source, (hard, faded) in VIDEOS[split].items():
        parts, rate = excerpts(clips[source], source), RATES[source][0]
        for n, fade in enumerate([0] * hard + [rate] * faded):
            frames, joins = splice(list(itertools.islice(parts, JOINS_PER_VIDEO + 1)), fade)
            if only_fades and not fade:
                continue
            path = write(frames, rate, folder / f"{split}-{source}-{n:02d}.mp4")
            kind = "cross-fades" if fade else "cuts"
            truth = {"source": source, "kind": kind, "rate": rate, "joins": joins}
            path.with_suffix(".json").write_text(json.dumps(truth))


def row(name: str, tallies: list[np.ndarray], is_hard: bool) -> str:
    hits, false, missed, exact = np.sum(tallies, 0)
    on_frame = f"{exact} ({exact / max(hits, 1):.1%})" if is_hard else ""
    f1 = f1_with_interval(tallies)
    return f"| {name} | {hits + missed} | {hits} | {false} | {f1} | {on_frame} |"


def score(engine: Engine, videos: list[Path]) -> None:
    tallies: dict[tuple[str, str, str], list[np.ndarray]] = {}
    for path in videos:
        truth = json.loads(path.with_suffix(".json").read_text())
        # The frame that a player shows when it is sent to a scene's start.
        parts = list(scenes(engine, path))
        times = {"parts": [p.start for p in parts], "shots": [t for p in parts for t in p.shots]}
        found = {name: [int(t * truth["rate"] + 1e-6) for t in times[name]] for name in times}
        peer = scenedetect.detect(str(path), scenedetect.ContentDetector())
        found["PySceneDetect"] = [start.frame_num for start, _ in peer]
        for detector, starts in found.items():
            own = tally(starts[1:], truth["joins"], TOLERANCE * truth["rate"])
            for source in truth["source"], "both":
                tallies.setdefault((detector, truth["kind"], source), []).append(own)
    print("| detector, joins, clips | joins | found | false | F1 | on the exact frame |")
    print("|---" * 6 + "|")
    for key, own_tallies in sorted(tallies.items()):
        print(row(", ".join(key), own_tallies, key[1] == "cuts"))


def time_it(engine: Engine, data: Path, folder: Path) -> None:
    """A minute with a cut every four seconds, captions included, once the model is loaded."""
    rate, parts = RATES["MSVD"][0], excerpts(msvd_clips(data, "final"), "MSVD")
    frames = splice(list(itertools.islice(parts, 15)), 0)[0]
    engine.timeline(write(next(parts), rate, folder / "warm-up.mp4"))
    for size in SIZE, (1280, 720):
        path = write(frames, rate, folder / "timed.mp4", size, "superfast")
        began = time.perf_counter()
        count = len(engine.timeline(path).segments)
        taken, length = time.perf_counter() - began, len(frames) / rate
        print(
            f"{size[0]}x{size[1]}: {count} parts in {taken:.1f} s, "
            f"{length / taken:.1f} times as fast as its {length:.0f} s play"
        )


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("msrvtt", type=Path, nargs="?", help="the folder of MSR-VTT's test videos")
    options.add_argument("--split", choices=VIDEOS, default="final", help="tune on development")
    options.add_argument("--timed", action="store_true", help="measure the speed instead")
    options.add_argument("--fades", action="store_true", help="leave out the hard cuts")
    flags = options.parse_args()
    if not (flags.timed or flags.msrvtt):
        options.error("name the folder of MSR-VTT's videos, or add --timed")
    with tempfile.TemporaryDirectory() as scratch:
        if flags.timed:
            time_it(cutline.load(), flags.data, Path(scratch))
        else:
            make_videos(flags.data, flags.msrvtt, flags.split, Path(scratch), flags.fades)
            score(cutline.load(), sorted(Path(scratch).glob("*.mp4")))
