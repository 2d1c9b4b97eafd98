"""The video with its descriptions spoken."""

import json
import sys

import av
import numpy as np
import pytest

from pipeline.errors import CutlineError
from preprocessing.video.soundtrack import sound_blocks
from tests.serving.talking import soundtrack, srt, voice, write
from tracks.cues import Cue
from tracks.narration.narrate import check_narration, narrate, read_descriptions
from tracks.narration.voice import DEFAULT_VOICE, Voice, _voice_files
from tracks.speech.subtitles import subtitles_of

pytestmark = pytest.mark.slow  # They need the voice and the voice detector.
SPEECH = [Cue(0, 2, "First."), Cue(2, 4, "Second.")]
CUES = [Cue(1.9, 3, "A door opens wide."), Cue(5, 7, "A dog runs.")]


@pytest.fixture(autouse=True)
def loaded_once(monkeypatch):
    monkeypatch.setattr("tracks.narration.narrate.load_voice", lambda name: voice())


@pytest.fixture
def video(tmp_path):
    return write(tmp_path / "in.mp4", 8, [soundtrack(8, hum=0.3)])


def packets(path, **stream):
    with av.open(str(path)) as container:
        return [bytes(packet) for packet in container.demux(**stream) if packet.size]


def frame_times(path):
    with av.open(str(path)) as container:
        return np.array([frame.time for frame in container.decode(video=0)])


def levels(path, track, start, end):
    """The amplitude of the tone, and the root mean square of all else."""
    samples = np.concatenate(list(sound_blocks(path, track=track, start=start)))
    spectrum = np.abs(np.fft.rfft(samples[: round((end - start) * 16_000)], norm="forward"))
    tone = round(100 * (end - start))
    return 2 * spectrum[tone], np.sqrt(2 * np.square(np.delete(spectrum, tone)).sum())


def test_narration_is_a_further_track_over_the_lowered_sound(video, caplog):
    out = video.with_name("out.mp4")
    plan = narrate(video, CUES, out, speech=[*SPEECH, Cue(4, 4.5, "Third.")])
    assert [line.text for line in plan.lines] == ["A dog runs."] and plan.left_out == CUES[:1]
    assert "1 description fits no pause" in caplog.text
    assert packets(out, video=0) == packets(video, video=0)
    assert packets(out, audio=0) == packets(video, audio=0)
    assert frame_times(out) == pytest.approx(frame_times(video))
    with av.open(str(out)) as container:
        original, described = container.streams.audio
        assert original.disposition == av.stream.Disposition.default
        assert described.disposition & av.stream.Disposition.visual_impaired
    for span in ((1, 4), (6.5, 7.5)):
        assert levels(out, 1, *span) == pytest.approx((0.3, 0), abs=0.02)
    tone, narrator = levels(out, 1, 5.1, 5.6)
    assert tone < 0.04 and narrator > 0.06


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_extended_holds_the_picture_and_keeps_all_in_step(video, suffix):
    if suffix == ".mkv":
        said = srt(*((cue.start + 0.1, cue.end, cue.text) for cue in SPEECH))
        video = write(video.with_name("in.mkv"), 8, [soundtrack(8, hum=0.3)], [(said, "eng", 0)])
    out = video.with_name(f"out{suffix}")
    plan = narrate(video, CUES, out, speech=[*SPEECH, Cue(4, 4.5, "Third.")], extended=True)
    ((at, held),) = plan.holds
    assert at == 2 and held > 1 and not plan.left_out
    assert packets(out, video=0) == packets(video, video=0)
    before = frame_times(video)
    assert frame_times(out) == pytest.approx(before + held * (before > 2.01), abs=0.06)
    assert levels(out, 0, 2.3, 3)[0] < 0.02 < levels(out, 0, 2.3, 3)[1]
    assert levels(out, 0, 2.1 + held, 4.1 + held) == pytest.approx((0.3, 0), abs=0.03)
    assert plan.heard_at() == pytest.approx([2.25, 5 + held], abs=0.01)
    if suffix == ".mkv":
        starts = [cue.start for cue in next(subtitles_of(out, None, None)).cues]
        assert starts == pytest.approx([0.1, 2.1 + held], abs=0.06)


def test_an_edited_file_is_narrated_in_a_video_without_sound(tmp_path, caplog):
    video, edited = write(tmp_path / "mute.mp4", 4), tmp_path / "mute.vtt"
    edited.write_text("WEBVTT\n\n0:01.0 --> 0:02.0\nA dog runs.\n\n0:09.0 --> 0:10.0\nToo late.\n")
    cues = read_descriptions(edited)
    narrate(video, cues, tmp_path / "out.mkv", speech=next(subtitles_of(video, None, None)).cues)
    assert (
        levels(tmp_path / "out.mkv", 0, 0, 0.9)[1] < 0.01 < levels(tmp_path / "out.mkv", 0, 1, 2)[1]
    )
    assert "after the video's end, so not spoken: Too late." in caplog.text


def test_a_wrong_call_is_refused_before_any_work(video):
    (theirs := video.with_name("theirs.mp4")).write_text("mine")
    refusals = [
        ((video, None, True), "is the video itself"),
        ((theirs,), "--overwrite"),
        ((video.with_suffix(".txt"),), "end the narrated video's name"),
        ((video.with_suffix(".webm"),), "cannot hold the picture's codec, h264"),
    ]
    for arguments, words in refusals:
        with pytest.raises(CutlineError, match=words):
            check_narration(video, *arguments)
    with pytest.raises(CutlineError, match="in which order its frames are shown"):
        check_narration(write(video.with_name("old.avi"), 2), video.with_name("out.mkv"))
    with pytest.raises(CutlineError, match="there is no voice 'Bob'"):
        Voice("Bob")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"espeak": {"voice": "no-such-language"}}, "cannot say"),
        ({"phoneme_type": "japanese"}, "needs the package"),
        ({"phoneme_type": "pinyin"}, "would fetch a further model"),
    ],
)
def test_a_voice_that_cannot_speak_is_refused_at_once(tmp_path, monkeypatch, change, words):
    voice()
    network, settings = _voice_files(DEFAULT_VOICE)
    (tmp_path / "v.onnx").symlink_to(network)
    (tmp_path / "v.onnx.json").write_text(json.dumps(json.loads(settings.read_bytes()) | change))
    monkeypatch.setitem(sys.modules, "piper.phonemize_japanese", None)
    with pytest.raises(CutlineError, match=words):
        Voice(str(tmp_path / "v.onnx"))
