import json
import os
import socket
from unittest import mock

import pytest

from tests.processes import kill_when, python, start
from tests.trainer.test_training import epochs_of
from trainer import task

# Without dropout or sampled boundaries, the workers' sum is one process's gradient.
FLAGS = ("--dataset=shapes", "--model=lstm", "--units=16", "--epochs=3", "--no-export")


def losses(job_dir):
    return [epoch[name] for epoch in epochs_of(job_dir) for name in ("loss", "val_loss")]


@pytest.fixture(scope="module")
def expected(tiny_shapes, tmp_path_factory):
    folder = tmp_path_factory.mktemp("alone")
    with mock.patch("trainer.metrics.coco.has_java", return_value=False):
        assert not task.main([*FLAGS, f"--data-dir={tiny_shapes}", f"--job-dir={folder}"])
    return pytest.approx(losses(folder), rel=1e-3)


def environment(**more):
    """Without a PATH there is no Java to wait for."""
    return {**os.environ, "PATH": "", **more}


def workers(*flags):
    with socket.socket() as first, socket.socket() as second:
        for one in first, second:
            one.bind(("127.0.0.1", 0))
        cluster = {"worker": [f"127.0.0.1:{one.getsockname()[1]}" for one in (first, second)]}
    configs = ({"cluster": cluster, "task": {"type": "worker", "index": n}} for n in (0, 1))
    return [start("train", *flags, env=environment(TF_CONFIG=json.dumps(c))) for c in configs]


@pytest.mark.slow
def test_two_workers_match_one_process_also_after_one_is_killed(expected, tiny_shapes, tmp_path):
    flags = (*FLAGS, f"--data-dir={tiny_shapes}", f"--job-dir={tmp_path}")
    chief, other = processes = workers(*flags)
    try:
        kill_when(other, (tmp_path / "checkpoints/00001").exists)
        err = chief.communicate(timeout=200)[1]
        assert chief.returncode == 2 and "start all of them again" in err.splitlines()[-1], err
        processes = workers(*flags)
        for worker in processes:
            err = worker.communicate(timeout=300)[1]
            assert worker.returncode == 0 and "Resuming after epoch" in err, err
    finally:
        for worker in processes:
            worker.kill()
    assert losses(tmp_path) == expected


@pytest.mark.slow
def test_two_mirrored_devices_match_one(expected, tiny_shapes, tmp_path):
    code = """
from trainer.startup.quiet import quieten_tensorflow
quieten_tensorflow(own_process=True)
import sys, tensorflow as tf, trainer.task
(cpu,) = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
assert not trainer.task.main(sys.argv[1:])
"""
    flags = (*FLAGS, f"--data-dir={tiny_shapes}", f"--job-dir={tmp_path}", "--mirrored")
    python(code, *flags, env=environment())
    assert losses(tmp_path) == expected


@pytest.mark.slow
@pytest.mark.parametrize(("model", "precision"), [("boundary", "float16"), ("gru-eve", "bfloat16")])
def test_mixed_precision_learns(cutline, no_java, tiny_shapes, tmp_path, model, precision):
    flags = (f"--model={model}", f"--mixed-precision={precision}", "--mirrored", "--epochs=2")
    folders = (f"--data-dir={tiny_shapes}", f"--job-dir={tmp_path}")
    assert (
        cutline("train", "--dataset=shapes", "--units=16", "--no-export", *flags, *folders).status
        == 0
    )
    first, second = epochs_of(tmp_path)
    assert second["loss"] < first["loss"]


def test_a_wrong_tf_config_is_explained(cutline, tiny_shapes, tmp_path, monkeypatch):
    monkeypatch.setenv("TF_CONFIG", '{"cluster": {"worker": []}}')
    cutline("train", *FLAGS, f"--data-dir={tiny_shapes}", f"--job-dir={tmp_path}").refused(
        "TF_CONFIG"
    )
