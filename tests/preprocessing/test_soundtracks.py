"""Sound is read as a player plays it: the right track, at the right time, and audibly."""

from pathlib import Path

import av
import numpy as np
import pytest

from pipeline.errors import VideoError
from preprocessing.video import open_video
from preprocessing.video.sampling import Sound
from preprocessing.video.soundtrack import player_zero, sound_blocks, soundtracks
from tests.filming import picture, tone, write_sound, write_video, write_with_sound
from tests.serving.talking import srt, write

SAMPLES = Path(__file__).parent / "samples"
HUSH = tone(1, 0)


def heard(path, **options):
    """A mark for each half second: # for the tone, and . for silence."""
    blocks = sound_blocks(path, block=8000, **options)
    return "".join(".#"[int(np.median(abs(b)) > 0.02)] for b in blocks if b.shape[-1] > 4000)


@pytest.mark.parametrize(
    ("name", "right"),
    [
        ("sound_late.mkv", "......######"),
        ("sound_phase.mkv", "############"),
        ("sound_tracks.mp4", "############"),
    ],
)
def test_the_tone_is_where_a_player_has_it(name, right):
    assert heard(SAMPLES / name) == right
    steps = Sound().sample(SAMPLES / name)
    assert (steps[:40_000].std() > 0.02) == (right[0] == "#") and steps[56_000:].std() > 0.02


@pytest.mark.parametrize(("name", "clock"), [("a.mkv", 0), ("a.mp4", 0), ("a.ts", 600)])
def test_late_sound_and_gaps_are_silence(tmp_path, name, clock):
    runs = [(1, [tone(1.024)]), (14, [tone(1.024)])]
    path = write_with_sound(tmp_path / name, [runs], 15, clock=clock)
    assert heard(path) == "..##" + "." * 24 + "##"
    assert heard(path, start=13.5) == ".##" and heard(Path(f"{path}#t=0.5,3")) == ".##.."
    assert player_zero(path) == pytest.approx(clock, abs=0.2)


@pytest.mark.parametrize("clocks", [(10, 10, 10), (10, 700, 5)])
def test_sound_follows_the_pictures_over_leaps_of_the_clock(tmp_path, clocks):
    """Each part's sound is shorter than its pictures, so playing on would run ahead."""
    parts = [
        write_with_sound(tmp_path / f"{n}.ts", [[(1, [tone(0.5)])]], 2, clock=clock).read_bytes()
        for n, clock in enumerate(clocks)
    ]
    (tmp_path / "joined.ts").write_bytes(b"".join(parts))
    assert heard(tmp_path / "joined.ts") == "..#...#...#"


def test_a_change_of_channels_midway(tmp_path):
    parts = [
        write_with_sound(tmp_path / f"{n}.ts", [[(0, [tone(1)] * n)]], 1, clock=n + 4).read_bytes()
        for n in (1, 2)
    ]
    (tmp_path / "joined.ts").write_bytes(b"".join(parts))
    assert heard(tmp_path / "joined.ts") == "####"


@pytest.mark.parametrize(
    "channels",
    [
        [tone(1), -0.9 * tone(1)],
        [np.append(tone(0.5), tone(0.5)), np.append(tone(0.5), -tone(0.5))],
        [HUSH, tone(1)],
        [HUSH, HUSH, tone(1), HUSH, HUSH, HUSH],
    ],
)
def test_no_channel_is_lost_in_mono(tmp_path, channels):
    path = write_with_sound(tmp_path / "a.mkv", [[(0, channels)]], 1, "pcm_s16le")
    assert [block.std() > 0.2 for block in sound_blocks(path, block=8000)] == [True, True]


def test_mono_comes_out_as_it_went_in(tmp_path):
    path = write_with_sound(tmp_path / "a.mov", [[(0, [tone(2)])]], 2, "pcm_s16le")
    samples = np.concatenate([*sound_blocks(path, block=777, start=1.25)])
    np.testing.assert_allclose(samples, tone(2)[20_000:], atol=1e-4)
    assert next(sound_blocks(path, rate=48_000, block=5, layout="stereo")).shape == (2, 5)


def test_the_choice_of_track(tmp_path):
    def flag(video, sounds):
        sounds[0].disposition = av.stream.Disposition.comment
        sounds[1].metadata["language"] = "fra"

    tracks = [[(0, [HUSH])], [(0, [tone(1)])]]
    path = write_with_sound(tmp_path / "a.mkv", tracks, 1, prepare=flag)
    assert [(t.number, t.language) for t in soundtracks(path)] == [(1, "fra"), (0, None)]
    assert heard(path) == "##" and heard(path, track=0) == ".."
    with pytest.raises(VideoError, match=r"a\.mkv: has no soundtrack 2"):
        heard(path, track=2)
    assert heard(write_video(tmp_path / "mute.mp4")) == heard(SAMPLES / "transparent.png") == ""


def test_a_file_of_sound_alone(tmp_path):
    for path in write_sound(tmp_path / "a.m4a"), write_sound(tmp_path / "a.mp4", cover=True):
        assert heard(path) == ".." and heard(Path(f"{path}#t=0.5,9")) == "."
        assert player_zero(path) == 0 and len(soundtracks(path)) == 1
    with pytest.raises(VideoError, match="no such file"):
        soundtracks(tmp_path / "absent.mp3")


@pytest.mark.parametrize("name", ["a.mxf", "a.mov"])
def test_a_stream_for_each_channel_is_one_soundtrack(tmp_path, name):
    with av.open(str(tmp_path / name), "w") as output:
        video = output.add_stream("mpeg2video", 25, width=96, height=64)
        sounds = [output.add_stream("pcm_s16le", 48_000, layout="mono") for _ in range(4)]
        for _ in range(25):
            output.mux(video.encode(av.VideoFrame.from_ndarray(picture(0), "rgb24")))
        for sound, level in zip(sounds, (0, 0.5, 0, 0), strict=True):
            frame = av.AudioFrame.from_ndarray(tone(1, level, 48_000)[None], "fltp", "mono")
            frame.sample_rate, frame.pts = 48_000, 0
            output.mux([*sound.encode(frame), *sound.encode()])
        output.mux(video.encode())
    path = tmp_path / name
    assert heard(path) == heard(path, track=1) == "##" and heard(path, track=0) == ".."
    assert soundtracks(path)[0].channels == 4
    assert next(sound_blocks(path, layout="stereo")).max(1) == pytest.approx([0, 0.5], abs=0.02)


@pytest.mark.parametrize("layout", ["mono", "stereo"])
def test_loud_surround_is_turned_down_and_not_clipped(tmp_path, layout):
    channel = np.concatenate([tone(1, 0.1), tone(1, 0.9), tone(1, 0.1)])
    path = write_with_sound(tmp_path / "a.mkv", [[(0, [channel] * 6)]], 3, "pcm_s16le")
    quiet, loud, _ = (np.atleast_2d(block)[0] for block in sound_blocks(path, layout=layout))
    power = np.abs(np.fft.rfft(loud)) ** 2
    assert 0.8 < loud.max() <= 1 and power[440] > 0.999 * power.sum()
    assert quiet[:8000].max() > 0.23


@pytest.mark.parametrize("codec", ["aac", "flac", "pcm_s16le"])
@pytest.mark.parametrize("seconds", [0.125, 2])
def test_matroska_holds_its_last_picture_while_the_sound_goes_on(tmp_path, codec, seconds):
    video = open_video(write_with_sound(tmp_path / "a.mkv", [[(0, [tone(12)])]], seconds, codec))
    assert video.start + video.duration == pytest.approx(12, abs=0.2) and not video.damage


def test_a_late_subtitle_is_no_damage_but_a_lost_end_is(tmp_path):
    late = [(srt((1, 2, "Hello."), (30, 32, "Too late.")), "eng", 0)]
    video = open_video(path := write(tmp_path / "a.mkv", 12, subtitles=late))
    assert video.duration == pytest.approx(12) and not video.damage
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    assert open_video(path).damage
