"""The packaged model on the development clips or, once for each model, on the test clips."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

import cutline
from benchmarks.msvd import Clips
from benchmarks.real_clips import RealClips, parser
from preprocessing.datasets.annotations import read_rows
from preprocessing.datasets.msvd import clip_names
from trainer.metrics.coco import describe

_PUBLISHED = {"msrvtt": ("lstm", "sgcap"), "msvd": ("sgcap", "scn")}
_FITS = 30  # A caption with at least this CIDEr counts as fitting.


def against_published(data: Path, clips: RealClips, said: Mapping[str, str]) -> None:
    name, short = clips.dataset.name, clip_names(data / "msvd")
    systems = {"Cutline": said}
    for system in _PUBLISHED[name]:
        rows = read_rows(data / f"published/{name}-{system}.tsv")
        theirs = {short.get(row.clip, row.clip): row.caption for row in rows}
        systems[system] = {clip: theirs[clip] for clip in said}
    clips.compare(systems)
    for system, own in systems.items():
        print(system, describe(clips.scorer.scores(own, clips.references)))


def confidence_curve(clips: RealClips, said: Mapping[str, cutline.Caption]) -> None:
    by_clip = clips.scorer.cider_by_clip(said, clips.references)
    rows = np.array(sorted((caption.confidence, by_clip[c]) for c, caption in said.items()))
    print(f"| confidence | CIDEr | share with {_FITS} or more |\n|---|---|---|")
    for tenth in np.array_split(rows, 10):
        sure, cider = tenth.T
        fitting = np.mean(cider >= _FITS)
        print(f"| {sure[0]:.2f} to {sure[-1]:.2f} | {cider.mean():.1f} | {fitting:.0%} |")
    low, high = (half[:, 1].mean() for half in np.array_split(rows, 2))
    print(f"The surer half scores {high:.1f} and the other {low:.1f}: {high / low:.2f} times")
    print(f"{np.mean([caption.is_unsure for caption in said.values()]):.0%} are called unsure")


if __name__ == "__main__":
    flags = parser(__doc__)
    flags.add_argument("msrvtt", type=Path, help="MSR-VTT's annotations and 1,000 test videos")
    flags.add_argument("--job-dir", type=Path, help="in place of the packaged model")
    flags.add_argument("--test", action="store_true", help="the 750 and MSVD's test clips")
    chosen = flags.parse_args()
    engine = cutline.load(chosen.job_dir)
    videos = RealClips.msrvtt(chosen.msrvtt, "final" if chosen.test else "development")
    captions = videos.captions_of_files(engine)
    against_published(chosen.data, videos, captions)
    confidence_curve(videos, captions)
    if chosen.test:
        videos = Clips(chosen.data, "test")
        against_published(chosen.data, videos, videos.captions_of_files(engine))
