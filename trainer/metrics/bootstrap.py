"""Intervals over clips, by resampling, and over seeds."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Interval:
    mean: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.mean:.1f} [{self.low:.1f}, {self.high:.1f}]"


def interval(by_clip: Iterable[float]) -> Interval:
    """The mean and its 95% percentile interval. Pass differences to compare two systems, paired."""
    values = np.fromiter(by_clip, float)
    rng = np.random.default_rng(0)
    means = [rng.choice(values, len(values)).mean() for _ in range(5000)]
    low, high = np.percentile(means, [2.5, 97.5])
    return Interval(float(values.mean()), float(low), float(high))


def across_seeds(values: Sequence[float]) -> tuple[float, float | None]:
    """The mean, and half the width of Student's 95% interval if there are two values or more."""
    if len(values) < 2:
        return values[0], None
    from scipy import stats

    return float(np.mean(values)), float(stats.sem(values) * stats.t.ppf(0.975, len(values) - 1))
