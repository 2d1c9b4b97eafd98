import json
import shutil
from collections import Counter

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import cutline as api
from pipeline.atomic import locked
from preprocessing.datasets import load_dataset
from preprocessing.records.shards import build_records, parse
from preprocessing.text.vocabulary import Vocabulary
from trainer import storage
from trainer.config import Recipe, Training
from trainer.metrics.coco import Scorer
from trainer.recipes import RECIPES
from trainer.training.checkpoints import LIKELIHOOD, SELF_CRITICAL, History
from trainer.training.video_data import VideoData

pytestmark = pytest.mark.usefixtures("no_java")


def epochs_of(job_dir):
    return [json.loads(line) for line in (job_dir / "log.jsonl").read_text().splitlines()]


@pytest.fixture
def copy(job, tmp_path):
    return shutil.copytree(job("gru-eve"), tmp_path / "job")


@pytest.fixture
def again(cutline, tiny_shapes, copy):
    flags = "--dataset=shapes", "--model=gru-eve", f"--data-dir={tiny_shapes}", f"--job-dir={copy}"

    def run(*more, export=False):
        return cutline("train", *flags, "--epochs=12", *more, *([] if export else ["--no-export"]))

    return run


@pytest.mark.parametrize("model", ["boundary", "gru-eve", "hybrid"])
def test_a_job_learns_and_reports_each_split_as_itself(job, tiny_shapes, model):
    folder, dataset = job(model), load_dataset("shapes", tiny_shapes)
    epochs, metrics = epochs_of(folder), json.loads((folder / "metrics.json").read_text())
    assert epochs[-1]["val_loss"] < 0.4 * epochs[0]["val_loss"] and epochs[-1]["samples"]
    assert ("boundary_rate_sampled" in epochs[0]) == (model != "gru-eve")
    if model == "boundary":
        assert 0 < epochs[0]["boundary_logit_size"] < 5
    assert (metrics["val"]["clips"], metrics["test"]["clips"]) == (12, 8)

    test = dataset.split("test")
    said = api.load(folder).caption_many(clip.video for clip in test)
    said = {clip.id: caption for clip, caption in zip(test, said, strict=True)}
    stored = json.loads((folder / "predictions.json").read_text())
    assert stored == [{"image_id": clip, "caption": text} for clip, text in said.items()]
    assert metrics["test"] == Scorer().scores(said, dataset.references("test"))


def test_tensorboard_reads_the_log(job):
    events = EventAccumulator(str(job() / "tensorboard")).Reload()
    expected = [epoch["val_loss"] for epoch in epochs_of(job())]
    assert [event.value for event in events.Scalars("val_loss")] == pytest.approx(expected)
    assert "circle" in str(events.Tensors("samples")[-1].tensor_proto)


@pytest.mark.parametrize("buckets", [False, True])
def test_an_epoch_shows_each_caption_once_with_its_own_video(tiny_shapes, buckets):
    dataset = load_dataset("shapes", tiny_shapes)
    base, captions = RECIPES["shapes/boundary"], dataset.references("train")
    words = Vocabulary().grown(caption for own in captions.values() for caption in own)
    recipe = Recipe(
        "pairs",
        base.features,
        base.architecture,
        Training(1, 16, 2, buckets=buckets),
        base.decoding,
    )
    records = build_records(dataset, base.features)
    data = VideoData(records, "train", captions, words, recipe)
    (every,) = records.serialized("train").batch(len(data.ids))
    frames = parse(every, base.features)["appearance"].numpy()
    videos, batches, shown = list(data.videos()), list(data.epoch([1])), Counter()
    assert sorted(clip for batch in videos for clip in batch["clip"]) == list(range(len(frames)))
    for batch in [*videos, *batches]:
        np.testing.assert_array_equal(batch["appearance"], frames[batch["clip"]])
    for batch in batches:
        for clip, tokens in zip(batch["clip"], batch["tokens"], strict=True):
            shown.update((data.ids[clip], words.decode(row)) for row in tokens if row.any())
    assert shown == Counter((clip, text) for clip, own in captions.items() for text in own)
    assert len(batches) == data.steps
    spread = np.mean([np.ptp((batch["tokens"][:, 0] > 0).sum(1)) for batch in batches])
    assert (spread < 2) == buckets


def test_history_stops_early_and_then_turns_to_the_reward():
    history = History(Training(10, patience=2, self_critical_epochs=1))
    for number, cider in enumerate([5, 9, 8, 7], 1):
        assert history.next() == (LIKELIHOOD, number - 1, 10)
        history.epochs.append(
            {"epoch": number, "phase": LIKELIHOOD, "val_loss": 1, "val_CIDEr": cider}
        )
    assert (history.best(), history.next()) == (2, (SELF_CRITICAL, 0, 1))


def test_a_finished_job_is_left_alone(again, copy):
    files = [copy / "metrics.json", copy / "export/1/saved_model.pb", copy / "checkpoints/00012"]
    before = [path.stat().st_mtime_ns for path in files]
    assert again(export=True).status == 0
    assert [path.stat().st_mtime_ns for path in files] == before


def test_a_rerun_goes_on_with_more_epochs_and_self_critical_ones(again, copy):
    before = epochs_of(copy)
    assert "Resuming after epoch 12" in again("--epochs=13", "--self-critical-epochs=1").err
    after = epochs_of(copy)
    assert after[:12] == before and [e["phase"] for e in after[12:]] == [LIKELIHOOD, SELF_CRITICAL]


@pytest.mark.parametrize(
    ("flag", "difference"),
    [
        ("--model=boundary", "gru-eve -> boundary"),
        ("--seed=1", "seed 0 -> 1"),
        ("--coefficients=3", "2 -> 3"),
    ],
)
def test_other_settings_are_refused_with_the_difference(again, flag, difference):
    again(flag).refused(difference)


def test_other_data_are_refused(again, tmp_path):
    (tmp_path / "less.txt").write_text("train-0001\n")
    again("--exclude", tmp_path / "less.txt").refused("clips or captions have changed")


def test_a_second_run_is_refused(again, copy):
    with locked(copy):
        again().refused("another run")


def test_a_damaged_checkpoint_is_passed_over_and_made_again(again, copy):
    weights = copy / "checkpoints/00012" / storage.WEIGHTS
    whole = weights.read_bytes()
    weights.write_bytes(whole[:-1] + bytes([whole[-1] ^ 1]))
    result = again()
    assert str(weights) in result.err and "Resuming after epoch 11" in result.err
    assert weights.read_bytes() == whole


def test_a_nan_loss_stops_the_run_and_keeps_the_checkpoint(again, copy, monkeypatch):
    def poisoned(self, seed, epoch=VideoData.epoch):
        return ({**batch, "video": batch["video"] * np.nan} for batch in epoch(self, seed))

    monkeypatch.setattr(VideoData, "epoch", poisoned)
    again("--epochs=14").refused("NaN", "epoch 12's checkpoint is kept")
    assert storage.locate(copy)[0].name == "00012"


def test_fine_tuning_learns_new_words_and_leaves_out_a_bad_video(cutline, job, clips, tmp_path):
    (tmp_path / "videos").mkdir()
    for n in range(2):
        shutil.copy(clips[n], tmp_path / "videos" / f"{n}.mp4")
    (tmp_path / "videos/2.mp4").write_text("<html>")
    rows = "id,caption,split\n0,Un carré glisse,train\n1,红色 圆形,train\n2,lost,train\n"
    (tmp_path / "captions.csv").write_text(rows)
    flags = f"--data-dir={tmp_path}", f"--job-dir={tmp_path / 'job'}", f"--init-from={job()}"
    result = cutline("train", "--dataset=folder", *flags, "--no-export")
    assert result.status == 1 and "2.mp4" in result.err
    tuned = api.load(tmp_path / "job")
    assert list(tuned.caption_many(clips[:2])) == ["un carré glisse", "红色 圆形"]
    old = storage.locate(job())[1]["vocabulary"]
    assert tuned.model.vocabulary.words[: len(old)] == old


@pytest.mark.slow
def test_one_caption_for_every_clip_gets_a_warning(cutline, clips, tmp_path):
    (tmp_path / "videos").symlink_to(clips[0].parent)
    rows = [f"{clip.name},नमस्ते,{'test' if n < 3 else 'train'}" for n, clip in enumerate(clips)]
    (tmp_path / "captions.csv").write_text("\n".join(["id,caption,split", *rows]))
    flags = f"--data-dir={tmp_path}", f"--job-dir={tmp_path / 'job'}", "--recipe=shapes/gru-mp"
    result = cutline("train", "--dataset=folder", *flags, "--no-export")
    assert "every clip gets the same caption" in result.err
