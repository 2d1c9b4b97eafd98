"""Makes vectors move like the frames of a video: shots that drift, joined by cuts and fades."""

import numpy as np

from preprocessing.vectors import unit

# The size of a spliced video, on which the boundary detector is taught.
SPLICED_FRAMES = 16
SPLICED_SHOTS = 4


def noise(rng: np.random.Generator, *shape: int) -> np.ndarray:
    return unit(rng.standard_normal(shape, np.float32))


def blend(a: np.ndarray, b: np.ndarray, cosine: np.ndarray | float) -> np.ndarray:
    """Unit vectors at about `cosine` to `a`, made with the unrelated unit vectors `b`."""
    return unit(cosine * a + np.sqrt(1 - np.square(cosine)) * b).astype(np.float32)


def shots(rng: np.random.Generator, looks: np.ndarray, frames: int) -> np.ndarray:
    """[shots, frames, width]: frames that wander about each of `looks`, some calm, some hectic."""
    count, width = looks.shape
    unrest = rng.uniform(0.15, 0.75, (count, 1, 1))
    # Now and then one frame is far off: a blur, a flash, a hand over the lens.
    unrest = np.where(rng.random((count, frames, 1)) < 0.03, 0.85, unrest)
    inertia = rng.uniform(0.3, 0.95, (count, 1))
    drift = noise(rng, count, frames, width)
    for t in range(1, frames):
        drift[:, t] = blend(drift[:, t - 1], drift[:, t], inertia)
    return blend(looks[:, None], drift, np.sqrt(1 - unrest**2))


def splice(
    rng: np.random.Generator, looks: np.ndarray, frames: int
) -> tuple[np.ndarray, np.ndarray]:
    """One video [frames, width] of shots of `looks`, and 1 where each but the first begins."""
    starts = np.cumsum(rng.integers(2, frames * 3 // 4, len(looks) - 1))
    setting = noise(rng, looks.shape[1])  # Shots of one video share a place, a light, a camera.
    footage = shots(rng, blend(setting, looks, rng.uniform(0, 0.7)), frames)
    video, cuts = footage[0], np.zeros(frames, np.float32)
    for start, shot in zip(starts[starts < frames], footage[1:], strict=False):
        fade = rng.uniform(1, 3) if rng.random() < 0.3 else 1e-3
        middle = start - rng.uniform(0.05, 0.95)
        share = np.clip(0.5 + (np.arange(frames) - middle) / fade, 0, 1)[:, None]
        video, cuts[start] = unit((1 - share) * video + share * shot), 1
    return video.astype(np.float32), cuts
