"""--timeline beside PySceneDetect, on videos spliced from the opening seconds of the test clips."""

import itertools
import random
import tempfile
from collections.abc import Sequence
from pathlib import Path

import av
import numpy as np
import scenedetect

import cutline
from benchmarks.msvd import Clips, parser
from preprocessing.video import open_video
from trainer.metrics.bootstrap import interval

RATE, SIZE, CLIPS_PER_VIDEO, TOLERANCE = 25, (320, 240), 5, 0.5


def excerpt(path: Path, seconds: float) -> np.ndarray:
    video = open_video(path)
    times = np.arange(0, min(seconds, video.duration), 1 / RATE)
    return np.stack([np.asarray(picture.resize(SIZE)) for picture in video.pictures(times)])


def write(frames: np.ndarray, path: Path) -> Path:
    with av.open(str(path), "w") as output:
        stream = output.add_stream("libx264", RATE, {"crf": "18", "preset": "ultrafast"})
        stream.width, stream.height = SIZE
        for frame in frames:
            output.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        output.mux(stream.encode())
    return path


def splice(parts: Sequence[np.ndarray], fade: int) -> tuple[np.ndarray, list[float]]:
    """The video, and when each part starts in it."""
    video, starts = parts[0], [0.0]
    share = ((np.arange(fade) + 0.5) / max(fade, 1))[:, None, None, None]
    for part in parts[1:]:
        start = len(video) - fade
        mixed = ((1 - share) * video[start:] + share * part[:fade]).astype(np.uint8)
        video = np.concatenate([video[:start], mixed, part[fade:]])
        starts.append(start / RATE)
    return video, starts


def shot_changes(path: Path) -> list[float]:
    scenes = scenedetect.detect(str(path), scenedetect.ContentDetector())
    return [start.frame_num / RATE for start, _ in scenes[1:]]


def tally(found: list[float], joins: list[float], own_cuts: list[float]) -> np.ndarray:
    """Joins found, false cuts and joins missed."""
    left, hits = list(found), 0
    for join in joins:
        nearest = min(left, key=lambda cut: abs(cut - join), default=None)
        if nearest is not None and abs(nearest - join) <= TOLERANCE:
            left.remove(nearest)
            hits += 1
    false = sum(all(abs(cut - own) > TOLERANCE for own in own_cuts) for cut in left)
    return np.array([hits, false, len(joins) - hits])


def main(data: Path, folder: Path) -> None:
    clips, engine, rng = Clips(data, "test"), cutline.load(), random.Random(0)
    ids = rng.sample(list(clips.videos), len(clips.videos))
    parts = {clip: excerpt(clips.videos[clip], rng.uniform(3.5, 6)) for clip in ids}
    files = {
        clip: write(frames, folder / f"{n}.mp4") for n, (clip, frames) in enumerate(parts.items())
    }
    own = {clip: shot_changes(path) for clip, path in files.items()}
    said = {
        "the excerpts alone": dict(
            zip(ids, map(str, engine.caption_many(files.values())), strict=True)
        )
    }
    single = [clip for clip in ids if not own[clip]]

    print("| joins | detector | found | false | missed | F1 | F1 by video |\n" + "|---" * 7 + "|")
    for kind, fade in ("cuts", 0), ("1 s cross-fades", RATE):
        tallies: dict[str, list[np.ndarray]] = {"Cutline": [], "PySceneDetect": []}
        said[f"parts, {kind}"], inside = {}, 0
        for n in range(0, len(ids), CLIPS_PER_VIDEO):
            group = ids[n : n + CLIPS_PER_VIDEO]
            frames, starts = splice([parts[clip] for clip in group], fade)
            path = write(frames, folder / "spliced.mp4")
            joins = [start + fade / RATE / 2 for start in starts[1:]]
            own_cuts = [
                at + cut for clip, at in zip(group, starts, strict=True) for cut in own[clip]
            ]
            segments = engine.timeline(path).segments
            found = [segment.start for segment in segments[1:]]
            tallies["Cutline"].append(tally(found, joins, own_cuts))
            tallies["PySceneDetect"].append(tally(shot_changes(path), joins, own_cuts))
            spans = itertools.pairwise([0, *joins, len(frames) / RATE])
            for clip, (start, end) in zip(group, spans, strict=True):
                overlaps = [min(end, s.end) - max(start, s.start) for s in segments]
                said[f"parts, {kind}"][clip] = segments[int(np.argmax(overlaps))].caption
                inside += (clip in single) * sum(
                    start + TOLERANCE < cut < end - TOLERANCE for cut in found
                )
        for detector, rows in tallies.items():
            hits, false, missed = np.sum(rows, 0)
            by_video = interval(200 * h / (2 * h + f + m) for h, f, m in rows)
            f1 = 200 * hits / (2 * hits + false + missed)
            print(f"| {kind} | {detector} | {hits} | {false} | {missed} | {f1:.1f} | {by_video} |")
        seconds = sum(len(parts[clip]) for clip in single) / RATE
        print(f"{inside} cuts inside the {len(single)} single shots ({seconds:.0f} s)", flush=True)
    clips.compare(said)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(parser(__doc__).parse_args().data, Path(scratch))
