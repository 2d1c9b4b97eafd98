"""What each part of the hybrid model adds: the packaged recipe, cut short, with and without it."""

import shutil
from dataclasses import replace
from pathlib import Path

import cutline
from benchmarks.msvd import Clips, parser
from preprocessing.datasets import load_dataset
from trainer.job.request import Request
from trainer.job.sources import without_excluded
from trainer.recipes.captions_only import PACKAGED

EPOCHS = 1
VARIANTS = {
    "recall": (("recall",), 0),
    "the mean frame alone": ((), 0),
    "recall + segment LSTM": (("recall", "segments"), 0),
    "recall + attention": (("recall", "attention"), 0),
    "recall + Fourier code": (("recall", "fourier"), 0),
    "recall + a self-critical epoch": (("recall",), 1),
}


def main(data: Path, jobs: Path) -> None:
    import keras

    from preprocessing.records.shards import build_records
    from trainer.job.prepare import from_captions
    from trainer.training.loop import fit

    clips, others = Clips(data, "train", "val"), [load_dataset("msrvtt", data / "msrvtt")]
    no_test = replace(
        clips.dataset, clips=tuple(c for c in clips.dataset.clips if c.split != "test")
    )
    records = build_records(no_test, PACKAGED.features)
    dataset = without_excluded(no_test, Request(exclude=data / "msvd/unseen.txt"))
    systems = {}
    for name, (parts, self_critical) in VARIANTS.items():
        training = replace(PACKAGED.training, epochs=EPOCHS, self_critical_epochs=self_critical)
        recipe = replace(
            PACKAGED, architecture=replace(PACKAGED.architecture, parts=parts), training=training
        )
        folder = jobs / "-".join([*parts, str(self_critical)])
        if self_critical and not folder.exists():
            shutil.copytree(jobs / "-".join([*parts, "0"]), folder)
        keras.utils.set_random_seed(0)
        ready = from_captions(dataset, others, records, recipe, None)
        # With no validation clips the last epoch is kept, so each variant shows its own effect.
        ready.val.references = []
        fit(ready.model, ready.train, ready.val, training, folder, seed=0)
        systems[name] = clips.captions(cutline.load(folder))
    clips.compare(systems)


if __name__ == "__main__":
    flags = parser(__doc__)
    flags.add_argument("--jobs", type=Path, default=Path("jobs/parts"))
    chosen = flags.parse_args()
    main(chosen.data, chosen.jobs)
