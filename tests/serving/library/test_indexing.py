"""An index follows its folders, gains tracks, and is the same however it was made."""

# ruff: noqa: F811
import csv
import json
import math
import shutil
import sys
import threading
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

import cutline as api
from benchmarks.workers import contents
from pipeline.errors import MissingError
from preprocessing.features.contract import DESCRIBER
from serving.library import indexing, watching
from serving.library.extraction import Extractor, Processes
from serving.library.indexing import Indexer
from serving.library.searching import Catalogue
from tests.serving.colours import Model, film
from tests.serving.indexes import files, index, model, videos  # noqa: F401
from tracks.cues import Caption
from tracks.speech.maker import SpeechMaker

SUBTITLES = "1\n00:00:05,000 --> 00:00:06,500\nMind the gap.\n"


def test_another_folder_s_run_leaves_an_absent_drive_alone(videos, index, tmp_path):
    before = files(index)
    videos.rename(tmp_path / "unmounted")
    other = film(tmp_path / "videos-2/white.mp4")
    assert not api.index(other.parent, index).removed and files(index) == {*before, other}


def test_a_linked_folder_that_is_offline_is_still_found(cutline, videos, index, tmp_path):
    (videos / "nas").symlink_to(film(tmp_path / "drive/white.mp4").parent)
    api.index(videos, index)
    (tmp_path / "drive").rename(tmp_path / "offline")
    assert "2 unchanged, 1 out of reach\n" in cutline("index", videos, "--index", index).out
    assert videos / "nas/white.mp4" in files(index)
    (tmp_path / "offline").rename(tmp_path / "drive")
    assert len(api.index(videos, index).unchanged) == 3


@pytest.mark.parametrize("step", [1, -1])
def test_a_move_between_folders_is_not_watched_again(videos, index, model, tmp_path, step):
    (other := tmp_path / "other").mkdir()
    moved = (videos / "red-green.mp4").rename(other / "a.mp4")
    shutil.rmtree(tmp_path / "cache")
    model.calls.clear()
    for folder in [videos, other][::step]:
        api.index(folder, index)
    assert files(index) == {moved, videos / "trip/blue.MKV"} and "segment" not in model.calls


def test_a_rename_is_counted_once(cutline, videos, index):
    (videos / "trip/blue.MKV").rename(videos / "sea.mkv")
    assert cutline("index", videos, "--index", index).out.endswith(
        ": 1 moved or copied, 1 unchanged\n"
    )


def test_a_file_server_s_own_folders_and_other_files_are_passed_over(cutline, tmp_path):
    for name in "red.mp4", "@eaDir/red.mp4/blue.mp4", "#recycle/green.mp4":
        film(tmp_path / "nas" / name, 1)
    film(tmp_path / "nas/white.MOD", 1, container="mpeg", codec="mpeg2video", rate=25)
    (tmp_path / "nas/app.ts").write_text("export const x = 1;\n")
    result = cutline("index", tmp_path / "nas")
    assert (result.status, result.err) == (0, "note: passed over 1 .ts\n")
    assert {path.name for path in files(None)} == {"red.mp4", "white.MOD"}


def test_a_large_file_that_is_no_video_is_not_hashed(videos, index, monkeypatch):
    with (videos / "huge.mp4").open("wb") as stream:
        stream.truncate(4 << 30)
    monkeypatch.setattr(indexing, "video_digest", None)
    assert ["huge.mp4" in str(error) for error in api.index(videos, index).failed] == [True]


def test_an_index_gains_tracks_without_watching_again(cutline, videos, index, model, tmp_path):
    (videos / "red-green.srt").write_text(SUBTITLES)
    shutil.rmtree(tmp_path / "cache")
    model.calls.clear()
    assert "1 with new tracks, 1 unchanged" in cutline("index", videos, "--index", index).out
    best = api.search("mind the gap", index)[0]
    assert (best.start, best.end, best.caption) == (5, 6.5, "a green wall")
    assert len(api.index(videos, index, tracks=["shots"]).updated) == 2
    assert len(api.index(videos, index).unchanged) == 2 and "segment" not in model.calls


@pytest.mark.parametrize("copy", ["videos/a.mp4", "videos/z.mp4", "backup/a.mp4", "zoo/a.mp4"])
def test_a_copy_without_subtitles_leaves_the_original_s(videos, index, tmp_path, copy):
    def is_found():
        for folder in videos, copy.parent:
            api.index(folder, index)
        return "speech" in api.search("mind the gap", index)[0].matched

    (copy := tmp_path / copy).parent.mkdir(exist_ok=True)
    shutil.copy(videos / "red-green.mp4", copy)
    (videos / "red-green.srt").write_text(SUBTITLES)
    assert is_found() and not api.index(copy.parent, index).updated
    (away := tmp_path / "away").mkdir()
    for name in "red-green.mp4", "red-green.srt":
        (videos / name).rename(away / name)
    assert is_found()
    away.rename(videos / "back")
    assert is_found()
    (videos / "back/red-green.srt").unlink()
    assert not is_found()


@pytest.mark.slow
def test_speech_flags_are_heeded_and_kept_for_later_runs(cutline, videos, index):
    def said(*flags):
        assert cutline("index", videos, "--index", index, *flags).status == 0
        with Catalogue(index) as catalogue:
            cues = catalogue.tracks(catalogue.video_at(videos / "red-green.mp4"))["speech"]
        return [cue.text for cue in cues]

    (videos / "red-green.en.srt").write_text(SUBTITLES)
    (videos / "red-green.de.srt").write_text(SUBTITLES.replace("Mind the gap", "Vorsicht"))
    assert said("--language=en") == said() == ["Mind the gap."]
    assert said("--language=de") == said() == ["Vorsicht."]
    assert said("--no-subtitles") == said() == []
    cutline("index", videos, "--language=klingonese").refused("not a language")


def test_speech_that_an_earlier_release_recognised_is_not_heard_again(videos, index):
    with Catalogue(index) as catalogue, catalogue._using(to_write=True) as database:
        older = "json_set(json_remove(provenance, '$.context', '$.can_listen'), '$.algorithm', 1)"
        database.run(f"UPDATE tracks SET provenance = {older} WHERE name = 'speech'")
    assert len(api.index(videos, index).unchanged) == 2
    assert len(api.index(videos, index, context="Zoë").updated) == 2


def test_videos_are_listed_by_folder_and_by_the_numbers_in_their_names(tmp_path):
    names = ["a.mp4", "s1.mp4", "S2.mp4", "s10.mp4", "z.mp4", "day 2/a.mp4", "day 10/a.mp4"]
    red = film(tmp_path / "red.mp4", 1).read_bytes()
    for path in (tmp_path / "all" / name for name in names):
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(red)
    with Catalogue(api.index(tmp_path / "all", tmp_path / "index").index) as catalogue:
        listed = [*catalogue.videos(limit=3), *catalogue.videos(3)]
    assert [video.path for video in listed] == [tmp_path / "all" / name for name in names]


def test_the_names_of_folders_are_searched_up_to_the_indexed_one(videos, index, tmp_path):
    def quotes(text):
        return {moment.quote for moment in api.search(text, index, only_fitting=True)}

    assert quotes("trips") == {"trip/blue.MKV"}
    film(tmp_path / "Anna/Lisbon2019/white.mp4")
    api.index(tmp_path / "Anna/Lisbon2019", index)
    assert quotes("lisbon") == {"Lisbon2019/white.mp4"} and not quotes("anna")
    api.index(tmp_path / "Anna", index)
    assert quotes("anna lisbon") == {"Anna/Lisbon2019/white.mp4"}


def test_what_is_in_the_track_store_is_not_made_again(videos, index, model, tmp_path):
    model.calls.clear()
    assert len(api.index(videos, tmp_path / "second").added) == 2 and not model.calls


def test_without_an_extra_or_a_download_it_says_what_it_left_out(cutline, videos, monkeypatch):
    def offline(*_):
        raise MissingError("cannot download Whisper")

    (videos / "red-green.srt").write_text(SUBTITLES)
    with monkeypatch.context() as patch:
        patch.setattr("serving.library.indexing.USUAL_TRACKS", ("speech", "text", "chapters"))
        patch.setitem(sys.modules, "rapidocr", None)
        patch.setattr(SpeechMaker, "make", offline)
        for counted in "2 added", "2 unchanged":
            result = cutline("index", videos)
            (note,) = (line for line in result.err.splitlines() if "left out" in line)
            assert result.status == 0 and result.out.endswith(f": {counted}\n")
            assert "speech (cannot download Whisper)" in note and "'.[text]'" in note
        cutline("index", videos, "--track=text").refused("--track text", "'.[text]'")
    assert "2 with new tracks" in cutline("index", videos).out
    assert api.search("gap")[0].matched == ("speech",)


def test_the_index_has_the_timeline_s_shots(model, tmp_path):
    shutil.copy(Path(__file__).parents[1] / "samples" / "quick_cuts.mp4", tmp_path)
    film(tmp_path / "red-green-blue-white.mp4", 2, rate=11)  # No cut is on a whole second.
    with Catalogue(api.index(tmp_path, tmp_path / "index", tracks=["shots"]).index) as catalogue:
        for video, count in zip(catalogue.videos(), [5, 4], strict=True):
            tracks = catalogue.tracks(video.id)
            spans = [(part.start, part.end) for part in model.timeline(video.path).segments]
            assert len(spans) == count
            for name in "scenes", "shots":
                assert [(cue.start, cue.end) for cue in tracks[name]] == spans


def test_the_describer_captions_an_index_anew_and_corrections_stay(
    cutline, videos, index, model, monkeypatch
):
    describer = Model()
    describer.described = replace(describer.described, model=DESCRIBER, timeline_rate=None)
    describer.from_frames = lambda videos: [Caption("paint dries", 0.0) for _ in videos]
    monkeypatch.setattr("serving.captioning.engine.packaged_model", lambda: model)
    monkeypatch.setattr(api, "load", lambda *_, **__: describer)
    with Catalogue(index) as catalogue:
        catalogue.correct(2, "the lawn")
    assert "2 with new tracks" in cutline("index", videos, "--describer", "--index", index).out
    assert [api.search(text, index)[0].caption for text in ("red", "green")] == [
        "paint dries",
        "the lawn",
    ]
    for flags in ["--describer"], []:
        assert "2 unchanged" in cutline("index", videos, "--index", index, *flags).out


def test_the_catalogue_lists_every_scene(cutline, videos, index):
    with Catalogue(index) as catalogue:
        catalogue.correct(2, "=1+1, said she")
    rows = [*csv.reader(cutline("catalogue", "--index", index).out.splitlines())]
    assert rows == [
        ["video", "start", "end", "caption", "corrected", "scene"],
        [f"{videos}/red-green.mp4", "0.0", "4.0", "a red wall", "false", "1"],
        [f"{videos}/red-green.mp4", "4.0", "8.0", "'=1+1, said she", "true", "2"],
        [f"{videos}/trip/blue.MKV", "0.0", "4.0", "a blue wall", "false", "3"],
    ]
    lines = cutline("catalogue", "--index", index, "--format=json").out.splitlines()
    second = [f"{videos}/red-green.mp4", 4, 8, "=1+1, said she", True, 2]
    assert len(lines) == 3 and json.loads(lines[1]) == dict(zip(rows[0], second, strict=True))
    cutline("catalogue", "--index", videos).refused("no index")


@pytest.mark.slow
def test_a_watched_folder_is_kept_up_with_and_a_copy_is_waited_for(videos, tmp_path, monkeypatch):
    monkeypatch.setattr(watching, "SETTLED_SECONDS", 0.5)
    content, done = film(tmp_path / "white.mp4").read_bytes(), threading.Event()

    def copy_slowly():
        with (videos / "white.mp4").open("wb", buffering=0) as stream:
            for n in range(len(content)):
                stream.write(content[n : n + 1])
                done.wait(0.02)

    def next_with(news):
        report = next(report for report in reports if getattr(report, news) or report.failed)
        assert not report.failed
        return getattr(report, news)

    with closing(Indexer(Extractor(Model), videos, videos / "index").watch()) as reports:
        assert len(next(reports).added) == 2
        threading.Thread(target=copy_slowly, daemon=True).start()
        (videos / "trip").rename(videos / "tour")
        assert next_with("recognised") == [videos / "tour/blue.MKV"]
        done.set()
        assert next_with("added") == [videos / "white.mp4"]
        (videos / "red-green.mp4").unlink()
        assert next_with("removed") == [videos / "red-green.mp4"]


@pytest.mark.slow
@pytest.mark.parametrize("is_gone_for_long", [False, True])
def test_a_watched_folder_that_is_made_again_is_still_heard(
    videos, tmp_path, monkeypatch, is_gone_for_long
):
    monkeypatch.setattr(watching, "SETTLED_SECONDS", 0.3)
    monkeypatch.setattr(watching, "_SECONDS_BETWEEN_WALKS", math.inf)
    with closing(Indexer(Extractor(Model), videos, tmp_path / "index").watch()) as reports:
        next(reports)
        shutil.rmtree(videos)
        making = threading.Timer(0.5 * is_gone_for_long, videos.mkdir)
        making.start()
        if not is_gone_for_long:
            making.join()
        next(report for report in reports if report.removed)
        new = film(tmp_path / "white.mp4").rename(videos / "white.mp4")
        assert next(report.added for report in reports if report.added) == [new]


@pytest.mark.slow
@pytest.mark.parametrize("by", ["processes", "beam"])
def test_two_workers_make_the_index_that_one_process_does(videos, tmp_path, monkeypatch, by):
    runner = Processes(2)
    if by == "beam":
        pytest.importorskip("apache_beam")
        from serving.library.beam import BeamRunner

        options = "--runner=FnApiRunner --direct_running_mode=multi_threading"
        runner = BeamRunner([*options.split(), "--direct_num_workers=2"], tmp_path / "many [2019]")
    (videos / "red-green.srt").write_text(SUBTITLES)
    shutil.copy(videos / "trip/blue.MKV", videos / "copy.mkv")
    (videos / "bad.mp4").write_text("words")
    one = api.index(videos, tmp_path / "one")
    monkeypatch.setenv("CUTLINE_CACHE", str(tmp_path / "another cache"))
    many = Indexer(Extractor(Model), videos, tmp_path / "many [2019]", runner=runner).once()
    assert contents(many.index) == contents(one.index) and len(contents(one.index)[0]) == 4
    assert (len(many.added), len(many.recognised), len(many.failed)) == (2, 1, 1)


def test_an_unknown_flag_is_refused(cutline, videos):
    cutline("index", videos, "--trak=speech").refused("unrecognized", "--trak")
