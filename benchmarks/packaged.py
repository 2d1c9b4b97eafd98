"""The packaged model on the development clips or, once for each model, on the test clips."""

from pathlib import Path
from unittest import mock

import numpy as np

import cutline
from benchmarks.msvd import Clips, parser
from preprocessing.datasets import load_dataset
from preprocessing.datasets.annotations import read_rows
from preprocessing.datasets.msvd import clip_names
from preprocessing.features.extraction import FeatureSpec, extract
from trainer.captions_only.footage import unit
from trainer.metrics.coco import Scorer, describe


def development(data: Path, job_dir: Path | None) -> None:
    clips, engine = Clips(data, "train", "val"), cutline.load(job_dir)
    systems = {"as packaged": clips.captions(engine)}
    systems["greedy"] = clips.captions(cutline.load(job_dir, beam=1))
    sharp = cutline.load(job_dir)
    with mock.patch("trainer.models.hybrid._TRUST_IN_FRAMES", 1.0):
        systems["recall as sharp as in training"] = clips.captions(sharp)

    # The mean frame is all that the model takes from videos: take it from the others.
    features = {clip: extract(FeatureSpec(), video) for clip, video in clips.videos.items()}
    ids, crossed = list(features), {}
    for own in (ids[fold::6] for fold in range(6)):
        other = [clip for clip in ids if clip not in own]
        centre = np.mean([unit(features[clip]).mean(0) for clip in other], axis=0)
        engine.model.encoder.alignment.centre.assign(centre)
        crossed.update(zip(own, engine.from_features([features[c] for c in own]), strict=True))
    clips.compare({**systems, "mean frame cross-validated, six folds": crossed})
    print(describe(clips.scorer.scores(systems["as packaged"], clips.references)))


def test(data: Path, job_dir: Path | None) -> None:
    clips, engine = Clips(data, "test"), cutline.load(job_dir)
    systems, names = {"Cutline": clips.captions(engine)}, clip_names(data / "msvd")
    for system in "sgcap", "scn":
        said = {names[r.clip]: r.caption for r in read_rows(data / f"published/msvd-{system}.tsv")}
        systems[system] = {clip: said[clip] for clip in clips.videos}
    clips.compare(systems)
    for system, said in systems.items():
        print(system, describe(clips.scorer.scores(said, clips.references)))

    msrvtt = load_dataset("msrvtt", data / "msrvtt")
    said = {clip.id: engine.caption(clip.video) for clip in msrvtt.split("test") if clip.video}
    peer = {r.clip: r.caption for r in read_rows(data / "published/msrvtt-lstm.tsv")}
    for system in said, {clip: peer[clip] for clip in said}:
        print("MSR-VTT", describe(Scorer().scores(system, msrvtt.references("test"))))
    for clip, caption in said.items():
        print(clip, caption, msrvtt.references("test")[clip][:3], sep="\t")


if __name__ == "__main__":
    flags = parser(__doc__)
    flags.add_argument("--job-dir", type=Path, help="in place of the packaged model")
    flags.add_argument("--test", action="store_true")
    chosen = flags.parse_args()
    (test if chosen.test else development)(chosen.data, chosen.job_dir)
