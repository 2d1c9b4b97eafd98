import csv
import io
import json
import shutil
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest

from pipeline.errors import CutlineError
from preprocessing.backbones import NETWORKS
from preprocessing.datasets import SPLITS, Clip, Dataset, shapes
from preprocessing.datasets.shapes import facts_right
from trainer import storage
from trainer.experiments import folds, tables
from trainer.experiments.boundaries import Watched, summary
from trainer.experiments.published import SCORES, TABLES
from trainer.experiments.reproduce import Row
from trainer.recipes import RECIPES


def test_every_row_of_the_papers_has_a_recipe_at_each_size():
    rows = {row for table, own in TABLES.items() if table != "plurals" for row in own}
    assert {row for scores in SCORES.values() for row in scores} <= rows
    for family in "paper", "reduced", "reduced-shapes":
        assert {f"{family}/{row}" for row in rows} <= RECIPES.keys()
    assert RECIPES["paper/gru-eve-4096"].architecture.units == 4096


@pytest.mark.slow
def test_a_table_is_run_resumed_and_says_what_was_not_run(cutline, no_java, tiny_shapes, tmp_path):
    data = shutil.copytree(tiny_shapes, tmp_path / "data")
    flags = ("--dataset=shapes", f"--data-dir={data}", f"--job-dir={tmp_path}", "--epochs=1")
    command = ("reproduce", "boundary", *flags, "--seeds=1", "--rows", "boundary-chunks")
    first = cutline(*command)
    lines = {line.split()[1]: line for line in first.out.splitlines()}
    assert first.status == 0 and "not run" in lines["lstm"] and "[" in lines["boundary-chunks"]
    assert (tmp_path / "boundary-reduced.md").read_text() == first.out
    again = cutline(*command)
    assert again.out == first.out and "Epoch" not in again.err

    full, chunks = (
        storage.load_model(*storage.locate(tmp_path / f"reduced-shapes-{name}-seed0")).encoder
        for name in ("boundary", "boundary-chunks")
    )
    np.testing.assert_array_equal(chunks.teacher.embedding.kernel, full.embedding.kernel)
    look = "boundaries", f"--job-dir={tmp_path}/reduced-shapes-boundary-seed0"
    (tmp_path / "3.png").write_text("mine")
    cutline(*look, "--strips", tmp_path).refused("3.png", "--overwrite")
    assert (tmp_path / "3.png").read_text() == "mine"
    assert "boundaries in 8 videos" in cutline(*look, "--strips", tmp_path / "strips").out
    assert len({path.read_bytes() for path in (tmp_path / "strips").glob("*.png")}) == 8

    with mock.patch.dict(NETWORKS, regions=replace(NETWORKS["regions"], revision=9)):
        cutline(*command).refused("or the networks that read them")
    shutil.copyfile(data / "videos/train-0001.mp4", data / "videos/train-0000.mp4")
    cutline(*command).refused("the clips or captions have changed")


def test_rows_that_lack_their_weights_are_named(cutline, tiny_shapes, tmp_path, publisher):
    flags = ("--dataset=shapes", f"--data-dir={tiny_shapes}", f"--job-dir={tmp_path}")
    result = cutline("reproduce", "boundary", "--size=paper", *flags)
    result.refused("--size=reduced")
    assert result.out.count("not run: recipe paper/") == 5


def test_tables_give_intervals_over_seeds_and_paired_over_clips():
    def row(name, ciders):
        by_clip = [{"a": cider - 9, "b": cider + 9} for cider in ciders]
        return Row(name, f"paper/{name}", [{"CIDEr": cider} for cider in ciders], by_clip)

    rows = [row("gru-eve", [10, 11, 12]), row("gru-mp-ci", [6]), Row("x", "x", why_not="<b>|")]
    text = tables.markdown(rows, "msvd")
    assert "11.0 ±2.5 (paper 78.1)" in text and "-5.0 [-5.0, -5.0]" in text and r"\<b\>\|" in text
    lines = list(csv.DictReader(io.StringIO(tables.as_csv(rows, "msvd"))))
    assert [lines[3][name] for name in ("ours", "low", "paper")] == ["11.0", "8.52", "78.1"]


def test_chance_is_the_share_of_frames_that_are_cuts():
    cut = np.array([0, 0, 1, 0], bool)
    text = summary([Watched(cut, np.arange(4) / 4, cut, ~cut)] * 2)
    assert "on a cut: 100.0%; by chance 25.0%" in text and "cut: 0.0%; by chance 75.0%" in text


@pytest.mark.parametrize(
    ("said", "wrong"),
    [
        ("one red square slides up and then two blue circles slide left humming", ""),
        ("a red square moves up then a blue circle moves left humming", "every fact counts"),
        ("a red square moves up then two blue circles move left silently", "every fact"),
        ("words", "every fact counts directions order"),
    ],
)
def test_facts_are_judged_one_by_one(said, wrong):
    right = facts_right(said, "a red square moves up then two blue circles move left humming")
    assert " ".join(fact for fact in right if not right[fact]) == wrong


def test_folds_test_each_clip_once_and_keep_a_sources_clips_together():
    ids = [f"you_tube{n // 2}_{n}_{n + 5}" for n in range(90)]
    dataset = Dataset("msvd", tuple(Clip(clip, "test", ("a caption",)) for clip in ids))
    made = folds.split(dataset, 3)
    assert sorted(clip for fold in made for clip in fold.references("test")) == sorted(ids)
    for fold in made:
        assert [len(fold.split(name)) for name in SPLITS] == [54, 6, 30]
        assert [clip.split for clip in fold.clips[::2]] == [clip.split for clip in fold.clips[1::2]]
    backwards = folds.split(replace(dataset, clips=dataset.clips[::-1]), 3)
    assert backwards[0].references("val") == made[0].references("val")
    with pytest.raises(CutlineError, match=r"--folds=46 needs .* there are 45"):
        folds.split(dataset, 46)


@pytest.mark.slow
def test_a_cross_validated_row_pools_its_folds_and_resumes(cutline, no_java, tmp_path):
    shapes.generate(tmp_path / "data", {"train": 9, "test": 4})
    (tmp_path / "data/videos/train-0000.mp4").unlink()
    flags = ("--dataset=shapes", f"--data-dir={tmp_path}/data", f"--job-dir={tmp_path}")
    command = ("reproduce", "gru-eve", *flags, "--epochs=1", "--folds=2", "--against=gru-mp-irv2")
    first = cutline(*command, "--rows", "gru-mp-irv2")
    assert first.status == 0 and first.out.splitlines()[2].startswith("| gru-mp-irv2 | 1 |"), first
    assert (tmp_path / "gru-eve-reduced-folds2.md").read_text() == first.out

    row = tmp_path / "reduced-shapes-gru-mp-irv2-seed0-folds2"
    assert len(json.loads((row / "result.json").read_text())["by_clip"]) == 12
    for job in row.glob("fold-*"):
        assert folds.dataset_of(job).references("test").keys() == folds.predictions(job).keys()
    (row / "result.json").unlink()
    again = cutline(*command, "--rows", "gru-mp-irv2")
    assert again.out == first.out and again.err.count("Resuming after epoch 1") == 2
