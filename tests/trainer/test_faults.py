"""Real kills, and a real limit on what can be written."""

import os
import resource

from tests.processes import finish, kill_when, start
from trainer import storage
from trainer.export.saved_model import FORMAT


def test_a_run_that_is_killed_at_each_stage_ends_as_an_unbroken_one(job, tiny_shapes, tmp_path):
    cache, folder = tmp_path / "cache", tmp_path / "job"
    # With no PATH there is no Java, as for the unbroken job.
    options = {"env": {**os.environ, "CUTLINE_CACHE": str(cache), "PATH": ""}}
    flags = (
        "train",
        "--dataset=shapes",
        f"--data-dir={tiny_shapes}",
        f"--job-dir={folder}",
        "--epochs=12",
    )

    kill_when(start(*flags, **options), lambda: len(list(cache.glob("features/*/*"))) > 30)
    kill_when(start(*flags, **options), (folder / "checkpoints/00002").exists)

    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000))

    status, _, err = finish(*flags, **options, preexec_fn=small_disk)
    assert status == 2 and "checkpoints" in err.splitlines()[-1] and "Traceback" not in err
    kill_when(start(*flags, **options), lambda: any(folder.glob("export/.partial-*")))
    assert not (folder / "export/1").exists()

    status, _, err = finish(*flags, **options)
    assert status == 0 and "tensorflow" not in err.lower() and "WARNING" not in err
    assert storage.identity(storage.locate(folder)[1]) == storage.identity(storage.locate(job())[1])
    for name in "metrics.json", "predictions.json":
        assert (folder / name).read_text() == (job() / name).read_text()
    assert FORMAT.read(folder / "export/1") and not list(folder.rglob(".partial-*"))
