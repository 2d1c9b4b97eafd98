import shutil
import subprocess
import sys

import pytest

from serving.rollout.base_path import versions
from tests.processes import kill_when
from trainer.export.saved_model import FORMAT

pytestmark = pytest.mark.usefixtures("no_java")


def test_only_a_model_that_is_no_worse_is_published(cutline, job, tmp_path):
    weak, good, base = job("gru-mp", 1), job(), tmp_path / "models"

    def push(folder, *flags):
        return cutline("push", "--job-dir", folder, "--model-base-path", base, *flags)

    assert push(weak).status == push(good).status == 0
    refused = push(weak)
    assert refused.status == 1 and "worse than version 2" in refused.err
    assert list(versions(base)) == [2, 1]

    assert cutline("rollback", "--model-base-path", base).status == 0
    assert list(versions(base)) == [1]
    cutline("rollback", "--model-base-path", base).refused("none to go back to")
    assert "Published version 3" in push(good).out
    assert "Published version 4" in push(weak, "--force").out


def test_a_broken_version_is_no_rival_and_a_broken_export_is_made_again(
    cutline, job, base, tmp_path
):
    copy = shutil.copytree(job("gru-mp", 1), tmp_path / "job")
    for export in base / "1", copy / "export/1":
        (export / "saved_model.pb").write_bytes(b"broken")
    result = cutline("push", "--job-dir", copy, "--model-base-path", base)
    assert result.status == 0 and result.err.count("saved_model.pb") == 2
    assert FORMAT.read(base / "2")


def test_a_killed_push_publishes_nothing_and_can_be_repeated(cutline, job, tmp_path):
    base = tmp_path / "models"
    flags = "push", "--job-dir", job(), "--model-base-path", base
    # The copy takes milliseconds, so it is slowed to be caught halfway.
    code = "import os, time; os.fsync = lambda _: time.sleep(60); import cutline.__main__"
    process = subprocess.Popen([sys.executable, "-c", code, *map(str, flags)])
    kill_when(process, lambda: any(base.glob(".partial-*/*")))
    assert not versions(base)
    assert cutline(*flags).status == 0
    assert sorted(path.name for path in base.iterdir() if path.name != ".lock") == ["1"]
