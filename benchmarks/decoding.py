"""The packaged SavedModel on features, against that of another release, in batches of 32 videos."""

import math
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

import numpy as np

import cutline
from benchmarks.generated import matmul_rate
from benchmarks.msvd import Clips, parser
from preprocessing.features.extraction import extract
from preprocessing.features.specification import FeatureSpec
from trainer.export.padding import padded
from trainer.layers.decoder import Decoder

_VIDEOS, _TURNS = 32, 60
# It runs in each checkout, and answers a line with its videos a second over the next second or so.
_TIMER = """
import sys, time, numpy, cutline, tensorflow
from trainer.export.saved_model import export_packaged
model = tensorflow.saved_model.load(export_packaged())
features = numpy.load(sys.argv[1])
batch = dict(appearance=features, appearance_count=numpy.full(len(features), 8, "int32"))
for _ in sys.stdin:
    began, calls = time.perf_counter(), 0
    while time.perf_counter() < began + 1:
        model.from_features(batch)
        calls += 1
    print(len(features) * calls / (time.perf_counter() - began), flush=True)
"""


def compare(videos: list[Path], peer: Path) -> None:
    """Each release reads its own backbone's features. They take turns, after one to warm up."""
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        timers = []
        for checkout, backbone in (Path(__file__).parents[1], "siglip2"), (peer, "siglip"):
            np.save(features := f"{scratch}/{backbone}.npy", _features(backbone, videos))
            timers.append(stack.enter_context(_started(checkout, features)))
        rates = [[_rate(timer) for timer in timers] for _ in range(1 + _TURNS)]
    ours, theirs = np.mean(rates[1:], 0)
    print(f"from features: {ours:.0f} videos/s, the peer {theirs:.1f}, {ours / theirs:.1f}x")
    share = ours * _flop_per_video(_features("siglip2", videos)) / matmul_rate()
    print(f"the decoder's products are {share:.0%} of the matmul rate")


def _features(backbone: str, videos: list[Path]) -> np.ndarray:
    return np.stack([extract(FeatureSpec(backbone), video) for video in videos])


def _flop_per_video(features: np.ndarray) -> float:
    """Each unfinished sentence in the beam passes through these matrices, for each word."""
    model = cutline.load().model
    decoder = model.decoder
    with mock.patch.object(Decoder, "logits", autospec=True, side_effect=Decoder.logits) as logits:
        model.search(padded(list(features)), model.decoding)
    rows = sum(len(call.args[2]) for call in logits.call_args_list)
    matrices = [
        decoder.embedding,
        decoder.narrow.kernel,
        *(w for g in decoder.grus for w in g.weights),
    ]
    return 2.0 * rows * sum(math.prod(w.shape) for w in matrices) / len(features)


def _started(checkout: Path, features: str) -> subprocess.Popen[bytes]:
    command, pipe = [sys.executable, "-c", _TIMER, features], subprocess.PIPE
    return subprocess.Popen(command, bufsize=0, cwd=checkout, stdin=pipe, stdout=pipe)


def _rate(timer: subprocess.Popen[bytes]) -> float:
    assert timer.stdin and timer.stdout
    timer.stdin.write(b"\n")
    return float(timer.stdout.readline())


if __name__ == "__main__":
    flags = parser(__doc__)
    flags.add_argument("peer", type=Path, help="a checkout of release 0.1.0")
    given = flags.parse_args()
    compare(list(Clips(given.data, "train").videos.values())[:_VIDEOS], given.peer)
