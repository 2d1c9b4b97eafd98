"""Made the files in 1284a8c/, from generated clips. It runs on that commit's source, not today's:

mkdir old && git archive 1284a8c | tar -xC old
PYTHONPATH=old python tests/released/make_1284a8c.py tests/released/1284a8c SLIDES

SLIDES is a video with burnt-in text, such as the tests' similar_lines.mp4.
"""

import dataclasses
import json
import os
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

MODIFIED = 1_700_000_000
SUBTITLES = """1
00:00:00,200 --> 00:00:01,200
The ferry is late again.

2
00:00:01,500 --> 00:00:02,800
Then we will walk to Łódź.
"""
SHAPES = ("train", "--dataset=shapes", "--data-dir=shapes", "--no-export")
FINE_TUNE = (*SHAPES, "--init-from=hybrid", "--learning-rate=0.01")


def run(*command):
    from cutline import cli

    assert cli.main(list(command)) == 0


def make_index(slides):
    """Three tracks with an edit each, an edit that was undone, and one of a video that has gone."""
    from serving.library.searching import Catalogue

    Path("videos").mkdir()
    shutil.copy("shapes/videos/test-0000.mp4", "videos/talk.mp4")
    shutil.copy("shapes/videos/test-0001.mp4", "videos/gone.mp4")
    shutil.copy(slides, "videos/slides.mp4")
    Path("videos/talk.srt").write_text(SUBTITLES)
    for file in Path("videos").iterdir():
        os.utime(file, (MODIFIED, MODIFIED))
    run("index", "videos", "--index=index")
    with Catalogue(Path("index")) as catalogue:
        tracks = {video.path.stem: catalogue.tracks(video.id) for video in catalogue.videos()}
        catalogue.edit(tracks["talk"]["scenes"][0].id, "Zoë's kite")
        catalogue.edit(tracks["talk"]["speech"][0].id, "The catamaran is late again.")
        catalogue.edit(tracks["slides"]["text"][0].id, "We ought to retreat.")
        catalogue.edit(tracks["gone"]["scenes"][0].id, "a lost marble")
        catalogue.edit(tracks["talk"]["speech"][1].id, "a slip of the hand")
        catalogue.undo(tracks["talk"]["speech"][1].id)
    Path("videos/gone.mp4").unlink()
    run("index", "videos", "--index=index")
    with Catalogue(Path("index")) as catalogue:
        found = {
            video.path.name: {
                name: [dataclasses.asdict(cue) for cue in cues]
                for name, cues in catalogue.tracks(video.id).items()
            }
            for video in catalogue.videos()
        }
        corrections = [[video.name, *rest] for video, *rest in catalogue.corrections()]
    return {"tracks": found, "corrections": corrections}


def make_jobs():
    """A hybrid model, and a job that was fine-tuned from it."""
    import cutline
    from trainer.job import settings
    from trainer.job.request import Request
    from trainer.recipes import RECIPES

    run(*SHAPES, "--model=hybrid", "--units=8", "--epochs=2", "--job-dir=hybrid")
    run(*FINE_TUNE, "--epochs=2", "--job-dir=tuned")
    for job in "hybrid", "tuned":
        shutil.rmtree(f"{job}/checkpoints/00001")
    shutil.copytree("tuned", "further")
    run(*FINE_TUNE, "--epochs=3", "--job-dir=further")
    last = json.loads(Path("further/log.jsonl").read_text().splitlines()[-1])
    shutil.rmtree("further")
    said = map(cutline.load("tuned").caption, sorted(Path("shapes/videos").glob("test-*")))
    return {
        "tuned": [[str(caption), caption.score] for caption in said],
        "val_loss": last["val_loss"],
        "settings": {name: settings.of(Request("msvd"), one) for name, one in RECIPES.items()},
    }


def main(target, slides):
    from preprocessing.datasets import shapes

    shapes.generate(Path("shapes"), {"train": 16, "val": 5, "test": 3})
    expected = {"folder": str(Path.cwd()), **make_jobs(), **make_index(slides)}
    Path("expected.json").write_text(json.dumps(expected))
    for folder in Path("cache").iterdir():
        if folder.name not in ("tracks", "receipts"):
            folder.unlink() if folder.is_symlink() else shutil.rmtree(folder)
    with tarfile.open(target / "stored.tar.xz", "w:xz") as archive:
        archive.add(".")


if __name__ == "__main__":
    target, slides = (Path(argument).resolve() for argument in sys.argv[1:])
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        Path("cache").mkdir()
        if converted := os.environ.get("CUTLINE_TEST_CONVERTED"):
            Path("cache/converted").symlink_to(converted)
        os.environ.update(CUTLINE_CACHE=f"{scratch}/cache", PATH="")  # No Java, as in the tests.
        main(target, slides)
