"""Takes every paper recipe, at its full size, from videos to an export that captions one.

This checks that they run, on three generated clips. Where C3D's, InceptionResNetV2's or fastText's
published files are not named, random ones in the same layouts stand in, and it says so.
"""

import argparse
import os
import tempfile
import time
from contextlib import closing
from pathlib import Path

from preprocessing.datasets import shapes
from preprocessing.features.contract import padded_frames
from trainer.recipes import RECIPES
from trainer.startup.quiet import quieten_tensorflow

CAPTIONS = "id,split,caption\n" + "".join(
    f"train-000{n},{split},a man and a dog play golf\n" * 3
    for n, split in enumerate(("train", "train", "test"))
)


def stand_in_for_weights(folder: Path) -> None:
    from tests import weight_files

    for variable, write in {
        "CUTLINE_C3D_DIR": lambda: weight_files.write_c3d(
            folder, 4096, ["golf", *map(str, range(486))]
        ),
        "CUTLINE_INCEPTION_RESNET_V2_DIR": lambda: weight_files.write_inception(folder),
    }.items():
        if variable not in os.environ:
            print(f"{variable} is not set: using random weights")
            write()
            os.environ[variable] = str(folder)
    (folder / "words.vec").write_text(f"dog{' 0.1' * 300}\n")


def check(name: str, data: Path, job_dir: Path, vectors: Path, scorer: object, light: bool) -> str:
    from serving.captioning.engine import LocalModel
    from serving.server.servable import Servable
    from trainer import storage
    from trainer.job.request import Request
    from trainer.job.run import run

    wanted = vectors if RECIPES[name].word_vectors else None
    swapped = {"backbone": "regions", "objects": "none"} if light else {}
    run(
        Request("folder", data, job_dir, recipe=name, epochs=2, word_vectors=wanted, **swapped),
        scorer,
    )
    first, second = (epoch["loss"] for epoch in storage.locate(job_dir)[1]["history"])
    samplers = LocalModel(job_dir).contract.samplers.items()
    video = {key: how.sample(data / "videos" / "train-0002.mp4") for key, how in samplers}
    with closing(Servable(job_dir / "export" / "1")) as export:
        caption = export.run("serving_default", padded_frames([video]))["caption"][0].decode()
    assert f'"{caption}"' in (job_dir / "predictions.json").read_text()
    return f"loss {first:.2f} then {second:.2f}; the export says what the records gave"


if __name__ == "__main__":
    quieten_tensorflow()
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("recipes", nargs="*", default=[n for n in RECIPES if n.startswith("paper/")])
    flags.add_argument("--light", action="store_true", help="without the backbone and DETR")
    given = flags.parse_args()
    from trainer.metrics.coco import Scorer

    with tempfile.TemporaryDirectory() as scratch:
        home, shared = Path(scratch), Scorer()
        os.environ["CUTLINE_CACHE"] = str(home / "cache")
        shapes.generate(home / "data", {"train": 3})
        (home / "data" / "captions.csv").write_text(CAPTIONS)
        stand_in_for_weights(home)
        for recipe in given.recipes:
            with tempfile.TemporaryDirectory(dir=home) as job:
                began = time.monotonic()
                found = check(
                    recipe, home / "data", Path(job), home / "words.vec", shared, given.light
                )
            print(f"{recipe}: {found} ({time.monotonic() - began:.0f} s)", flush=True)
