"""Training curves, and the figures with which the two papers explain themselves."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from cutline.pictures.film_strip import ACCENT


def curves(histories: Mapping[str, Sequence[Mapping[str, Any]]]) -> Figure:
    """Each job's epochs, as its log.jsonl has them."""
    figure = Figure((12, 3), layout="constrained")
    titles = {
        "loss": "training loss",
        "val_loss": "validation loss",
        "val_CIDEr": "validation CIDEr",
    }
    panels = figure.subplots(1, 3)
    for axes, (key, title) in zip(panels, titles.items(), strict=True):
        for epochs in histories.values():
            axes.plot([e["epoch"] for e in epochs], [e.get(key, np.nan) for e in epochs], ".-")
        axes.set(title=title, xlabel="epoch")
    for text in panels[0].legend(panels[0].lines, list(histories)).get_texts():
        text.set_parse_math(False)
    return figure


def boundary_histograms(probabilities: Iterable[np.ndarray]) -> Figure:
    """The boundary paper's Figure 5: how many boundaries fire in a video, and where."""
    fired = [np.flatnonzero(video > 0.5) / len(video) for video in probabilities]
    figure = Figure((9, 3), layout="constrained")
    counts, places = figure.subplots(1, 2)
    counts.bar(*np.unique([len(video) for video in fired], return_counts=True), color=ACCENT)
    counts.set(xlabel="boundaries in a video", ylabel="videos")
    places.hist(np.concatenate(fired), 12, range=(-1e-6, 1), color=ACCENT)
    places.set(xlabel="place in the video", ylabel="boundaries")
    return figure


def fourier_hierarchy(signal: np.ndarray, coefficients: int = 4) -> Figure:
    """GRU-EVE's Figure 2: one neuron over time, in seven segments, each beside its spectrum."""
    from preprocessing.features.fourier import fourier_code

    count = np.array([len(signal)], np.int32)
    spectra = iter(np.reshape(fourier_code(signal[None, :, None], count, coefficients), (7, -1)))
    figure = Figure((12, 5), layout="constrained")
    edges = [0, len(signal)]
    for row in figure.subplots(3, 2, sharey="col", width_ratios=[3, 2]):
        row[0].axhline(signal.mean(), color="grey", linestyle=":")
        row[0].set_ylabel(f"{len(edges) - 1} segment(s)")
        for n, (start, end) in enumerate(itertools.pairwise(edges)):
            row[0].plot(range(start, end), signal[start:end], "o-", color=f"C{n}")
            row[1].bar(
                np.arange(coefficients) + n * (coefficients + 1), next(spectra), color=f"C{n}"
            )
        row[1].set_xticks([])
        edges = sorted(edges + [(a + b) // 2 for a, b in itertools.pairwise(edges)])
    figure.axes[0].set_title("activation by frame (dotted: all that mean pooling keeps)")
    figure.axes[1].set_title("each segment's mean, then its magnitudes")
    return figure


def object_tracks(detections: np.ndarray, labels: Sequence[str]) -> Figure:
    """Where a detector saw each label in the five frames, beside that label's part of gamma."""
    from preprocessing.features.codes import PER_OBJECT, object_code

    count, named = np.array([len(detections)], np.int32), [label for label in labels if label]
    code = np.reshape(object_code(detections[None], count, tuple(labels)), (-1, PER_OBJECT))
    figure = Figure((12, 3.5), layout="constrained")
    frame, bars = figure.subplots(1, 2, width_ratios=[1, 2.4])
    shown = [n for n in np.argsort(-code[:, 0])[:4] if code[n, 0]]
    for place, n in enumerate(shown):
        _, number, x, y = detections.reshape(len(detections), -1, 4)[:, labels.index(named[n])].T
        x, y = (np.where(number > 0, axis, np.nan) for axis in (x, y))
        frame.plot(x, y, "o-", color=f"C{place}")
        for step in np.flatnonzero(number):
            frame.annotate(str(step + 1), (x[step], y[step]), (4, 4), textcoords="offset points")
        width = 0.8 / len(shown)
        bars.bar(
            np.arange(PER_OBJECT) + width * (place + 0.5) - 0.4, code[n], width, color=f"C{place}"
        )
    frame.set(xlim=(0, 1), ylim=(1, 0), title="mean centre in frames 1 to 5")
    velocities = [f"{axis} {n}-{n + 1}" for n in range(1, 5) for axis in "xy"]
    bars.set_xticks(range(PER_OBJECT), ["top p", "count / 10", *velocities])
    bars.axhline(0, color="grey", linewidth=0.8)
    bars.set_title("its code")
    for text in bars.legend(bars.containers, [named[n] for n in shown]).get_texts():
        text.set_parse_math(False)
    return figure
