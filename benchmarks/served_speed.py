"""What a served caption costs: the SavedModel against a release's, and `query` against `caption`.

Times are CPU seconds, user and system, of every process that takes part.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

import psutil

from benchmarks.msvd import Clips, parser
from benchmarks.real_clips import RealClips
from pipeline.progress import track
from preprocessing.features.contract import padded_frames
from preprocessing.video.sampling import Sampling
from serving.server.background import BackgroundServer
from trainer.export.saved_model import export_packaged
from trainer.metrics.coco import describe


def saved_model(videos: list[Path], flags: argparse.Namespace) -> None:
    """Both graphs run as in TensorFlow Serving, and take turns on each video."""
    import cutline
    from serving.server.servable import Servable

    if not flags.other:
        sys.exit("name the release's export with --other; its `cutline export` prints where it is")
    local = cutline.load()
    sampling: Sampling = local.contract.sampling
    exports = {"theirs": flags.other, "ours": export_packaged()}
    graphs = {name: Servable(export, tuned=False) for name, export in exports.items()}
    seconds, same = dict.fromkeys(graphs, 0.0), dict.fromkeys(graphs, 0)
    for done, video in enumerate(videos, 1):
        inputs, expected = padded_frames([sampling.sample(video)]), local.caption(video)
        for name, graph in graphs.items():
            began = time.process_time()
            said = graph.run("serving_default", inputs)["caption"][0].decode()
            seconds[name] += time.process_time() - began
            same[name] += said == expected
        theirs, ours = seconds.values()
        print(
            f"{done} videos: theirs {theirs:.1f} s and ours {ours:.1f} s, {theirs / ours:.2f} "
            f"times as fast; captions that are `cutline caption`'s: {same}",
            flush=True,
        )


def score(_: list[Path], flags: argparse.Namespace) -> None:
    """The graph's CIDEr on MSR-VTT's 750 final videos, in the benchmark style."""
    import cutline
    from serving.server.servable import Servable

    clips, sampling = RealClips.msrvtt(flags.msrvtt, "final"), cutline.load().contract.sampling
    graph, said = Servable(export_packaged(), tuned=False), {}
    for clip, video in track(clips.videos.items(), "Captioning", "videos"):
        outputs = graph.run("benchmark", padded_frames([sampling.sample(video)]))
        said[clip] = outputs["caption"][0].decode()
    print(describe(clips.scorer.scores(said, clips.references)))


def query(videos: list[Path], _: argparse.Namespace) -> None:
    """Cold commands against a warm server. Eight share the videos, and run at once."""
    commands(1, videos[:1], "caption")  # Converts the networks.
    with BackgroundServer() as server:
        process = psutil.Process(server.process.pid)
        for clients in 1, 8:
            local, expected = commands(clients, videos, "caption")
            before = sum(process.cpu_times()[:2])
            theirs, said = commands(clients, videos, "query", f"--target={server.target}")
            served = sum(process.cpu_times()[:2]) - before
            print(
                f"{clients} client(s): caption {local:.1f} s; query {theirs:.1f} s and its server "
                f"{served:.1f} s, {(theirs + served) / local:.2f} times as long; "
                f"{len(said & expected)} of {len(expected)} captions are the same"
            )


def commands(count: int, videos: list[Path], *command: str) -> tuple[float, set[str]]:
    """Returns (the seconds that `count` commands take over the videos, the lines they print)."""
    call, before = [sys.executable, "-m", "cutline", *command], sum(os.times()[2:4])
    running = [
        subprocess.Popen([*call, *videos[n::count]], stdout=subprocess.PIPE, text=True)
        for n in range(count)
    ]
    lines = {line for process in running for line in process.communicate()[0].splitlines()}
    assert not any(process.returncode for process in running)
    return sum(os.times()[2:4]) - before, lines


if __name__ == "__main__":
    checks = {check.__name__: check for check in (saved_model, score, query)}
    arguments = parser(__doc__)
    arguments.add_argument("check", choices=checks)
    arguments.add_argument("--other", type=Path, help="a release's export of the packaged model")
    arguments.add_argument("--msrvtt", type=Path, help="its annotations and test videos, to score")
    given = arguments.parse_args()
    checks[given.check](list(Clips(given.data, "test").videos.values())[:30], given)
