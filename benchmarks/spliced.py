"""Videos spliced from single shots of real clips, so that every join's frame is known."""

import itertools
import random
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import av
import numpy as np
import scenedetect

SIZE = (320, 240)
_SHORTEST, _LONGEST, _SEARCHED = 3.0, 5.0, 12.0  # Seconds.


def shots(
    clips: Iterable[Path], rate: int, repeats: int, rng: random.Random
) -> Iterator[list[np.ndarray]]:
    """For each clip that has any, stretches of 3 to 5 s in which PySceneDetect sees no cut.

    They play at `rate` frames a second, with each of the clip's frames shown `repeats` times.
    """
    for clip in clips:
        with av.open(str(clip)) as source:
            decoded = itertools.islice(source.decode(video=0), round(_SEARCHED * rate / repeats))
            frames = [f.to_ndarray(width=SIZE[0], height=SIZE[1], format="rgb24") for f in decoded]
        detector, edges = scenedetect.ContentDetector(min_scene_len=1), [0]
        for n, frame in enumerate(frames):
            bgr = np.ascontiguousarray(frame[::2, ::2, ::-1])
            edges += [n] * bool(detector.process_frame(scenedetect.FrameTimecode(n, 25.0), bgr))
        found = []
        for first, end in itertools.pairwise([*edges, len(frames)]):
            shown = np.arange(first, end).repeat(repeats)
            while len(shown) >= _SHORTEST * rate:
                taken, shown = np.split(shown, [round(rng.uniform(_SHORTEST, _LONGEST) * rate)])
                found.append(np.stack([frames[n] for n in taken]))
        if found:
            yield found


def splice(parts: Sequence[np.ndarray], fade: int) -> tuple[np.ndarray, list[float]]:
    """The video, and the frame at the middle of each join. A fade lasts `fade` frames."""
    video, end, joins = np.concatenate(parts), len(parts[0]), []
    share = ((np.arange(fade, dtype=np.float32) + 0.5) / max(fade, 1))[:, None, None, None]
    for part in parts[1:]:
        video[end - fade : end] = (1 - share) * video[end - fade : end] + share * part[:fade]
        video[end : end + len(part) - fade] = part[fade:]
        joins.append(end - fade / 2)
        end += len(part) - fade
    return video[:end], joins


def write(
    frames: np.ndarray,
    rate: int,
    path: Path,
    size: tuple[int, int] = SIZE,
    preset: str = "ultrafast",
) -> Path:
    with av.open(str(path), "w") as output:
        stream = output.add_stream("libx264", rate, {"crf": "20", "preset": preset, "threads": "1"})
        stream.width, stream.height = size
        for frame in frames:
            output.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        output.mux(stream.encode())
    return path
