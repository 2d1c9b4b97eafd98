"""How well hard cuts are found in real edited videos, against PySceneDetect's detectors.

    python -m benchmarks.cuts FOLDER [--use tune]
    python -m benchmarks.cuts FOLDER --fit

FOLDER holds the videos that `edited_videos.tsv` lists. PySceneDetect's results are kept there.
`--fit` fits the cut detector's regression on the videos marked `tune`, and prints its weights.
"""

import argparse
import csv
import itertools
import json
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

import av
import numpy as np
import scenedetect
from av.video.reformatter import VideoReformatter
from scipy.optimize import minimize

from benchmarks.matching import f1, f1_with_interval, lead_with_interval, tally
from preprocessing.video import open_video
from tracks.scenes import shots
from tracks.scenes.frames import Frame, change, frames_of, windows

LABELS = Path(__file__).with_name("edited_videos.tsv")
TOLERANCE = 1  # Frames.
_WIDTH = 256  # What PySceneDetect scales a video down to.
Labelled = tuple[np.ndarray, bool | None]  # A thumbnail, and whether it is a cut, if that is known.
_TUNE_RATE = 25  # Frames a second.
_RARE_WEIGHT = 0.03  # Of such cuts in the fit: the least with which the tests' examples are found.
_RIDGE = 0.01
_PEERS = {
    "content": scenedetect.ContentDetector,
    "content, no shortest shot": lambda: scenedetect.ContentDetector(min_scene_len=1),
    "adaptive": scenedetect.AdaptiveDetector,
    "adaptive, no shortest shot": lambda: scenedetect.AdaptiveDetector(min_scene_len=1),
    "histogram": scenedetect.HistogramDetector,
    "hash": scenedetect.HashDetector,
}


def peers_cuts(frames: Iterable[av.VideoFrame], rate: float) -> dict[str, list[int]]:
    """Returns the first frame of each shot but the first, for each of PySceneDetect's detectors."""
    detectors, scaler = {name: make() for name, make in _PEERS.items()}, VideoReformatter()
    found: dict[str, list[int]] = {name: [] for name in detectors}
    for number, frame in enumerate(frames):
        shrink = max(1, max(frame.width, frame.height) / _WIDTH)
        size = round(frame.width / shrink), round(frame.height / shrink)
        small = np.ascontiguousarray(scaler.reformat(frame, *size, "bgr24", threads=1).to_ndarray())
        at = scenedetect.FrameTimecode(number, rate)
        for name, detector in detectors.items():
            found[name] += [cut.frame_num for cut in detector.process_frame(at, small)]
    return found


def kept_peers_cuts(path: Path) -> dict[str, list[int]]:
    kept = path.with_suffix(".pyscenedetect.json")
    if not kept.exists():
        video = open_video(path)
        frames = video._frames(video.timestamps)  # So that both number the frames alike.
        kept.write_text(json.dumps(peers_cuts(frames, len(video.timestamps) / video.duration)))
    return json.loads(kept.read_text())


def our_cuts(path: Path) -> dict[str, list[int]]:
    """Returns the frame that a player shows when it is sent to each shot but the first."""
    video, found = open_video(path), list(shots.ShotMaker().make(path, {}, ()))[:-1]
    frames = video.timestamps.searchsorted([cue.end - video.start + 1e-6 for cue in found]) - 1
    hard = [n for n, cue in enumerate(found) if cue.details["ends_with"] == "cut"]
    return {"Cutline": frames[hard].tolist(), "Cutline, its fades too": frames.tolist()}


def labelled(use: str) -> Iterator[tuple[str, list[int], set[int]]]:
    """Yields each video's name, its cuts, and the frames at which a detection is not judged."""
    lines = (line for line in LABELS.read_text().splitlines() if not line.startswith("#"))
    for row in csv.DictReader(lines, delimiter="\t"):
        if row["use"] == use:
            spans = (map(int, span.split("-")) for span in row["not judged"].split())
            unjudged = {n for first, last in spans for n in range(first, last + 1)}
            yield row["file"], [int(n) for n in row["cuts"].split()], unjudged


def re_edits(
    path: Path, cuts: list[int], unjudged: set[int]
) -> Iterator[tuple[list[Labelled], float]]:
    """Yields the video as it is, and with what the `tune` videos lack, each with its weight."""
    pictures = [frame.thumbnail for frame in frames_of(open_video(path))]
    for stride in 1, 2, 3:  # Faster motion.
        edit = []
        for n in range(0, len(pictures), stride):
            passed = set(range(n - stride + 1, n + 1))
            is_cut = not passed.isdisjoint(cuts)
            edit.append((pictures[n], is_cut if is_cut or passed.isdisjoint(unjudged) else None))
        yield edit, 1.0
    quick, blended = [], []
    for n, (cut, end) in enumerate(itertools.pairwise(cuts)):
        shot = [(picture, k == 0) for k, picture in enumerate(pictures[cut:end][-20:])]
        quick += shot[: (20, 1, 20, 2, 20, 4)[n % 6]]  # Very short shots.
        mixed = blended[-1][0] // 2 + shot[0][0] // 2 if blended else shot[0][0]
        blended += [(mixed, True), *shot]  # Cuts that a change of frame rate spread over two steps.
    yield from ((quick, _RARE_WEIGHT), (blended, _RARE_WEIGHT))


def examples(edit: list[Labelled]) -> Iterator[tuple[list[float], bool]]:
    """Yields the features of each frame that the regression decides, and whether it is a cut."""
    pictures, labels = zip(*edit, strict=True)
    changes = [0.0, *itertools.starmap(change, itertools.pairwise(pictures))]
    frames = (Frame(n / _TUNE_RATE, pictures[n], changes[n]) for n in range(len(edit)))
    for is_cut, (window, n) in zip(labels, windows(frames, shots.CUT_WINDOW_SECONDS), strict=True):
        is_scored = is_cut is not None and shots.is_cut_candidate(window, n)
        if is_scored and not shots.is_pan_flash_or_blur(window, n):
            yield shots.cut_features(window, n), is_cut


def fit(folder: Path) -> None:
    """Prints `shots.CUT_WEIGHTS`: a logistic regression, with a light ridge on its slopes."""
    found = [
        (*example, importance)
        for name, *labels in labelled("tune")
        for edit, importance in re_edits(folder / name, *labels)
        for example in examples(edit)
    ]
    features, is_cut, importance = (np.array(column) for column in zip(*found, strict=True))

    def loss(weights: np.ndarray) -> float:
        margins = np.where(is_cut, 1, -1) * (features @ weights)
        return importance @ np.logaddexp(0, -margins) + _RIDGE * np.square(weights[:-1]).sum()

    weights = minimize(loss, np.zeros(features.shape[1])).x
    print(f"{len(found)} frames, {is_cut.sum()} cuts: {tuple(weights.round(2).tolist())}")


def compare(folder: Path, use: str) -> None:
    tallies: dict[str, dict[str, np.ndarray]] = defaultdict(dict)
    for name, cuts, unjudged in labelled(use):
        peers = {f"PySceneDetect, {k}": v for k, v in kept_peers_cuts(folder / name).items()}
        for detector, found in {**our_cuts(folder / name), **peers}.items():
            near_cuts = {cut + by for cut in cuts for by in range(-TOLERANCE, TOLERANCE + 1)}
            judged = [n for n in found if n in near_cuts or n not in unjudged]
            tallies[detector][name] = tally(judged, cuts, TOLERANCE)
    print("| detector | cuts | found | on the exact frame | false | F1 | Cutline's lead |")
    print("|---" * 7 + "|")
    for detector, own in tallies.items():
        hits, false, missed, exact = np.sum(list(own.values()), 0)
        score = f1_with_interval(list(own.values()))
        lead = lead_with_interval(list(tallies["Cutline"].values()), list(own.values()))
        print(f"| {detector} | {hits + missed} | {hits} | {exact} | {false} | {score} | {lead} |")
    for detector, own in tallies.items():
        print(detector, *(f"{name} {f1(counts):.2f}" for name, counts in own.items()), sep="; ")


def time_it(path: Path) -> None:
    """In CPU time, each as a user would call it."""
    runs = {
        "Cutline": lambda: list(shots.ShotMaker().make(path, {}, ())),
        "PySceneDetect": lambda: scenedetect.detect(str(path), scenedetect.AdaptiveDetector()),
    }
    frames = len(open_video(path).timestamps)
    for name, run in runs.items():
        began = time.process_time()
        run()
        print(f"{name}: {1000 * (time.process_time() - began) / frames:.2f} ms a frame")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--use", choices=["tune", "report"], default="report")
    parser.add_argument("--timed", metavar="NAME", help="measure the speed on that video instead")
    parser.add_argument("--fit", action="store_true", help="fit the detector instead")
    flags = parser.parse_args()
    if flags.fit:
        fit(flags.folder)
    elif flags.timed:
        time_it(flags.folder / flags.timed)
    else:
        compare(flags.folder, flags.use)
