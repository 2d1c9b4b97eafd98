"""The packaged model in both styles, on the development clips or, once a model, the test clips."""

import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

import cutline
from benchmarks.msvd import Clips
from benchmarks.real_clips import RealClips, parser
from preprocessing.datasets.annotations import read_rows
from preprocessing.datasets.msvd import clip_names
from serving.captioning.engine import Engine
from trainer.export.styles import BENCHMARK, PLAIN
from trainer.metrics.coco import describe

_PUBLISHED = {"msrvtt": ("lstm", "sgcap"), "msvd": ("sgcap", "scn")}
_VIDEOS_TIMED = 10


def against_published(data: Path, clips: RealClips, engines: Mapping[str, Engine]) -> None:
    name, short = clips.dataset.name, clip_names(data / "msvd")
    said = {style: clips.captions_of_files(engine) for style, engine in engines.items()}
    systems: dict[str, Mapping[str, str]] = {**said}
    for system in _PUBLISHED[name]:
        rows = read_rows(data / f"published/{name}-{system}.tsv")
        theirs = {short.get(row.clip, row.clip): row.caption for row in rows}
        systems[system] = {clip: theirs[clip] for clip in clips.videos}
    clips.compare(systems)
    for system, own in systems.items():
        print(system, describe(clips.scorer.scores(own, clips.references)))
    for style, captions in said.items():
        print(f"{style}: {np.mean([one.is_unsure for one in captions.values()]):.0%} are unsure")


def processor_times(videos: Sequence[Path], engines: Mapping[str, Engine]) -> None:
    """From file to caption. The styles take turns on each video, and the first warms them up."""
    seconds = np.zeros((len(videos), len(engines)))
    for row, video in zip(seconds, videos, strict=True):
        for n, engine in enumerate(engines.values()):
            began = time.process_time()
            engine.caption(video)
            row[n] = time.process_time() - began
    for style, mean in zip(engines, seconds[1:].mean(0), strict=True):
        print(f"{style}: {mean:.3f} s of processor time a video")


if __name__ == "__main__":
    flags = parser(__doc__)
    flags.add_argument("msrvtt", type=Path, help="MSR-VTT's annotations and 1,000 test videos")
    flags.add_argument("--job-dir", type=Path, help="in place of the packaged model")
    flags.add_argument("--test", action="store_true", help="the 750 and MSVD's test clips")
    chosen = flags.parse_args()
    styles = {style: cutline.load(chosen.job_dir, style=style) for style in (BENCHMARK, PLAIN)}
    msrvtt = RealClips.msrvtt(chosen.msrvtt, "final" if chosen.test else "development")
    against_published(chosen.data, msrvtt, styles)
    if chosen.test:
        against_published(chosen.data, Clips(chosen.data, "test"), styles)
    processor_times(list(msrvtt.videos.values())[: 1 + _VIDEOS_TIMED], styles)
