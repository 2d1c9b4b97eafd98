"""MSR-VTT (Xu et al. 2016): the official `*videodatainfo.json` files, with videos at any depth."""

from pathlib import Path

from pipeline.errors import CutlineError
from preprocessing.datasets.annotations import read_rows
from preprocessing.datasets.dataset import Dataset, assemble
from preprocessing.video.filenames import find_videos


def load(data_dir: Path | None) -> Dataset:
    if data_dir is None:
        raise CutlineError("msrvtt has no official download: name its folder with --data-dir")
    paths = sorted(data_dir.rglob("*videodatainfo*.json")) or sorted(data_dir.rglob("MSR_VTT.json"))
    if not paths:
        raise CutlineError(f"{data_dir}: no train_val_videodatainfo.json or MSR_VTT.json here")
    sources = {path: read_rows(path) for path in paths}
    return assemble("msrvtt", sources, find_videos(data_dir), _standard_split)


def _standard_split(clip: str) -> str:
    number = clip.removeprefix("video")
    if not number.isdecimal():
        raise CutlineError(f"{clip!r} is no MSR-VTT id: they run from video0 to video9999")
    return "train" if int(number) < 6513 else "val" if int(number) < 7010 else "test"
