"""Edit lists are read back by others' readers, and clips by a plain decoder."""

import csv
import io
from fractions import Fraction
from urllib.parse import unquote
from xml.etree import ElementTree

import av
import numpy as np
import opentimelineio as otio
import pycmx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.errors import CutlineError, VideoError
from tests.filming import RED, number_of, tone, write_video, write_with_sound
from tracks.formats.clips import write_clip, write_clips
from tracks.formats.edit_lists import EDIT_LISTS, edit_list
from tracks.formats.footage import Clip, Timebase, parse_timecode

NTSC, FILM = Fraction(30000, 1001), Fraction(24000, 1001)
TEXT = '=a "dog" <b>&\n002  AX V C'
# A file's name, rate and first timecode; and the timecodes of its frames 10 and 30.
SOURCES = [
    ("pal.mov", 25, "10:00:00:00", "10:00:00:10", "10:00:01:05"),
    ("drop.mov", NTSC, "00:00:59;15", "00:00:59;25", "00:01:00;17"),
    ("tenth.mp4", NTSC, "01:09:59;15", "01:09:59;25", "01:10:00;15"),
    ("nondrop.mkv", NTSC, "00:00:59:15", "00:00:59:25", "00:01:00:15"),
    ("fast.mov", 2 * NTSC, "00:00:59;40", "00:00:59;50", "00:01:00;14"),
    ("café #1 & co.mov", FILM, "01:00:00:00", "01:00:00:10", "01:00:01:06"),
    ("none.ts", 50, None, "00:00:00:10", "00:00:00:30"),
]


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    """Frames 10 to 30 of each source, in times that are rounded up as a scene's are."""
    folder, found = tmp_path_factory.mktemp("sources"), {}
    for name, rate, start, *_ in SOURCES:
        tags = {"timecode": start} if start else {}
        path = write_video(
            folder / name, 36, rate=rate, prepare=lambda s, tags=tags: s.metadata.update(tags)
        )
        times = (np.ceil(float(frame * 1000 / Fraction(rate))) / 1000 for frame in (10, 30))
        found[name] = Clip(path, *map(float, times), TEXT)
    return found


def read_otio(text, adapter, **options):
    return otio.adapters.read_from_string(text, adapter, **options)


def seconds(text):
    return Fraction(text.removesuffix("s"))


def numbers(path):
    with av.open(str(path)) as container:
        return [number_of(frame.to_ndarray(format="rgb24")) for frame in container.decode(video=0)]


@given(
    st.sampled_from([FILM, 24, 25, NTSC, 50, 2 * NTSC]), st.booleans(), st.integers(0, 2_000_000)
)
def test_timecode_agrees_with_opentime(rate, drops, frame):
    timebase = Timebase(Fraction(rate), drops and rate % NTSC == 0)
    for near in frame, frame // 17982 * 17982 + 1799, frame // 17982 * 17982 + 1800:
        time = otio.opentime.RationalTime(near, float(rate))
        assert timebase.timecode(near) == time.to_timecode(float(rate), timebase.is_drop_frame)
        assert parse_timecode(timebase.timecode(near), timebase.rate) == (timebase, near)


@pytest.mark.parametrize(("name", "rate", "start", "first", "end"), SOURCES)
def test_every_list_has_the_sources_own_timecodes(clips, name, rate, start, first, end):
    texts = {form: edit_list([clips[name]] * 2, form, title=TEXT) for form in EDIT_LISTS}
    drops, frame = ";" in first, otio.opentime.from_timecode(first, float(rate)).value

    row, _ = csv.DictReader(io.StringIO(texts["csv"]))
    assert (row["source_in"], row["source_out"], row["text"]) == (first, end, f"'{TEXT}")
    assert float(row["rate"]) == pytest.approx(rate, abs=1e-3)

    one, two = (event.edits[0] for event in pycmx.parse_cmx3600(io.StringIO(texts["edl"])).events)
    assert (one.source_in, one.source_out, one.clip_name) == (first, end, name)
    assert one.record_in == f"01:00:00{first[8]}00" and two.record_in == one.record_out
    assert ("FCM: DROP FRAME" in texts["edl"]) == drops

    listed = read_otio(texts["edl"], "cmx_3600", rate=float(rate))
    for timeline in listed, read_otio(texts["otio"], "otio_json"):
        spans = [clip.source_range for clip in timeline.find_clips()]
        assert [(span.start_time.value, span.duration.value) for span in spans] == [(frame, 20)] * 2
        assert spans[0].start_time.rate == float(rate)
    media = timeline.find_clips()[0].media_reference
    assert unquote(media.target_url) == f"file://{clips[name].video}"
    assert media.available_range.start_time.value == frame - 10
    assert media.available_range.duration.value == 36

    root = ElementTree.fromstring(texts["fcpxml"])
    (asset,), (one, two) = root.iter("asset"), root.iter("asset-clip")
    assert seconds(root.find("resources/format").get("frameDuration")) == 1 / Fraction(rate)
    assert [seconds(one.get(key)) * rate for key in ("start", "duration")] == [frame, 20]
    assert [seconds(asset.get(key)) * rate for key in ("start", "duration")] == [frame - 10, 36]
    assert seconds(two.get("offset")) == seconds(one.get("offset")) + seconds(one.get("duration"))
    assert one.get("tcFormat") == ("DF" if drops else "NDF")
    assert one.findtext("note") == TEXT.replace("\n", " ")


def test_opentimelineio_reads_the_fcpxml(clips):
    """Its adapter truncates 29.97 to 29, so it can judge whole rates only."""
    (timeline,) = read_otio(edit_list([clips["pal.mov"]], "fcpxml", title="Dogs"), "fcpx_xml")
    (clip,) = timeline.find_clips()
    assert timeline.name == "Dogs" and clip.media_reference.target_url.endswith("/pal.mov")
    assert clip.source_range.start_time.to_timecode() == "10:00:00:10"
    assert clip.duration().value == 20


def test_sources_of_several_rates(clips, caplog):
    mixed = [clips["pal.mov"], clips["drop.mov"]]
    text = edit_list(mixed, "edl")
    edits = [event.edits[0] for event in pycmx.parse_cmx3600(io.StringIO(text)).events]
    assert [edit.source_in for edit in edits] == ["10:00:00:10", "00:00:59;25"]
    assert edits[0].record_out == "01:00:00;23" and "one frame rate" in caplog.text
    assert len(read_otio(text, "cmx_3600", rate=float(NTSC)).find_clips()) == 2
    timeline = read_otio(edit_list(mixed, "otio"), "otio_json")
    assert [clip.duration().rate for clip in timeline.find_clips()] == [25, float(NTSC)]
    for clip in ElementTree.fromstring(edit_list(mixed, "fcpxml")).iter("asset-clip"):
        assert all(
            (seconds(clip.get(key)) * NTSC).denominator == 1 for key in ("offset", "duration")
        )


@pytest.mark.parametrize(("name", "rate", "first"), [(s[0], s[1], s[3]) for s in SOURCES])
def test_a_clip_holds_exactly_its_frames(clips, tmp_path, name, rate, first):
    write_clip(clips[name], tmp_path / "out.mp4")
    assert numbers(tmp_path / "out.mp4") == list(range(10, 30))
    with av.open(str(tmp_path / "out.mp4")) as container:
        stream = container.streams.video[0]
        assert (stream.average_rate, stream.metadata["timecode"]) == (rate, first)
        corner = next(container.decode(stream)).to_ndarray(format="rgb24")[8, 8]
    np.testing.assert_allclose(corner, RED, atol=6)


def test_handles_stop_at_the_ends_of_the_source(clips, tmp_path):
    write_clip(clips["pal.mov"], tmp_path / "out.mp4", handles=0.32)
    assert numbers(tmp_path / "out.mp4") == list(range(2, 36))
    assert "10:00:00:00 10:00:01:11 " in edit_list([clips["pal.mov"]], "edl", handles=9)


def test_a_clips_sound_is_in_step_and_as_long_as_its_pictures(tmp_path):
    path = write_with_sound(tmp_path / "a.mkv", [[(2, [tone(0.5)])]], codec="pcm_s16le")
    write_clip(Clip(path, 1.5, 3), tmp_path / "out.mp4")
    assert numbers(tmp_path / "out.mp4") == list(range(12, 24))
    with av.open(str(tmp_path / "out.mp4")) as container:
        stream = container.streams.audio[0]
        samples = np.concatenate([frame.to_ndarray()[0] for frame in container.decode(stream)])
        assert stream.duration * stream.time_base == 1.5
    loud = np.flatnonzero(abs(samples) > 0.1) / 48_000
    assert loud[[0, -1]] == pytest.approx([0.5, 1], abs=0.003)
    assert " B " in edit_list([Clip(path, 1, 2)], "edl")
    assert len(read_otio(edit_list([Clip(path, 1, 2)], "otio"), "otio_json").audio_tracks()) == 1


def test_a_varying_rate_and_an_odd_size(tmp_path):
    times = [0, 0.1, 0.2, 0.5, 0.6, 1.0, 1.1]
    path = write_video(tmp_path / "a.mp4", times=times, rate=10, size=(95, 63), pix_fmt="yuv444p")
    write_clip(Clip(path, 0.1, 0.8), tmp_path / "out.mp4")
    assert numbers(tmp_path / "out.mp4") == [1, 2, 2, 2, 3, 4, 4]


def test_one_failure_stops_no_other_clip_and_costs_no_file(clips, tmp_path):
    good, gone = clips["pal.mov"], Clip(tmp_path / "gone.mp4", 0, 1, extra={"score": 0.5})
    mine = tmp_path / "001_pal_00-00-00.400.mp4"
    mine.write_text("mine")
    outcomes = list(write_clips([good, gone, Clip(good.video, 7, 8), good], tmp_path))
    for outcome, words in zip(outcomes, ("exists", "no such file", "no picture"), strict=False):
        assert words in str(outcome)
    assert outcomes[3].name == "004_pal_00-00-00.400.mp4" and mine.read_text() == "mine"
    with pytest.raises(CutlineError, match="own source"):
        write_clip(good, good.video, overwrite=True)
    with pytest.raises(VideoError, match=r"gone\.mp4"):
        edit_list([gone], "edl")
    assert edit_list([gone], "csv").endswith("gone.mp4,0,1,,,,,0.5\n")


def test_a_cancelled_clip_leaves_nothing(clips, tmp_path):
    def cancel(done, total):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_clip(clips["pal.mov"], tmp_path / "out.mp4", on_progress=cancel)
    assert not list(tmp_path.iterdir())


def test_no_clips_make_an_empty_list():
    assert not read_otio(edit_list([], "otio"), "otio_json").find_clips()
    assert not list(ElementTree.fromstring(edit_list([], "fcpxml")).iter("asset-clip"))
    assert edit_list([], "edl") == "TITLE: Cutline\nFCM: NON-DROP FRAME\n"


@pytest.mark.parametrize(
    ("rate", "listed"), [(120, 60), (4 * NTSC, 2 * NTSC), (100, 50), (144, 60)]
)
def test_an_edl_of_slow_motion_can_be_read(tmp_path, rate, listed):
    path = write_video(tmp_path / "a.mov", 150, rate=rate, size=(32, 32))
    text = edit_list([Clip(path, 0.5, 0.95)], "edl")
    (event,) = pycmx.parse_cmx3600(io.StringIO(text)).events
    assert event.edits[0].source_in == f"00:00:00:{round(listed / 2)}"
    (clip,) = read_otio(text, "cmx_3600", rate=float(listed)).find_clips()
    assert clip.duration().to_seconds() == pytest.approx(0.45, abs=0.021)


@pytest.mark.parametrize(("rate", "start"), [(25, "23:59:59:10"), (NTSC, "23:59:59;15")])
def test_an_edl_across_midnight_can_be_read(tmp_path, rate, start):
    path = write_video(
        tmp_path / "a.mov", 36, rate=rate, prepare=lambda s: s.metadata.update(timecode=start)
    )
    spans = [(5, 30), (5, 15), (20, 30)]
    text = edit_list([Clip(path, a / rate, b / rate) for a, b in spans], "edl")
    clips = read_otio(text, "cmx_3600", rate=float(rate)).find_clips()
    assert [clip.duration().value for clip in clips] == [25, 10, 10]
    assert clips[2].source_range.start_time.value == 5


def test_a_subtitle_past_the_end_stops_no_list(clips, caplog):
    good = clips["pal.mov"]
    assert edit_list([good, Clip(good.video, 30, 32)], "edl") == edit_list([good], "edl")
    assert "no picture lies from 30 to 32 s" in caplog.text


def test_a_loop_of_links_is_no_place_to_write(clips, tmp_path):
    (tmp_path / "loop").symlink_to("loop")
    for target in tmp_path / "loop", tmp_path / "loop" / "a.mp4":
        with pytest.raises(CutlineError, match="lead round in a loop"):
            write_clip(clips["pal.mov"], target)
