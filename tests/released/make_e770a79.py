"""Made the files in e770a79/, from generated clips. It runs on that commit's source, not today's:

mkdir old && git archive e770a79 | tar -xC old
PYTHONPATH=old python tests/released/make_e770a79.py tests/released/e770a79
"""

import json
import os
import shutil
import sys
import tarfile
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

SENTENCES = ["a red square moves up", "two blue circles move left"]
SMALL = ("--dataset=shapes", "--data-dir=shapes")


def main(target):
    import surface
    from preprocessing.sentences import embed_sentences

    import cutline
    from cutline import cli
    from preprocessing.datasets import shapes
    from trainer.job import settings
    from trainer.job.request import Request
    from trainer.recipes import RECIPES

    shapes.generate(Path("shapes"), {"train": 16, "val": 5, "test": 3})
    train = ("train", *SMALL, "--units=6", "--epochs=12", "--learning-rate=0.05")
    table = ("reproduce", "boundary", *SMALL, "--job-dir=table", "--epochs=1", "--seeds=1")
    for command in (
        (*train, "--model=boundary", "--job-dir=boundary"),
        (*train, "--model=gru-eve", "--job-dir=gru-eve", "--no-export"),
        (*table, "--rows", "lstm"),
    ):
        assert cli.main(list(command)) == 0
    for job in "boundary", "gru-eve":
        shutil.rmtree(f"{job}/checkpoints/00011")
    shutil.rmtree("table/reduced-shapes-lstm-seed0/checkpoints")  # A result stands without them.
    hybrid_with_recall(Path("hybrid"))

    expected = {"sentences": dict(zip(SENTENCES, embed_sentences(SENTENCES).tolist(), strict=True))}
    for name in "boundary", "gru-eve", "hybrid":
        said = map(cutline.load(name).caption, sorted(Path("shapes/videos").glob("test-*")))
        expected[name] = [[str(caption), caption.score] for caption in said]
    # What one more epoch gives shows that the optimiser's and generators' state was restored.
    for job in "boundary", "gru-eve":
        shutil.copytree(job, "further")
        more = (f"--model={job}", "--job-dir=further", "--epochs=13", "--no-export")
        assert cli.main([*train, *more]) == 0
        last = Path("further/log.jsonl").read_text().splitlines()[-1]
        expected[f"{job} val_loss"] = json.loads(last)["val_loss"]
        shutil.rmtree("further")
    expected["settings"] = {n: settings.of(Request("msvd"), r) for n, r in RECIPES.items()}
    Path("expected.json").write_text(json.dumps(expected))

    target.mkdir(exist_ok=True)
    with tarfile.open(target / "stored.tar.xz", "w:xz") as archive:
        archive.add(".")
    signatures = surface.signatures(Path("boundary/export/1"))
    (target / "signatures.json").write_text(json.dumps(signatures))


def hybrid_with_recall(folder):
    """Random weights, stored as the packaged model's are."""
    from preprocessing.vocabulary import Vocabulary
    from safetensors.numpy import save

    from trainer import storage
    from trainer.config import Architecture
    from trainer.models.captioner import Captioner
    from trainer.package import package
    from trainer.recipes import RECIPES

    recipe, rng = RECIPES["shapes/hybrid"], np.random.default_rng(0)
    parts = ("recall", "segments", "attention", "fourier")
    sizes = Architecture("hybrid", embedding=8, units=8, layers=2, parts=parts, memories=10)
    words = Vocabulary().grown(SENTENCES, 1)
    decoding = replace(recipe.decoding, max_words=6, consensus=16)
    model = Captioner(sizes, recipe.features, words, decoding)
    weights = {
        name: rng.integers(4, len(words), w.shape, w.dtype)
        if w.dtype == np.int32
        else np.asarray(rng.integers(-2, 3, w.shape) / (16 if w.size > 2000 else 4), w.dtype)
        for name, w in storage.get_weights(model).items()
    }
    weights |= {name: np.abs(weights[name]) + 0.1 for name in ("rarity", "encoder.recall.shares")}
    with storage.FORMAT.write(folder, storage.description(model)) as draft:
        (draft / storage.WEIGHTS).write_bytes(save(weights))
    package(folder, folder)


if __name__ == "__main__":
    target = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        os.environ.update(CUTLINE_CACHE="cache", PATH="")  # No Java, as in the tests.
        main(target)
