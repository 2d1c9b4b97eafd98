import json
from pathlib import Path

import pytest

from tests.processes import finish, python


@pytest.mark.slow
@pytest.mark.parametrize("content", [None, b"", b"some words"])
def test_a_file_that_is_no_video_gets_one_line(tmp_path, content):
    if content is not None:
        (tmp_path / "a.mp4").write_bytes(content)
    status, out, err = finish("caption", tmp_path / "a.mp4")
    assert (status, out, err.count("\n")) == (2, "", 1) and "a.mp4" in err


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("", "COMMAND"),
        ("sing", "invalid choice"),
        ("caption", "VIDEO"),
        ("caption a.mp4 --beam=0", "whole number"),
        ("caption a.mp4 --job-dir=nowhere", "nowhere"),
        ("caption a.mp4 b.mp4 --format=srt", "one video"),
        ("train", "--dataset"),
        ("train --dataset=folder", "--data-dir"),
        ("train --dataset=msvd --data-dir=nowhere", "nowhere"),
        ("train --dataset=msvd --data-dir=.", "no MSVD captions"),
        ("train --dataset=msvd --captions-only --model=boundary", "hybrid"),
        ("train --dataset=msvd --init-from=packaged --model=gru-eve", "--init-from"),
        ("train --captions-only=nowhere.txt", "nowhere.txt"),
        ("export --job-dir=nowhere", "nowhere"),
        ("push --job-dir=nowhere --model-base-path=b", "nowhere"),
        ("serve --model-base-path=nowhere", "nowhere"),
        ("report nowhere", "nowhere"),
    ],
)
def test_a_wrong_call_gets_one_line_and_leaves_nothing(
    cutline, tmp_path, monkeypatch, arguments, words
):
    monkeypatch.chdir(tmp_path)
    result = cutline(*arguments.split())
    result.refused(words)
    assert result.err.count("\n") == 1 and not list(tmp_path.iterdir())


def test_fast_is_refused_for_a_model_that_needs_its_frames_in_order(cutline, job, clips):
    cutline("caption", clips[0], "--job-dir", job(), "--fast").refused("in order")


def test_a_bad_file_does_not_stop_the_others(cutline, job, clips):
    result = cutline(
        "caption",
        clips[0],
        "gone\n.mp4",
        "--format",
        "json",
        clips[1],
        "--job-dir",
        job(),
        "--n-best=7",
    )
    first, failed, second = map(json.loads, result.out.splitlines())
    assert result.status == 1 and result.err == "error: gone\\n.mp4: no such file\n"
    assert set(failed) == {"video", "error"} and second["video"] == str(clips[1])
    scores = [other["score"] for other in first["alternatives"]]
    assert (
        len(scores) == 7 and scores == sorted(scores, reverse=True) and scores[0] == first["score"]
    )


def test_subtitles_span_the_video(cutline, job, clips):
    out = cutline("caption", clips[0], "--job-dir", job(), "--format=vtt").out
    assert out.startswith("WEBVTT\n\n00:00:00.000 --> 00:00:03.000\n")


def test_a_timeline_needs_a_detector(cutline, job, clips):
    cutline("caption", clips[0], "--job-dir", job("gru-eve"), "--timeline").refused("no boundary")


def test_preprocess_prints_where_the_records_are(cutline, tiny_shapes):
    out = cutline("preprocess", "--dataset=shapes", "--data-dir", tiny_shapes).out
    assert sorted(path.name for path in Path(out.strip()).glob("*.tfrecord")) == [
        f"{split}-00000.tfrecord" for split in ("test", "train", "val")
    ]


@pytest.mark.slow
def test_inspect_and_doctor_start_without_tensorflow(tiny_shapes):
    code = (
        "import sys; sys.modules['tensorflow'] = None; from cutline.cli import main; exit(main())"
    )
    assert "200" in python(code, "inspect", "--dataset=shapes", "--data-dir", tiny_shapes)
    assert "Java" in python(code, "doctor")
