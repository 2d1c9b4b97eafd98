"""Made the files in 8590f1e/, from generated clips. It runs on that commit's source, not today's:

mkdir old && git archive 8590f1e | tar -xC old
PYTHONPATH=old python tests/released/make_8590f1e.py tests/released/8590f1e
"""

import json
import os
import shutil
import sys
import tarfile
import tempfile
import urllib.request
from pathlib import Path

MODIFIED = 1_700_000_000
CORRECTIONS = ["Zoë's kite, “Big Red”", "=1+1 apples, not pears"]


def main(target):
    import surface

    import cutline
    from cutline import cli
    from preprocessing.datasets import shapes
    from serving.library.searching import Catalogue
    from serving.server.background import BackgroundServer
    from tests.filming import write_video
    from tests.tiny_describer import write_describer

    def run(*command):
        assert cli.main(list(command)) == 0

    shapes.generate(Path("shapes"), {"train": 16, "val": 5, "test": 3})
    train = ("train", "--dataset=shapes", "--data-dir=shapes", "--epochs=12", "--units=8")
    train += ("--learning-rate=0.05",)
    run(*train, "--model=boundary", "--job-dir=boundary")
    shutil.rmtree("boundary/checkpoints")
    # Its export would hold the backbone, which is 370 MB.
    run(*train, "--recipe=cpu/grounded", "--job-dir=grounded", "--no-export")
    for checkpoint in sorted(Path("grounded/checkpoints").iterdir())[:-1]:
        shutil.rmtree(checkpoint)

    Path("videos/day 2").mkdir(parents=True)
    shutil.copy("shapes/videos/test-0000.mp4", "videos/a.mp4")
    shutil.copy("shapes/videos/test-0001.mp4", "videos/day 2/café.mp4")
    write_video(Path("videos/numbers.mp4"))
    videos = sorted(Path("videos").rglob("*.mp4"))
    for video in videos:
        os.utime(video, (MODIFIED, MODIFIED))

    run("caption", "videos", "--recursive", "--output=captions.json", "--job-dir=grounded")
    run("caption", "videos/a.mp4", "--sidecar", "--timeline", "--job-dir=grounded")
    describer = f"--describer={write_describer(Path('tiny'))}"
    run("label", "videos", "--output=labels.csv", "--captions=1", "--precise", describer)
    shutil.rmtree("tiny")

    run("index", "videos")
    with Catalogue(None) as catalogue:
        scenes = sorted(catalogue.search("shapes", 100), key=lambda m: (m.video, m.start))
        for moment, text in zip([scenes[0], scenes[-1]], CORRECTIONS, strict=True):
            catalogue.correct(moment.scene, text)
        corrections = catalogue.corrections()
    served = ("--model-base-path", "boundary/export", "--index", "cache/index")
    with BackgroundServer(*served) as server, cutline.connect(server.target) as client:
        served_captions = [[str(one), one.score] for one in map(client.caption, videos)]
        urllib.request.urlretrieve(f"{server.url}/library/corrections.csv", "corrections.csv")

    model = cutline.load("grounded")
    expected = {
        "folder": str(Path.cwd()),
        "identity": model.identity,
        "captions": [[str(one), one.score] for one in map(model.caption, videos)],
        "served": served_captions,
        "scenes": [[str(m.video), m.start, m.end, m.scene] for m in scenes],
        "corrections": [[str(video), *rest] for video, *rest in corrections],
    }
    Path("expected.json").write_text(json.dumps(expected))

    for folder in Path("cache").iterdir():
        if folder.name not in ("captions", "index", "receipts"):
            folder.unlink() if folder.is_symlink() else shutil.rmtree(folder)
    target.mkdir(exist_ok=True)
    with tarfile.open(target / "stored.tar.xz", "w:xz") as archive:
        archive.add(".")
    signatures = surface.signatures(Path("boundary/export/1"))
    (target / "signatures.json").write_text(json.dumps(signatures))


if __name__ == "__main__":
    target = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        Path("cache").mkdir()
        if converted := os.environ.get("CUTLINE_TEST_CONVERTED"):
            Path("cache/converted").symlink_to(converted)
        os.environ.update(CUTLINE_CACHE=f"{scratch}/cache", PATH="")  # No Java, as in the tests.
        main(target)
