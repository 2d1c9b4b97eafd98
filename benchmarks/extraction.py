"""How fast the convolutional backbones extract in 8 bits and in float32, and how alike they are.

Speeds are frames for each second of CPU time, after a first call, without decoding the video.
"""

import time
from collections.abc import Callable

import numpy as np

from benchmarks.msvd import Clips, parser
from preprocessing.backbones.quantised import QUANTISED
from preprocessing.features.extraction import FeatureSpec, activations, streams_of

Encode = Callable[[FeatureSpec, list[bytes]], np.ndarray]


def in_float32(spec: FeatureSpec, jpegs: list[bytes]) -> np.ndarray:
    return streams_of(spec, {"frames": jpegs})["appearance"]


def timed(encode: Encode, spec: FeatureSpec, jpegs: list[bytes]) -> tuple[np.ndarray, float]:
    """Returns the frames' unit vectors, and the frames a second."""
    for _ in range(2):  # TensorFlow makes its graph at the second call.
        encode(spec, jpegs[:4])
    began = time.process_time()
    vectors = encode(spec, jpegs)
    speed = len(jpegs) / (time.process_time() - began)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True), speed


if __name__ == "__main__":
    flags = parser(__doc__)
    flags.add_argument("--frames", type=int, default=24, help="each from another validation clip")
    given = flags.parse_args()
    videos = [*Clips(given.data, "val").videos.values()][: given.frames]
    print("| network | float32 | 8 bits | mean cosine | least |\n|---|---|---|---|---|")
    for name in QUANTISED:
        one = FeatureSpec(name, max_frames=1)
        frames = [one.sampling.jpegs(video)[0] for video in videos]
        (exact, slow), (rounded, fast) = (timed(f, one, frames) for f in (in_float32, activations))
        cosines = (exact * rounded).sum(1)
        print(f"| {name} | {slow:.1f} | {fast:.1f} | {cosines.mean():.4f} | {cosines.min():.4f} |")
