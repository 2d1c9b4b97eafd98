"""Many videos in one call: finding them, writing their results, and doing each only once."""

import argparse
import csv
import io
import json
import os
from pathlib import Path

import av
import pytest

from cutline.captioning import caption_all
from cutline.captioning.options import add_output_flags
from pipeline.errors import run_command
from pipeline.flags import Parser
from tests.conftest import Result
from tests.filming import picture, write_video
from tests.serving.counter import Counter

PASSED_OVER = "v: passed over 1 .jpg\n"


def film(path, number):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_video(path, 8, rate=2, container="mp4", draw=lambda n, *size: picture(number, *size))


def written(folder):
    paths = (path for path in Path(folder).rglob("*") if path.suffix in (".srt", ".vtt", ".json"))
    return sorted(str(path.relative_to(folder)) for path in paths)


@pytest.fixture
def engine():
    return Counter()


@pytest.fixture
def caption(engine, tmp_path, monkeypatch, capsys):
    """Runs the command with a model that says the number in the picture, in a folder of videos."""
    monkeypatch.chdir(tmp_path)
    for number, name in enumerate(("a.mp4", "one/clip.MP4", "two/deep/clip.mov"), 1):
        film(f"v/{name}", number)
    Path("v/folder.jpg").write_bytes(b"")

    def run(arguments):
        parser = Parser()
        add_output_flags(parser)
        engine.captioned = 0
        status = run_command(lambda: caption_all(engine, parser.parse_args(arguments.split())))
        return Result(status, *capsys.readouterr())

    return run


def test_every_video_below_a_folder_is_captioned_once(caption):
    result = caption("v v/one --recursive")
    assert result.out == "v/a.mp4\t1\nv/one/clip.MP4\t2\nv/two/deep/clip.mov\t3\n"
    assert (result.status, result.err) == (0, f"{PASSED_OVER}3 captioned, 0 unchanged, 0 failed\n")


def test_a_bad_file_or_empty_folder_is_a_row_and_stops_nothing(caption):
    Path("v/b.mp4").write_text("words")
    Path("empty").mkdir()
    result = caption("v empty --recursive --format=csv")
    rows = list(csv.DictReader(io.StringIO(result.out)))
    assert [row["caption"] for row in rows] == ["1", "", "2", "3", ""] and result.status == 1
    assert rows[0] == {
        "video": "v/a.mp4",
        "caption": "1",
        "score": "-0.5",
        "confidence": "0.9",
        "error": "",
    }
    assert result.err.splitlines()[-2:] == [f"error: {rows[n]['error']}" for n in (1, 4)]
    caption("empty --recursive").refused("empty", "no videos")


def test_a_name_is_no_formula_in_a_spreadsheet(caption):
    film("=1+1.mp4", 1)
    film("a;=1+1.mp4", 1)
    lines = caption("=1+1.mp4 a;=1+1.mp4 --format=csv").out.splitlines()
    assert lines[1].startswith("'=1+1.mp4,") and lines[2].startswith('"a;=1+1.mp4",')


@pytest.mark.parametrize(
    ("flags", "lines"),
    [
        ("--longest-part=2", ["start,end", "0.0,2.0,1,-0.5,0.9,", "2.0,4.0,1,-0.5,0.9,"]),
        ("--n-best=2", ["rank", "1,1,-0.5,0.9,", "2,other,-2.0,,"]),
    ],
)
def test_parts_and_alternatives_are_rows(caption, flags, lines):
    head, *rows = caption(f"v/a.mp4 --format=csv {flags}").out.splitlines()
    assert head == f"video,{lines[0]},caption,score,confidence,error"
    assert rows == [f"v/a.mp4,{line}" for line in lines[1:]]


@pytest.mark.parametrize("flags", ["--n-best=2", "--timeline"])
def test_a_rerun_does_only_what_is_new_or_changed(caption, engine, flags):
    call = f"v --recursive --output=all.jsonl {flags}"
    assert caption(call).out == "" and engine.captioned == 3
    first, stamp = Path("all.jsonl").read_text(), os.stat("all.jsonl").st_ino
    assert caption(call).err == f"{PASSED_OVER}0 captioned, 3 unchanged, 0 failed\n"
    assert not engine.captioned
    assert (Path("all.jsonl").read_text(), os.stat("all.jsonl").st_ino) == (first, stamp)

    film("v/a.mp4", 7)
    film("v/new.mp4", 8)
    os.remove("v/one/clip.MP4")
    assert caption(call).status == 0 and engine.captioned == 2
    entries = map(json.loads, Path("all.jsonl").read_text().splitlines())
    assert [entry["caption"] for entry in entries] == ["7", "8", "3"]

    engine.identity = "retrained"
    assert caption(call).status == 0 and engine.captioned == 3


def test_an_interrupted_run_resumes(caption, engine):
    engine.interrupt_after = 2
    call = "v --recursive --timeline --output=all.csv"
    assert caption(call).status == 130 and not Path("all.csv").exists()
    engine.interrupt_after = None
    assert caption(call).status == 0 and engine.captioned == 1
    assert len(Path("all.csv").read_text().splitlines()) == 4


def test_an_excerpt_is_remembered_and_its_timeline_is_on_the_players_clock(caption, engine):
    for flags in "", "--timeline":
        call = f"v/a.mp4#t=1,3 --output=o.jsonl {flags}"
        assert caption(call).status == 0 and engine.captioned == 1
        assert caption(call).err == "0 captioned, 1 unchanged, 0 failed\n" and not engine.captioned
    (part,) = json.loads(Path("o.jsonl").read_text())["segments"]
    assert (part["start"], part["end"]) == (1, 3)


@pytest.mark.parametrize(
    ("flags", "number"),
    [
        ("", "serving.captioning.engine._REVISION"),
        ("--timeline", "serving.captioning.engine._REVISION"),
        ("--timeline", "tracks.scenes.maker.ALGORITHM"),
    ],
)
def test_what_is_remembered_depends_on_the_algorithm(caption, engine, monkeypatch, flags, number):
    caption(f"v --recursive {flags}")
    monkeypatch.setattr(number, 99)
    again = caption(f"v --recursive {flags}")
    assert again.err == f"{PASSED_OVER}3 captioned, 0 unchanged, 0 failed\n"


def test_damaged_memory_is_made_again(caption, engine, cache):
    first = caption("v --recursive")
    for entry in (cache / "tracks").rglob("caption-*.jsonl"):
        entry.write_text("{")
    assert caption("v --recursive").out == first.out and engine.captioned == 3


@pytest.mark.parametrize(
    ("call", "folder", "names"),
    [
        ("v --recursive --sidecar", "v", "a.srt one/clip.srt two/deep/clip.srt"),
        ("v --recursive --output-dir=o --format=vtt", "o", "a.vtt one/clip.vtt two/deep/clip.vtt"),
        ("v/a.mp4 v/one/clip.MP4 --output-dir=o --format=json", "o", "a.json clip.json"),
        ("v/one v/two/deep --recursive --output-dir=o", "o", "one/clip.srt two/deep/clip.srt"),
    ],
)
def test_each_video_gets_a_file(caption, call, folder, names):
    result = caption(call)
    assert (result.status, result.out, written(folder)) == (0, "", names.split())


def test_videos_that_share_a_stem_share_no_file(caption):
    film("v/A.mov", 5)
    assert caption("v/a.mp4 --sidecar").status == caption("v/A.mov --sidecar").status == 0
    assert written("v") == ["A.mov.srt", "a.mp4.srt"]
    assert Path("v/A.mov.srt").read_text() == "1\n00:00:00,000 --> 00:00:04,000\n5\n\n"


def test_a_suffix_that_promises_no_format_gets_text(caption):
    for flags in "--output=o.log", "--output=o.edl --format=text":
        assert caption(f"v/a.mp4 {flags}").status == 0
    assert Path("o.log").read_text() == Path("o.edl").read_text() == "1\n"


def with_subtitles(path):
    with av.open("v/a.mp4") as source, av.open("in.srt") as text, av.open(path, "w") as output:
        streams = [output.add_stream_from_template(own.streams[0]) for own in (source, text)]
        for own, stream in zip((source, text), streams, strict=True):
            for packet in filter(lambda packet: packet.size, own.demux()):
                packet.stream = stream
                output.mux(packet)


@pytest.mark.slow
@pytest.mark.parametrize(
    "subtitles", ["clip.en.srt", "Clip - Greek.ass", "clip.vtt", "Subs/2_English.srt"]
)
def test_a_sidecar_is_kept_apart_from_subtitle_files(caption, subtitles):
    assert caption("v/one/clip.MP4 --sidecar").status == 0
    Path("v/one", subtitles).parent.mkdir(exist_ok=True)
    Path("v/one", subtitles).write_text("mine")
    result = caption("v --recursive --sidecar")
    assert result.status == 0 and "v/one/captions/clip.srt: kept apart" in result.err
    assert Path("v/one/captions/clip.srt").read_text().endswith("\n2\n\n")
    assert not Path("v/one/clip.srt").exists() and Path("v/a.srt").exists()


def test_the_sidecars_of_videos_with_like_names_stay_beside_them(caption):
    for name in "a 2.mp4", "a_1.mp4", "a_10.mp4":
        film(f"v/{name}", 5)
    for _ in range(2):
        assert caption("v --recursive --sidecar").status == 0
    assert written("v")[:4] == ["a 2.srt", "a.srt", "a_1.srt", "a_10.srt"]
    assert not Path("v/captions").exists()


def test_no_sidecar_hides_the_subtitles_inside_a_video(caption):
    Path("in.srt").write_text("1\n00:00:00,000 --> 00:00:01,000\nHello\n\n")
    with_subtitles("v/film.mkv")
    for name in "film 2.mp4", "filmed.mp4":
        film(f"v/{name}", 5)
    for flags in "--sidecar", "--output-dir=v":
        assert caption(f"v --recursive {flags}").status == 0
        assert [name for name in written("v") if "film" in name] == [
            "captions/film 2.srt",
            "captions/film.srt",
            "filmed.srt",
        ]
    assert "of its own" in caption("v/film.mkv --output=v/film.vtt").err
    for flags in "--output-dir=o", "--sidecar --format=json", "--output=v/about.srt":
        assert "warning" not in caption(f"v/film.mkv {flags}").err
    assert "warning" not in caption("v/a.mp4 --sidecar --format=vtt").err


@pytest.mark.parametrize(("other", "sidecar"), [("a.mov", "a.mov.srt"), ("a.en.mkv", "a.en.srt")])
def test_a_sidecar_that_another_video_would_load_is_warned_of(caption, other, sidecar):
    film(f"v/{other}", 5)
    assert f"v/{sidecar}: players may load it for a.mp4" in caption(f"v/{other} --sidecar").err


def test_code_or_music_of_the_same_name_is_no_rival_for_a_sidecar(caption):
    Path("v/a.ts").write_text("export {};")
    assert "warning" not in caption("v/a.mp4 --sidecar").err and written("v") == ["a.srt"]


def test_nothing_is_written_into_a_servers_own_folders(caption):
    film("v/@eaDir/a.mp4/SYNOPHOTO_FILM_M.mp4", 4)
    film("v/#recycle/b.mp4", 5)
    assert caption("v/#recycle v/@eaDir v/a.mp4 --recursive --sidecar").status == 0
    caption("v/#recycle/b.mp4 --sidecar").refused("#recycle", "--output-dir")
    assert written("v") == ["a.srt"] and caption("v/#recycle --recursive").out.endswith("\t5\n")


def test_a_rerun_removes_the_drafts_that_a_killed_run_left(caption):
    caption("v --recursive --sidecar")
    for name in "v/.partial-0123456789ab.srt", "v/one/.partial-ba9876543210.srt", "v/.partial-mine":
        Path(name).write_text("1")
    caption("v --recursive --sidecar")
    assert list(Path("v").rglob(".partial-*")) == [Path("v/.partial-mine")]


def test_a_users_subtitles_are_kept(caption, engine):
    Path("v/a.srt").write_text("mine")
    result = caption("v --recursive --sidecar")
    assert (result.status, engine.captioned) == (1, 2) and "v/a.srt: exists" in result.err
    Path("v/one/clip.srt").write_text("corrected")
    assert caption("v --recursive --sidecar --timeline").status == 1
    assert Path("v/a.srt").read_text() + Path("v/one/clip.srt").read_text() == "minecorrected"
    assert caption("v --recursive --sidecar --overwrite").status == 0
    assert Path("v/a.srt").read_text().endswith("\n1\n\n")


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--output=v/folder.jpg", "--overwrite"),
        ("--output=v/a.mp4 --overwrite", "one of the videos"),
        ("--output=v", "folder"),
        ("--output-dir=v/a.mp4/o", "is a file"),
        ("--output=o.srt", "--sidecar"),
        ("--output=o.csv --sidecar", "not allowed"),
        ("--output=cat.edl", "cutline describe"),
        ("--output=cat.XLSX", "writes no .xlsx"),
        ("--plot=o.png", "one video"),
        ("--longest-part=0.1", "least"),
    ],
)
def test_results_with_nowhere_to_go_are_refused_first(caption, engine, flags, words):
    caption(f"v --recursive {flags}").refused(words)
    assert not engine.captioned and os.listdir() == ["v"]


def test_a_run_in_which_all_fails_keeps_the_earlier_output(caption):
    caption("v/a.mp4 --output=o.txt")
    caption("mistyped.mp4 --output=o.txt").refused("no such file")
    assert Path("o.txt").read_text() == "1\n"


def test_an_unsure_caption_is_flagged(caption):
    film("v/dark.mp4", 0)
    result = caption("v/dark.mp4")
    assert (result.status, result.out) == (0, "0\n")
    assert result.err == "warning: v/dark.mp4: unsure of this caption (confidence 0.10)\n"
    assert "unsure of 1 of 1 scenes" in caption("v/dark.mp4 --timeline").err
    result = caption("v/dark.mp4 --timeline --format=json")
    entry = json.loads(result.out)
    assert (entry["confidence"], entry["segments"][0]["confidence"], result.err) == (0.1, 0.1, "")
    assert caption("v/a.mp4").err == ""


def test_flags_made_for_the_first_release_still_run(caption, engine, capsys):
    old = {"videos": ["v/a.mp4"], "format": "text", "timeline": False, "n_best": None, "plot": None}
    assert caption_all(engine, argparse.Namespace(**old)) == 0 and capsys.readouterr().out == "1\n"
