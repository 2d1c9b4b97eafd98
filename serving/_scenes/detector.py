"""Runs the model's encoder and boundary detector over samples, in overlapping windows."""

import itertools
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np

from pipeline._prefetch import prefetched
from serving._scenes.samples import Sample
from serving._scenes.segmenter import Segmenter, joined

WINDOW, MARGIN = 64, 3  # Frames. A margin gives the detector its context on either side.
_FIRST_WINDOW = 16  # Small, so that the model has work while the rest is decoded.


def segmented(
    model: Segmenter,
    samples: Generator[Sample, None, None],
    times: np.ndarray,
    on_progress: Callable[[int, int], object],
) -> Generator[Sample, None, None]:
    """Yields the samples with `activations` and `probability` set, while later ones are decoded.

    `on_progress` is told how many of `times` have been passed, and how many there are.
    """
    on_progress(0, len(times))
    window: list[Sample] = []
    wanted, settled, is_last = _FIRST_WINDOW, 0, False
    thread = ThreadPoolExecutor(1, "decode")
    ahead = prefetched(lambda _: next(samples, None), itertools.count(), thread, WINDOW)
    with closing(samples), thread, closing(ahead):
        coming = iter(ahead.__next__, None)
        while not is_last:
            window += itertools.islice(coming, wanted - len(window))
            activations, probabilities = _segment(model, window)
            is_last = len(window) < wanted
            own = range(settled, len(window) - (0 if is_last else MARGIN))
            on_progress(int(times.searchsorted(window[own[-1]].time, "right")), len(times))
            for n in own:
                window[n].activations, window[n].probability = activations[n], probabilities[n]
                yield window[n]
            window, wanted, settled = window[-2 * MARGIN :], min(2 * wanted, WINDOW), MARGIN


def _segment(model: Segmenter, window: list[Sample]) -> tuple[np.ndarray, list[float]]:
    """Activations and probabilities. Of a still picture, only what the detector reads is sent."""
    steps = [sample.inputs for sample in window]
    sent = np.array(
        [n < MARGIN or steps[n - MARGIN : n] != [s] * MARGIN for n, s in enumerate(steps)]
    )
    activations, probabilities = model.segment(joined(list(itertools.compress(steps, sent))))
    source = np.cumsum(sent) - 1
    return activations[source], (probabilities[source] * sent).tolist()
