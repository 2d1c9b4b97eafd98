import re
import shutil
import subprocess
import sys
from unittest import mock

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2

from pipeline.errors import CutlineError
from serving.rollout import base_path
from serving.server.servable import Servable
from tests.processes import kill_when
from trainer.export.saved_model import ALLOWED, FORMAT, check_operations, versions

pytestmark = pytest.mark.usefixtures("no_java")


@pytest.fixture(scope="module", autouse=True)
def loaded_once():
    """Loading takes seconds, so copies of an export share a session. Each is still verified."""
    sessions = {}

    def load(export, tuned):
        if (manifest := repr(FORMAT.read(export))) not in sessions:
            sessions[manifest] = Servable(export, tuned)
        return mock.Mock(run=sessions[manifest].run)

    with mock.patch("serving.rollout.push.Servable", load):
        yield
    for servable in sessions.values():
        servable.close()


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
    assert (
        result.status == 0 and result.err.count("saved_model.pb") == 2 and "kept-1-1" in result.err
    )
    assert FORMAT.read(base / "2")


def test_a_killed_push_publishes_nothing_and_can_be_repeated(cutline, job, tmp_path):
    base = tmp_path / "models"
    # The copy takes milliseconds, so it is held to be caught halfway.
    code = """import os, pathlib, signal, sys
from serving.rollout.base_path import publish
os.fsync = lambda _: signal.pause()
publish(*map(pathlib.Path, sys.argv[1:]))"""
    process = subprocess.Popen([sys.executable, "-c", code, job() / "export/1", base])
    kill_when(process, lambda: any(base.glob(".partial-*/*")))
    assert not versions(base)
    assert cutline("push", "--job-dir", job(), "--model-base-path", base).status == 0
    assert sorted(path.name for path in base.iterdir() if path.name != ".lock") == ["1"]


def test_rollback_lands_on_a_version_that_the_real_server_can_load(base):
    for _ in range(2):
        base_path.publish(base / "1", base)
    (base / "2/saved_model.pb").write_bytes(b"broken")
    assert base_path.rollback(base) == (3, 1) and list(versions(base)) == [1]
    assert base_path.publish(base / "1", base) == 4
    (base / "1/saved_model.pb").write_bytes(b"broken")
    with pytest.raises(CutlineError, match="damaged"):
        base_path.rollback(base)


@pytest.mark.slow
def test_models_of_ready_made_features_are_compared_too(cutline, tmp_path):
    words = ["red dog runs far", "blue cat sits still", "green bird sings loudly"]
    ids = [f"c{n}" for n in range(24)]
    rows = [f"{c},{words[n % 3]},{'val' if n < 3 else 'train'}\n" for n, c in enumerate(ids)]
    (tmp_path / "videos").mkdir()
    (tmp_path / "captions.csv").write_text("".join(["id,caption,split\n", *rows]))
    for name, shift in ("right", 0), ("wrong", 1):
        arrays = {c: np.eye(3, dtype=np.float32)[[(n + shift) % 3] * 2] for n, c in enumerate(ids)}
        np.savez(tmp_path / f"{name}.npz", **arrays)
    job = f"--job-dir={tmp_path}/job"
    right, wrong = (
        [f"--features={stream}={tmp_path}/{name}.npz" for stream in ("appearance", "motion")]
        for name in ("right", "wrong")
    )
    data = "--dataset=folder", f"--data-dir={tmp_path}"
    assert cutline("train", *data, job, *right, "--recipe=shapes/gru-mp", "--epochs=20").status == 0

    def scores(*flags):
        result = cutline("push", job, f"--model-base-path={tmp_path}/models", *flags)
        assert result.status == 0 and "on 3 validation clips" in result.out, result
        return [float(score) for score in re.findall(r"CIDEr ([\d.]+)", result.out)]

    (alone,) = scores()
    candidate, served = scores(*wrong)
    assert candidate == served < alone


@pytest.mark.slow
def test_an_operation_that_is_not_on_the_list_is_refused(tmp_path):
    saved = saved_model_pb2.SavedModel()
    function = saved.meta_graphs.add().graph_def.library.function.add()
    function.node_def.add(op="MatMul")
    function.node_def.add(op="SomethingNew")
    function.attr["_XlaMustCompile"].b = True
    (tmp_path / "saved_model.pb").write_bytes(saved.SerializeToString())
    with pytest.raises(CutlineError, match="lack: SomethingNew, XLA;"):
        check_operations(tmp_path / "saved_model.pb")
    assert not [op for op in ALLOWED if not tf.raw_ops.__dict__.get(op)]
