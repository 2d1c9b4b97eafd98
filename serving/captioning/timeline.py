"""Cuts a long video at learned boundaries and captions each part, holding one window at a time."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from pipeline.errors import CutlineError
from pipeline.progress import progress
from preprocessing.video import Video, open_video
from preprocessing.video.sampling import Sampling
from serving.captioning.results import Caption, Segment, Timeline
from trainer.export.contract import Contract
from trainer.export.padding import Features, Frames
from trainer.models import WITH_BOUNDARIES

if TYPE_CHECKING:
    from serving.captioning.engine import Engine

WINDOW, MARGIN = 64, 3  # Frames. A margin gives the detector its context on either side.
SHORTEST_PART = 3  # Frames. A fade fires on two or three running, and is one cut.
Sampled = dict[str, list[bytes]]
Step = tuple[np.ndarray, float]  # A frame's activations, and its boundary probability.


def timeline(engine: "Engine", path: Path) -> Timeline:
    contract = engine.contract
    if contract.timeline_rate is None:
        lacks = (
            "reads more than frames"
            if contract.model in WITH_BOUNDARIES
            else "has no boundary detector"
        )
        raise CutlineError(f"this {contract.model} model {lacks}, so no timeline")
    video = open_video(path)
    frames = max(1, round(video.duration * contract.timeline_rate))
    step = video.duration / frames
    sampled = steps_at(contract, video, (np.arange(frames) + 0.5) * step)

    wanted = contract.sampling.max_frames
    whole, part, start = Digest(wanted), Digest(wanted), 0
    segments = []

    def caption(digest: Digest) -> Caption:
        return engine.from_features([_by_stream(contract, digest.frames())])[0]

    def close(end: int) -> None:
        segments.append(Segment(round(start * step, 3), round(end * step, 3), caption(part)))

    with progress(f"Watching {path.name}", frames, "frames") as advance:
        for n, (activations, is_cut) in enumerate(cuts(_watch(engine, sampled, advance))):
            if is_cut:
                close(n)
                part, start = Digest(wanted), n
            part.add(activations)
            whole.add(activations)
    close(frames)
    return Timeline(caption(whole), tuple(segments))


def steps_at(contract: Contract, video: Video, times: np.ndarray) -> Iterator[Sampled]:
    """For each time, the JPEGs of each input."""
    samplers = contract.samplers.items()
    each = {name: how.steps_at(video, times) for name, how in samplers if isinstance(how, Sampling)}
    return (dict(zip(each, step, strict=True)) for step in zip(*each.values(), strict=True))


def joined(steps: Sequence[Sampled]) -> Frames:
    inputs = {name: [frame for step in steps for frame in step[name]] for name in steps[0]}
    return inputs["frames"] if list(inputs) == ["frames"] else inputs


def _by_stream(contract: Contract, side_by_side: np.ndarray) -> Features:
    if len(contract.streams) == 1:
        return side_by_side
    parts = np.split(side_by_side, np.cumsum([stream.width for stream in contract.streams]), 1)
    return {stream.name: part for stream, part in zip(contract.streams, parts, strict=False)}


def cuts(steps: Iterable[Step]) -> Iterator[tuple[np.ndarray, bool]]:
    """Marks the frames whose probability is over a half and the highest near them."""
    reach = SHORTEST_PART - 1
    ahead: list[Step] = []
    since_cut = 1  # The first part may be one frame shorter: there is no fade to merge.
    for step in itertools.chain(steps, [None] * reach):
        if step is not None:
            ahead.append(step)
        if ahead and (step is None or len(ahead) > reach):
            activations, probability = ahead.pop(0)
            is_peak = bool(ahead) and all(probability >= later for _, later in ahead)
            is_cut = probability > 0.5 and is_peak and since_cut >= SHORTEST_PART
            since_cut = 1 if is_cut else since_cut + 1
            yield activations, is_cut


def _watch(
    engine: "Engine", sampled: Iterator[Sampled], advance: Callable[[float], object]
) -> Iterator[Step]:
    window, settled = list(itertools.islice(sampled, WINDOW)), 0
    while window:
        following = list(itertools.islice(sampled, WINDOW - 2 * MARGIN))
        activations, probabilities = engine.segment(joined(window))
        own = slice(settled, len(window) - MARGIN if following else None)
        advance(len(window[own]))
        yield from zip(activations[own], probabilities[own].tolist(), strict=True)
        window, settled = following and window[-2 * MARGIN :] + following, MARGIN


class Digest:
    """Evenly spaced frames of a stream of any length, in bounded memory."""

    def __init__(self, wanted: int) -> None:
        self._wanted, self._seen, self._stride = wanted, 0, 1
        self._kept: list[np.ndarray] = []

    def add(self, frame: np.ndarray) -> None:
        if self._seen % self._stride == 0:
            self._kept.append(frame.copy())
        if len(self._kept) == 8 * self._wanted:
            self._kept, self._stride = self._kept[::2], 2 * self._stride
        self._seen += 1

    def frames(self) -> np.ndarray:
        count = min(self._wanted, len(self._kept))
        return np.stack(
            [self._kept[int((n + 0.5) * len(self._kept) / count)] for n in range(count)]
        )
