"""File to sentence with the describer, against `transformers` on PyTorch at its fastest type.

Both read the same frames and prompt. The peer searches greedily, which is less work for each token
than our beam, but writes longer sentences.
"""

import argparse
import resource
import time
from pathlib import Path

import cutline
from benchmarks.peer import pytorch
from serving.captioning.describer.checkpoint import DEFAULT


def main(videos: list[Path], name: str) -> None:
    model = cutline.load(describer=name)
    model.caption(videos[0])
    with pytorch() as call:
        kind = call("describer:start", name, videos[0])
        ours = theirs = 0.0
        for video in videos:  # They take turns, so that a busy moment slows them alike.
            began = time.perf_counter()
            said = model.caption(video)
            between = time.perf_counter()
            peer = call("describer:caption", video)
            ours, theirs = ours + between - began, theirs + time.perf_counter() - between
            print(f"{video.name}: {said} | {peer}")
    gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(
        f"{ours / len(videos):.2f} s a clip in {gigabytes:.1f} GB; PyTorch in {kind} "
        f"{theirs / len(videos):.2f} s: {theirs / ours:.2f}x"
    )


if __name__ == "__main__":
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("videos", nargs="+", type=Path, help="about five")
    flags.add_argument("--describer", default=DEFAULT)
    given = flags.parse_args()
    main(given.videos, given.describer)
