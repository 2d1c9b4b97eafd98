"""The embedded server: batching, and version swaps under load."""

import asyncio
import json
import shutil
import tempfile
import time
import urllib.request
from pathlib import Path

import numpy as np
import psutil

import cutline
from benchmarks.msvd import Clips, parser
from preprocessing.features.contract import padded
from preprocessing.features.extraction import extract
from serving.rollout import base_path
from serving.server.background import BackgroundServer
from trainer.export.saved_model import export_job, export_packaged


def batching(job_dir: Path | None, export: Path, videos: list[Path]) -> None:
    import tensorflow as tf

    from benchmarks.crowd import Crowd

    spec = cutline.load(job_dir).model.features
    features = [extract(spec, video) for video in videos[:32]]
    loaded, batch = tf.saved_model.load(export), padded(features)
    expected = loaded.from_features(batch)["caption"].numpy()
    began, calls = time.perf_counter(), 0
    while time.perf_counter() < began + 8:
        loaded.from_features(batch)
        calls += 1
    direct = 32 * calls / (time.perf_counter() - began)
    print("| path | videos/s | of direct | p50 ms | p99 ms |\n|---|---|---|---|---|")
    print(f"| the SavedModel directly, 32 at once | {direct:.0f} | | | |")
    for name, size, batches in (
        ("server, batching", 32, calls),
        ("server, unbatched", 1, calls // 2),
    ):
        with BackgroundServer(
            "--model-base-path", export.parent, f"--max-batch-size={size}"
        ) as server:
            asyncio.run(Crowd(server.target, features).send(32))
            crowd = Crowd(server.target, features)
            rate = asyncio.run(crowd.send(32 * max(batches, 4)))
        assert [crowd.captions[n] for n in range(32)] == [{caption} for caption in expected]
        p50, p99 = 1000 * np.percentile(crowd.seconds, [50, 99])
        print(f"| {name} | {rate:.0f} | {rate / direct:.0%} | {p50:.0f} | {p99:.0f} |")


def swaps(job_dir: Path | None, export: Path, videos: list[Path]) -> None:
    from benchmarks.crowd import Crowd

    spec = cutline.load(job_dir).model.features
    features = [extract(spec, video) for video in videos[:32]]

    async def swap(crowd: Crowd, base: Path, url: str, pid: int, version: int) -> None:
        if version == 4:
            broken = await asyncio.to_thread(shutil.copytree, export, base / "draft")
            (broken / "saved_model.pb").write_bytes(b"broken")
            broken.rename(base / "4")
        elif version > 1:
            await asyncio.to_thread(base_path.publish, export, base)
        await crowd.send(1700)
        for _ in range(100):  # The load goes on until the swap is over.
            with urllib.request.urlopen(f"{url}/v1/models/cutline") as reply:
                states = [status["state"] for status in json.load(reply)["model_version_status"]]
            if len(states) == version and states.count("END") == version - 1:
                break
            await crowd.send(100)
        print(f"after version {version}: {psutil.Process(pid).memory_info().rss / 1e6:.0f} MB")

    with tempfile.TemporaryDirectory() as folder:
        base_path.publish(export, Path(folder))
        with BackgroundServer("--model-base-path", folder) as server:
            crowd = Crowd(server.target, features)
            for version in range(1, 7):
                asyncio.run(swap(crowd, Path(folder), server.url, server.process.pid, version))
    print(f"{crowd.outcomes.total()} requests: {dict(crowd.outcomes)}")


if __name__ == "__main__":
    checks = {check.__name__: check for check in (batching, swaps)}
    flags = parser(__doc__)
    flags.add_argument("check", choices=checks)
    flags.add_argument("--job-dir", type=Path, help="in place of the packaged model")
    chosen = flags.parse_args()
    exported = export_job(chosen.job_dir) if chosen.job_dir else export_packaged()
    checks[chosen.check](
        chosen.job_dir, exported, list(Clips(chosen.data, "train").videos.values())
    )
