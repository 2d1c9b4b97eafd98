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
    fired = [np.flatnonzero(own > 0.5) / len(own) for own in probabilities]
    figure = Figure((9, 3), layout="constrained")
    counts, places = figure.subplots(1, 2)
    counts.bar(*np.unique([len(own) for own in fired], return_counts=True), color=ACCENT)
    counts.set(xlabel="boundaries in a video", ylabel="videos")
    places.hist(np.concatenate(fired), 12, (-1e-6, 1), color=ACCENT)
    places.set(xlabel="place in the video", ylabel="boundaries")
    return figure


def fourier_hierarchy(signal: np.ndarray, coefficients: int = 4) -> Figure:
    """GRU-EVE's Figure 2: one neuron over time, in seven segments, each beside its spectrum."""
    from preprocessing.fourier import fourier_code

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
