"""Unit vectors, in NumPy. Layers have the same function in `trainer.layers.alignment`."""

import numpy as np


def unit(vectors: np.ndarray) -> np.ndarray:
    """Scales each vector along the last axis to length 1. A zero vector stays zero."""
    scaled: np.ndarray = vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-12)
    return scaled
