"""Kinds of file that ordinary users have, and that a plain use of a decoder misreads."""

import errno
import io
import os
import subprocess
import sys
from fractions import Fraction
from pathlib import Path
from unittest.mock import Mock

import av
import numpy as np
import pytest
from PIL import Image

from pipeline.errors import VideoError
from preprocessing.video import open_video
from preprocessing.video.display import Display
from preprocessing.video.filenames import videos_below
from preprocessing.video.identity import video_digest
from preprocessing.video.sampling import Sampling, Sound
from tests.filming import BLUE, RED, number_of, picture, write_video

SAMPLES = Path(__file__).parent / "samples"
X264 = {"x264-params": "keyint=20:scenecut=0:qp=5"}
NO_CUTS = {"sc_threshold": "1000000000"}
CODECS = {
    "h264": {"options": X264},
    "open-gop": {"options": {"x264-params": "keyint=20:scenecut=0:qp=5:open-gop=1:b-adapt=0"}},
    "hevc": {"codec": "libx265", "options": {"x265-params": "log-level=0:keyint=20:scenecut=0"}},
    "mpeg2": {"codec": "mpeg2video", "options": {"g": "20", "bf": "2", "qmax": "2", **NO_CUTS}},
    "mpeg4": {"codec": "mpeg4", "options": {"g": "20", "qmax": "2", **NO_CUTS}},
}


def every_number(video):
    return [number_of(image) for image in video.pictures(video.timestamps)]


def counting(first, end):
    return [n % 36 for n in range(first, end)]


def first_picture(path):
    return next(open_video(path).pictures([0]))


def assert_colours(image, tolerance=12):
    corners = [image.getpixel((x, 8)) for x in (8, image.width - 8)]
    np.testing.assert_allclose(corners, [RED, BLUE], atol=tolerance)


def bars(image):
    """The samples' frame number: ten bars across the middle, in binary."""
    levels = np.asarray(image.convert("L").resize((100, 100)))[50, 5::10]
    assert all(level < 40 or level > 215 for level in levels)
    return int("".join(str(int(level > 128)) for level in levels), 2)


@pytest.mark.parametrize(
    ("name", "seconds", "numbers"),
    [
        ("intra_refresh.mp4", 12, [37, 112, 187, 262]),
        ("tiled.heic", 0.04, [613]),
        ("jump_10min.ts", 16, [20, 60, 100, 140]),
        ("tags_matrix_ycgco.mp4", 4, [5, 15, 25, 35]),
        ("matrix_hflip.mp4", 4, [5, 15, 25, 35]),
        ("two_tracks.mp4", 3, [5, 16, 28, 39]),
        ("transparent.png", 0.04, [357]),
        ("animated.webp", 3, [3, 11, 18, 26]),
        ("hdr_pq.mp4", 4, [5, 15, 25, 35]),
        ("starts_mid_gop.ts", 10, [62, 87, 112, 137]),
        ("restart.ts", 12, [15, 45, 75, 105]),
    ],
)
def test_the_samples(name, seconds, numbers, caplog):
    video = open_video(SAMPLES / name)
    images = list(video.pictures(Sampling(0, 4).times(video)))
    assert video.duration == pytest.approx(seconds) and list(map(bars, images)) == numbers
    small = images[0].resize((100, 100))
    colours = [small.getpixel((5, 5)), small.getpixel((50, 95))]
    np.testing.assert_allclose(colours, [(220, 0, 0), (0, 180, 0)], atol=20)
    assert video.damage is None and not caplog.text


@pytest.mark.parametrize("name", ["a.mkv", "a.ts", "a.avi", "a.flv", "a.h264"])
@pytest.mark.parametrize("b_frames", [0, 2])
def test_intra_refresh_gives_the_frame_that_is_due(tmp_path, name, b_frames):
    x264 = f"intra-refresh=1:keyint=30:scenecut=0:qp=5:bframes={b_frames}"
    video = open_video(write_video(tmp_path / name, 150, options={"x264-params": x264}))
    wanted = [1, 60, 92, 149]
    found = [number_of(image) for image in video.pictures(video.timestamps[wanted])]
    assert found == [n % 36 for n in wanted] and video.damage is None


@pytest.mark.parametrize("leap", [20, 600, 3000])
@pytest.mark.parametrize(("name", "codec"), [("a.ts", "h264"), ("a.vob", "mpeg2")])
def test_a_leap_of_the_clock_is_closed(tmp_path, name, codec, leap):
    times = [n / 25 + leap * (n >= 27) + 15 * (n >= 40) for n in range(60)]
    video = open_video(write_video(tmp_path / name, times=times, rate=25, **CODECS[codec]))
    assert video.duration == pytest.approx(2.4, abs=0.1)
    assert every_number(video) == counting(0, 60) and video.damage is None


def test_a_pause_in_a_screen_recording_is_kept(tmp_path):
    assert open_video(write_video(tmp_path / "a.mkv", times=[0, 1, 2, 50, 51])).duration > 51


def without_first_packets(source, target, count):
    with av.open(source) as reading, av.open(target, "w") as writing:
        stream = writing.add_stream_from_template(reading.streams.video[0])
        for packet in [p for p in reading.demux() if p.size][count:]:
            packet.stream = stream
            writing.mux(packet)
    return target


@pytest.mark.parametrize(
    ("suffix", "codec"),
    [*((".ts", codec) for codec in CODECS), (".mkv", "h264"), (".mp4", "h264"), (".avi", "mpeg4")],
)
def test_a_capture_starts_at_its_first_whole_frame(tmp_path, suffix, codec):
    whole = write_video(tmp_path / f"whole{suffix}", 60, rate=25, **CODECS[codec])
    video = open_video(without_first_packets(whole, tmp_path / f"cut{suffix}", 7))
    first = 60 - len(video.timestamps)
    assert first in (20, 21) and every_number(video) == counting(first, 60)
    assert video.duration == pytest.approx((60 - first) / 25) and video.damage is None


@pytest.mark.parametrize(("name", "codec"), [("a.h264", "open-gop"), ("a.hevc", "hevc")])
def test_a_raw_stream_cut_at_any_byte(tmp_path, name, codec):
    how = {**CODECS[codec], "size": (160, 128), "draw": with_noise}
    data = write_video(tmp_path / name, 60, **how).read_bytes()
    (tmp_path / name).write_bytes(data[len(data) // 8 :])
    assert every_number(open_video(tmp_path / name)) == counting(20, 60)


def with_noise(number, width, height):
    image = picture(number, width, height)
    image[:16] = np.random.default_rng(number).integers(0, 255, (16, width, 3))
    return image


@pytest.mark.parametrize("second_start", [0, 1.2, 500])
@pytest.mark.parametrize(
    ("name", "codec"), [("a.ts", "h264"), ("a.m2ts", "hevc"), ("a.ts", "mpeg2")]
)
def test_joined_streams_are_not_damaged(tmp_path, name, codec, second_start):
    data = b""
    for start in 0, second_start:
        times = [1 + start + n / 25 for n in range(30)]
        data += write_video(tmp_path / name, times=times, rate=25, **CODECS[codec]).read_bytes()
    (tmp_path / name).write_bytes(data)
    video = open_video(tmp_path / name)
    assert every_number(video) == counting(0, 30) * 2 and video.damage is None
    assert video.duration == pytest.approx(2.4, abs=0.1)


def test_a_stream_with_a_hole_is_damaged(tmp_path, caplog):
    data = write_video(tmp_path / "a.ts", 200, options={"x264-params": "keyint=99"}).read_bytes()
    cut = len(data) // 188 // 4 * 188
    (tmp_path / "a.ts").write_bytes(data[:cut] + data[cut + 13 * 188 :])
    damage = open_video(tmp_path / "a.ts").damage
    assert "truncated or damaged" in damage and damage in caplog.text


@pytest.mark.parametrize("turns", range(4))
@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_a_mirror_is_obeyed_at_every_turn(tmp_path, name, turns):
    path = write_video(
        tmp_path / name,
        2,
        size=(64, 64),
        draw=lambda *frame: np.ascontiguousarray(np.rot90(picture(*frame)[:, ::-1], -turns)),
        prepare=lambda stream: stream.set_display_rotation(90 * turns, hflip=True),
    )
    assert_colours(first_picture(path))


@pytest.mark.parametrize("matrix", range(18))
def test_no_colour_matrix_is_refused(matrix):
    frame = av.VideoFrame.from_ndarray(picture(10), "rgb24").reformat(format="yuv420p")
    frame.colorspace = matrix
    assert number_of(Display(1).picture(frame)) == 10


@pytest.mark.parametrize(("transfer", "white", "grey"), [(16, 0.58, 0.38), (18, 0.75, 0.38)])
def test_hdr_white_and_mid_grey_land_where_ordinary_ones_do(transfer, white, grey):
    levels = np.repeat([0, grey, white, 1], 16 * 16 * 3).reshape(64, 16, 3)
    frame = av.VideoFrame.from_ndarray((255 * levels).round().astype(np.uint8), "rgb24")
    frame = frame.reformat(format="yuv420p10le")
    frame.color_trc, frame.color_primaries = transfer, 9
    np.testing.assert_allclose(
        np.asarray(Display(1).picture(frame))[8::16, 8, 1], [0, 100, 240, 255], atol=10
    )


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts"])
@pytest.mark.parametrize("stills_first", [False, True])
def test_a_track_of_stills_is_passed_over(tmp_path, name, stills_first):
    with av.open(tmp_path / name, "w") as output:
        tracks = [(16, (96, 64), 0), (2, (192, 128), 30)][:: -1 if stills_first else 1]
        streams = [output.add_stream("libx264", 8, width=w, height=h) for _, (w, h), _ in tracks]
        for stream, (count, size, first) in zip(streams, tracks, strict=True):
            for n in range(count):
                frame = av.VideoFrame.from_ndarray(picture(first + n, *size), "rgb24")
                output.mux(stream.encode(frame))
            output.mux(stream.encode())
    assert every_number(open_video(tmp_path / name)) == counting(0, 16)


def drawing(ink):
    image = Image.new("RGBA", (64, 64))
    image.paste((ink, ink, ink, 255), (0, 0, 32, 64))
    return image


def ink_and_ground(path):
    return np.asarray(first_picture(path))[32, [8, 56], 1]


@pytest.mark.parametrize(
    ("name", "mode"),
    [
        ("a.png", "P"),
        ("a.png", "LA"),
        *((f"a.{s}", "RGBA") for s in ("webp", "tif", "avif", "gif")),
    ],
)
@pytest.mark.parametrize(("ink", "ground"), [(0, 255), (255, 128)])
def test_a_drawing_on_transparency_stays_visible(tmp_path, name, mode, ink, ground):
    drawing(ink).convert(mode).save(tmp_path / name)
    np.testing.assert_allclose(ink_and_ground(tmp_path / name), [ink, ground], atol=4)


@pytest.mark.parametrize(
    ("name", "codec", "pix_fmt"),
    [("a.mov", "prores_ks", "yuva444p10le"), ("a.webm", "libvpx-vp9", "yuva420p")],
)
def test_a_video_with_transparency(tmp_path, name, codec, pix_fmt):
    with av.open(tmp_path / name, "w") as output:
        stream = output.add_stream(codec, 8, width=64, height=64, pix_fmt=pix_fmt)
        output.mux(stream.encode(av.VideoFrame.from_ndarray(np.asarray(drawing(0)), "rgba")))
        output.mux(stream.encode())
    np.testing.assert_allclose(ink_and_ground(tmp_path / name), [0, 255], atol=4)


@pytest.mark.parametrize("name", ["a.webp", "a.png", "a.avif"])
def test_an_animation_keeps_each_frames_time(tmp_path, name):
    first, *rest = (Image.fromarray(picture(n)) for n in range(4))
    first.save(tmp_path / name, save_all=True, append_images=rest, duration=[100, 500, 100, 300])
    video = open_video(tmp_path / name)
    assert video.timestamps == pytest.approx([0, 0.1, 0.6, 0.7]) and video.duration == 1
    assert [number_of(image) for image in video.pictures([0, 0.2, 0.5, 0.9])] == [0, 1, 1, 3]


def jpeg_of(number, *size):
    buffer = io.BytesIO()
    Image.fromarray(picture(number, *size)).save(buffer, "JPEG")
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("name", "before"),
    [
        ("a.mjpeg", b""),
        ("a.jpg", b""),
        ("a.mjpg", b"\r\n--frame\r\nContent-Type: image/jpeg\r\n\r\n"),
    ],
)
def test_motion_jpeg(tmp_path, name, before):
    (tmp_path / name).write_bytes(b"".join(before + jpeg_of(n) for n in range(9)).lstrip())
    assert every_number(open_video(tmp_path / name)) == counting(0, 9)


def test_a_photo_with_a_second_picture_is_still_a_photo(tmp_path):
    (tmp_path / "gain.jpg").write_bytes(jpeg_of(3) + jpeg_of(9, 48, 32))
    left, right = (Image.fromarray(picture(n)) for n in (3, 9))
    left.save(tmp_path / "stereo.jpg", "MPO", save_all=True, append_images=[right])
    for name in "gain.jpg", "stereo.jpg":
        assert every_number(open_video(tmp_path / name)) == [3]


def test_any_fault_in_a_decoder_is_that_files_error(tmp_path, monkeypatch):
    video = open_video(write_video(tmp_path / "a.mp4", 2))
    for broken in (
        lambda *_: Image.new("no such mode", (1, 1)),
        lambda *_: av.VideoFrame(format="?"),
    ):
        monkeypatch.setattr(Display, "picture", broken)
        with pytest.raises(VideoError, match=r"a\.mp4: cannot be decoded"):
            next(video.pictures([0]))


@pytest.mark.parametrize(
    "fault",
    [AttributeError(), TypeError(), MemoryError(), ImportError(), OSError(errno.EMFILE, "")],
)
def test_our_own_faults_are_not_blamed_on_the_video(tmp_path, monkeypatch, fault):
    path = write_video(tmp_path / "a.mp4", 2)
    assert len(Sampling(16, 2).jpegs(str(path))) == 2
    monkeypatch.setattr(Display, "picture", Mock(side_effect=fault))
    with pytest.raises(type(fault)):
        Sampling(16, 2).jpegs(path)
    monkeypatch.setattr(Display, "picture", lambda *_: 1 / 0)
    with pytest.raises(VideoError, match=r"a\.mp4: a fault in Cutline"):
        Sampling(16, 2).jpegs(path)


def with_sound(path, picture_start):
    """Two seconds of pictures. Over four seconds, the sound is loud in the third alone."""
    with av.open(path, "w") as output:
        video = output.add_stream("libx264", 8, width=96, height=64)
        sound = output.add_stream("mp2" if path.suffix == ".ts" else "aac", 16_000, layout="mono")
        for n in range(16):
            frame = av.VideoFrame.from_ndarray(picture(n), "rgb24")
            frame.pts, frame.time_base = round(8 * picture_start) + n, Fraction(1, 8)
            output.mux(video.encode(frame))
        wave = np.sin(np.arange(64_000) / 5) * np.repeat([0, 0, 0.5, 0], 16_000)
        samples = av.AudioFrame.from_ndarray(wave[None].astype(np.float32), "fltp", "mono")
        samples.sample_rate, samples.pts = 16_000, 0
        output.mux([*video.encode(), *sound.encode(samples), *sound.encode()])
    return path


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts"])
def test_pictures_that_start_after_the_sound(tmp_path, name):
    video = open_video(with_sound(tmp_path / name, 1.5))
    assert video.start == pytest.approx(1.5, abs=0.08) and video.timestamps[0] == 0
    assert open_video(write_video(tmp_path / name, times=[9, 10])).start == 0


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts"])
def test_the_last_picture_is_held_while_the_sound_goes_on(tmp_path, name):
    video = open_video(with_sound(tmp_path / name, 0))
    assert video.duration == pytest.approx(4, abs=0.15) and video.damage is None
    assert [number_of(picture) for picture in video.pictures([3.5])] == [15]


def test_a_part_of_a_video_in_the_players_time(tmp_path):
    path = with_sound(tmp_path / "a.mp4", 1)
    part = open_video(Path(f"{path}#t=1.55,2"))
    assert part.duration == pytest.approx(0.45) and every_number(part) == [4, 5, 6, 7]
    assert part.start == 1.55 and open_video(Path(f"{path}#t=0.5,2")).start == pytest.approx(1)
    assert every_number(open_video(Path(f"{path}#t=2.75"))) == [14, 15]
    quiet, loud = (Sound().sample(Path(f"{path}#t={t}")).std() for t in ("1,1.8", "2.1,3"))
    assert quiet < 0.01 and loud > 0.3
    assert len({video_digest(Path(f"{path}{t}")) for t in ("", "#t=1,2", "#t=1,3", "#t=1")}) == 4
    with pytest.raises(VideoError, match=r"t=5,6: .* from 1\.0 to 4\.0 s"):
        open_video(Path(f"{path}#t=5,6"))


def test_a_still_picture_is_skimmed_and_a_cut_keeps_its_frame(tmp_path):
    views = np.random.default_rng(0).integers(0, 256, (2, 30, 40, 3), np.uint8)
    views = views.repeat(8, 1).repeat(8, 2)
    draw = lambda n, *_: views[int(n >= 41)]  # noqa: E731
    video = open_video(write_video(tmp_path / "a.mp4", 60, size=(320, 240), draw=draw))
    small = [thumbnail for thumbnail, _ in video.glimpses(16)]
    changes = np.abs(np.diff(np.array(small, int), axis=0)).mean((1, 2, 3))
    assert np.flatnonzero(changes > 1).tolist() == [40] and len({*map(id, small)}) < 50


def test_glimpses_lead_to_the_very_pictures(tmp_path):
    video = open_video(write_video(tmp_path / "a.mp4", 8))
    pairs = zip(video.glimpses(16), video.pictures(video.timestamps), strict=True)
    for number, ((small, whole), image) in enumerate(pairs):
        assert number_of(small) == number and whole() == image


@pytest.mark.parametrize("video", ["a.MP4", "trip/a.mov"])
def test_a_folder_of_videos_is_not_taken_for_frames(tmp_path, video):
    (tmp_path / "folder.jpg").write_bytes(jpeg_of(0))
    (tmp_path / "trip").mkdir()
    (tmp_path / video).touch()
    with pytest.raises(VideoError, match=f"{video}.*--recursive"):
        open_video(tmp_path)


def test_every_video_below_a_folder_is_found_once(tmp_path):
    videos = ["a.MOV", "a.mp4", "one/a.mp4", "one/two/b.264", "three/a.mp4"]
    for name in [*videos, "folder.jpg", "one/._a.mp4", "one/notes.txt"]:
        (tmp_path / "top" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "top" / name).touch()
    for link, target in ("one/two/up", ".."), ("three/out", "../.."), ("self", "self"):
        os.symlink(target, tmp_path / "top" / link)
    assert list(videos_below(tmp_path / "top")) == [tmp_path / "top" / name for name in videos]


def test_sampling_a_video_loads_no_picture_plug_ins(tmp_path):
    script = (
        "import sys, pathlib; from preprocessing.video.sampling import Sampling;"
        "Sampling(32, 2).sample(pathlib.Path(sys.argv[1])); print(*sys.modules)"
    )
    command = [sys.executable, "-c", script, write_video(tmp_path / "a.mp4", 2)]
    loaded = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert not {"pillow_heif", "PIL.WebPImagePlugin", "chardet", "scipy"} & set(loaded)
