import doctest
import shutil
from pathlib import Path

import pytest

import cutline
from pipeline.flags import Parser
from serving.server.background import BackgroundServer
from tests.processes import python
from trainer import task
from trainer.task import request_of


def test_the_examples_in_the_docstrings_run(
    job, tiny_shapes, clips, tmp_path, monkeypatch, no_java
):
    shutil.copytree(job(), tmp_path / "jobs/shapes-boundary")
    shutil.copy(clips[0], tmp_path / "clip.mp4")
    (tmp_path / "data").symlink_to(tiny_shapes)
    monkeypatch.chdir(tmp_path)
    runner = doctest.DocTestRunner()
    with BackgroundServer("--model-base-path", job() / "export") as server:
        names = {"cutline": cutline, "address": server.target}
        for function in cutline.load, cutline.connect, cutline.train:
            (example,) = doctest.DocTestFinder().find(function, globs=names)
            assert runner.run(example) == (0, len(example.examples)) and example.examples


@pytest.mark.slow
def test_the_api_is_light_and_leaves_its_host_alone():
    code = """if True:
        import gc, os, sys
        opt_outs = {"ORT_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
        before = dict(os.environ) | opt_outs, gc.get_freeze_count()
        import cutline
        assert not {"numpy", "av", "grpc", "keras", "tensorflow"} & {*sys.modules}
        import cutline.commands.caption, cutline.commands.label
        cutline.load(), cutline.load(describer=True)
        training = ("trainer.task", "trainer.job", "trainer.recipes", "trainer.training", "keras")
        assert not [name for name in sys.modules if name.startswith(training)]
        assert not {"h5py", "openai"} & {*sys.modules}
        cutline.connect().close()
        try:
            cutline.train()
        except cutline.CutlineError as error:
            print(error)
        assert "tensorflow" not in sys.modules
        assert (dict(os.environ), gc.get_freeze_count()) == before
        assert not [f for f in sys.meta_path if type(f).__module__.startswith("trainer")]
    """
    assert "name one thing to learn from" in python(code)


@pytest.mark.parametrize(
    ("keywords", "arguments"),
    [
        ({"captions_only": "s.txt"}, ["--captions-only=s.txt"]),
        ({"captions_only": True, "seed": 0, "audio": False, "epochs": None}, ["--captions-only"]),
        ({"also": {"msrvtt": Path("d"), "msvd": None}}, ["--also=msrvtt=d", "--also=msvd"]),
        ({"also": ["msrvtt=d"]}, ["--also=msrvtt=d"]),
        ({"features": [("motion", "m.h5")]}, ["--features=motion=m.h5"]),
        ({"init_from": True, "learning_rate": 1e-4}, ["--init-from", "--learning-rate=0.0001"]),
        ({"export": False, "job_dir": "-x"}, ["--no-export", "--job-dir=-x"]),
        (
            {"no_export": True, "self_critical_epochs": 0},
            ["--no-export", "--self-critical-epochs=0"],
        ),
    ],
)
def test_keywords_mean_what_the_flags_do(keywords, arguments):
    parser = Parser()
    task.add_flags(parser)
    assert request_of(keywords) == task.request_from(parser.parse_args(arguments))


@pytest.mark.parametrize("keywords", [{"epochs": 0}, {"epoch": 3}, {"model": "gpt"}])
def test_a_wrong_keyword_is_refused_as_the_flag_is(keywords):
    with pytest.raises(cutline.CutlineError, match=next(iter(keywords))):
        cutline.train(dataset="shapes", **keywords)
