"""Chooses the few frames of a clip that show what changes in it."""

import math

import numpy as np
from PIL import Image

from tracks.models import Clip

_CANDIDATES_A_SECOND = 8  # So that a thing which is in view for an eighth of a second is seen.
_MOST_CANDIDATES = 64  # Each one is decoded, so a long clip is looked at less closely.
_SIDE = 48  # Cells. At this size, noise and compression average out.
_SAMPLES = 4  # Pixels that are averaged along each side of a cell.
_CHANGED = 16  # Levels of 255 by which a cell must differ: more than a flicker of the light.
_LEAST_CHANGE = 3 / _SIDE**2  # The share of cells under which two frames look the same.


def telling_frames(clip: Clip, count: int) -> list[tuple[float, Image.Image]]:
    """Returns up to `count` frames in order, each with its time on the player's clock.

    They are those that best stand for all the others. So a still shot gives one, and a thing that
    crosses an empty view is among them, however briefly it is seen.
    """
    if clip.view == "slide":  # It is complete near its end, and a speaker's gestures tell nothing.
        late = clip.times(count)[-1:]
        return [(float(late[0] + clip.video.start), next(clip.video.pictures(late)))]
    start, end = clip.span or (0, clip.video.duration)
    wanted = math.ceil((end - start) * _CANDIDATES_A_SECOND)
    times = clip.times(max(count, min(wanted, _MOST_CANDIDATES)) if count > 1 else 1)
    small = map(_thumbnail, clip.video.pictures(times, reduced=True))
    chosen = times[_medoids(np.stack([*small]), count)] if len(times) > 1 else times
    return list(zip((chosen + clip.video.start).tolist(), clip.video.pictures(chosen), strict=True))


def _thumbnail(picture: Image.Image) -> np.ndarray:
    """Returns [3, cells]."""
    sampled = picture.resize((_SIDE * _SAMPLES,) * 2, Image.Resampling.NEAREST)
    return np.asarray(sampled.reduce(_SAMPLES), np.int16).reshape(-1, 3).T.copy()


def _medoids(thumbnails: np.ndarray, count: int) -> list[int]:
    """Picks, one by one, the thumbnail that brings the others nearest to one that is picked."""
    changed = np.array([(abs(thumbnails - one).max(1) > _CHANGED).mean(1) for one in thumbnails])
    distances = np.where(changed < _LEAST_CHANGE, 0, changed)
    # Ties go to the middle of the clip, which is the furthest from any fade.
    off_centre = 1e-9 * abs(np.arange(len(distances)) - len(distances) / 2)
    picked: list[int] = []
    nearest = np.ones(len(distances))
    while len(picked) < count and nearest.any():
        picked.append(int((np.minimum(distances, nearest).sum(1) + off_centre).argmin()))
        nearest = np.minimum(nearest, distances[picked[-1]])
    return sorted(picked)
