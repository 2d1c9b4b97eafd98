import socket
import struct
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import numpy as np
import pytest
from PIL import Image

from pipeline.errors import VideoError
from preprocessing.video import open_video
from preprocessing.video.sampling import Sampling, pixels
from tests.filming import BLUE, RED, number_of, picture, write_sound, write_video

MIDDLES = [2, 6, 10, 14, 18, 22, 26, 30]
QUIET_X265 = {"x265-params": "log-level=none"}


def sampled(path, frames=8):
    return pixels(Sampling(64, frames).jpegs(path))


def numbers(path, frames=8):
    return [number_of(frame) for frame in sampled(path, frames)]


def assert_upright(frame, tolerance=12):
    np.testing.assert_allclose([frame[12, 12], frame[12, 52]], [RED, BLUE], atol=tolerance)


@pytest.mark.parametrize(
    ("name", "how"),
    [
        ("a.mp4", {}),
        ("a.mov", {}),
        ("a.mkv", {}),
        ("a.avi", {}),
        ("a.ts", {}),
        ("mpeg4.avi", {"codec": "mpeg4", "options": {"bf": "2", "qmax": "2"}}),
        ("raw.h264", {}),
        ("hevc.mp4", {"codec": "libx265", "options": QUIET_X265}),
        ("vp9.webm", {"codec": "libvpx-vp9"}),
        ("av1.mkv", {"codec": "libsvtav1"}),
        ("odd.mkv", {"size": (97, 63), "pix_fmt": "yuv444p"}),
        ("ten-bit.mp4", {"pix_fmt": "yuv420p10le"}),
        ("full-range.mp4", {"pix_fmt": "yuvj420p"}),
        (
            "full-range.webm",
            {
                "codec": "libvpx-vp9",
                "color_range": 2,
                "prepare": lambda stream: setattr(stream.codec_context, "color_range", 2),
            },
        ),
        ("late-start.mkv", {"times": [100 + n / 8 for n in range(32)]}),
        ("no-duration.webm", {"codec": "libvpx-vp9", "muxer_options": {"live": "1"}}),
        ("slow.mp4", {"rate": Fraction(1, 4)}),
        ("concat: café 10:30.MP4", {"container": "mp4"}),
    ],
)
def test_every_form_gives_the_same_frames(tmp_path, name, how, caplog):
    # As root, SVT-AV1 leaves its caller at real-time priority, and what that starts later can hang.
    with ThreadPoolExecutor(1) as own_thread:
        path = own_thread.submit(write_video, tmp_path / name, **how).result()
    assert numbers(path) == MIDDLES
    assert_upright(sampled(path)[0])
    assert not caplog.text


def test_grey_video(tmp_path):
    assert numbers(write_video(tmp_path / "a.mkv", codec="ffv1", pix_fmt="gray")) == MIDDLES


def test_gif(tmp_path):
    first, *rest = (Image.fromarray(picture(n)) for n in range(32))
    first.save(tmp_path / "a.gif", save_all=True, append_images=rest, duration=100)
    assert numbers(tmp_path / "a.gif") == MIDDLES


@pytest.mark.parametrize("name", ["a.mp4", "a.avi", "a.ts"])
@pytest.mark.parametrize("x264", ["keyint=12", "keyint=12:open-gop=1", "keyint=999"])
def test_skipping_between_key_frames_lands_on_the_right_frame(tmp_path, name, x264):
    path = write_video(tmp_path / name, 400, options={"x264-params": f"{x264}:scenecut=0:qp=5"})
    video, wanted = open_video(path), [0, 1, 95, 96, 203, 204, 205, 399]
    found = [number_of(image) for image in video.pictures(video.timestamps[wanted])]
    assert found == [n % 36 for n in wanted]


def test_variable_frame_rate_is_sampled_by_time(tmp_path):
    times = [*(n / 8 for n in range(16)), 6, 7.875]
    assert numbers(write_video(tmp_path / "a.mkv", times=times), 4) == [8, 15, 15, 16]


def test_joined_recordings_play_one_after_the_other(tmp_path):
    part = write_video(tmp_path / "a.ts", 16).read_bytes()
    (tmp_path / "b.ts").write_bytes(part * 2)
    assert numbers(tmp_path / "b.ts") == MIDDLES[:4] * 2


@pytest.mark.parametrize("frames", [1, 3, 15])
def test_short_videos(tmp_path, frames):
    assert numbers(write_video(tmp_path / "a.mp4", frames), 16) == list(range(frames))


def test_a_stride_takes_every_nth_frame(tmp_path):
    frames = pixels(Sampling(64, 100, stride=5).jpegs(write_video(tmp_path / "a.mp4")))
    assert [number_of(frame) for frame in frames] == list(range(0, 32, 5))


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_a_rotation_tag_is_obeyed(tmp_path, turns):
    path = write_video(
        tmp_path / "a.mp4",
        size=(64, 64),
        draw=lambda *frame: np.ascontiguousarray(np.rot90(picture(*frame), -turns)),
        prepare=lambda stream: stream.set_display_rotation(90 * turns),
    )
    assert_upright(sampled(path)[0])


def test_pixels_are_made_square(tmp_path):
    def widen(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(2)

    video = open_video(write_video(tmp_path / "a.mp4", prepare=widen))
    assert next(video.pictures([0])).size == (192, 64)


@pytest.mark.parametrize("stated", [3, 3000])
def test_a_wrong_frame_count_is_ignored(tmp_path, stated):
    data = bytearray(write_video(tmp_path / "a.avi").read_bytes())
    for offset in data.index(b"avih") + 24, data.index(b"strh") + 40:
        data[offset : offset + 4] = struct.pack("<I", stated)
    (tmp_path / "a.avi").write_bytes(data)
    assert numbers(tmp_path / "a.avi") == MIDDLES


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_cover_art_is_passed_over(tmp_path, name):
    assert numbers(write_sound(tmp_path / name, cover=True, pictures=32)) == MIDDLES


def test_a_still_image_with_its_orientation(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(picture(5))).save(tmp_path / "a.JPG", exif=exif, quality=95)
    assert numbers(tmp_path / "a.JPG") == [5]


def test_frames_in_a_folder_are_in_numeric_order(tmp_path):
    for n in 10, 1, 2:
        Image.fromarray(picture(n)).save(tmp_path / f"frame{n}.png")
    (tmp_path / "._frame1.png").write_bytes(b"resource fork")
    assert numbers(tmp_path) == [1, 2, 10]


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
def test_a_truncated_file_gives_what_decodes(tmp_path, name, caplog):
    layout = {"movflags": "frag_keyframe+empty_moov"} if name == "a.mp4" else None
    path = write_video(tmp_path / name, 32, "mjpeg", "yuvj420p", (320, 240), muxer_options=layout)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 6 // 10])
    found = numbers(path, 4)
    assert found == sorted(set(found)) and 8 < found[-1] < 24
    assert "truncated" in caplog.text and name in caplog.text


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "no such file"),
        (b"", "empty"),
        (b"\n<!DOCTYPE html><title>404</title>", "HTML"),
        (b"some words\n" * 100, "not a video"),
        (b"\0\0\0\x18ftypisom" + bytes(100), "cut off"),
        (b"\xff\xd8\xff\xe0 a broken picture", "a.mp4"),
    ],
)
def test_what_is_no_video_is_named(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "a.mp4").write_bytes(content)
    with pytest.raises(VideoError, match=cause) as caught:
        sampled(tmp_path / "a.mp4")
    assert "a.mp4" in str(caught.value)


@pytest.mark.parametrize("cover", [False, True])
def test_sound_only(tmp_path, cover):
    with pytest.raises(VideoError, match="sound only"):
        sampled(write_sound(tmp_path / "a.mp4", cover))


@pytest.mark.parametrize("name", ["list.mp4", "list.m3u8", "list.ffconcat"])
def test_playlists_open_nothing_else(tmp_path, name, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_video(tmp_path / "private.ts")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        hls = "#EXTM3U\n#EXT-X-TARGETDURATION:4\n#EXTINF:4,\n{}\n#EXT-X-ENDLIST\n"
        address = f"http://127.0.0.1:{listener.getsockname()[1]}/a.ts"
        for text in (
            "ffconcat version 1.0\nfile private.ts\n",
            *map(hls.format, ["private.ts", address]),
        ):
            (tmp_path / name).write_text(text)
            with pytest.raises(VideoError, match="playlist"):
                sampled(tmp_path / name)
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_limits_are_enforced_before_decoding(tmp_path):
    (tmp_path / "huge.y4m").write_bytes(b"YUV4MPEG2 W12000 H12000 F25:1 C420\nFRAME\n" + bytes(99))
    Image.new("1", (9400, 9400)).save(tmp_path / "huge.png")
    write_video(tmp_path / "long.mkv", times=[0, 25 * 3600])
    for name in "huge.y4m", "huge.png", "long.mkv":
        with pytest.raises(VideoError, match="limit"):
            sampled(tmp_path / name)


def test_hevc_gives_the_same_frames_when_unneeded_ones_are_skipped(tmp_path):
    video = open_video(write_video(tmp_path / "a.mp4", 36, "libx265"))
    every = [picture.tobytes() for picture in video.pictures(video.timestamps)]
    assert [picture.tobytes() for picture in video.pictures(video.timestamps[2::5])] == every[2::5]


def test_a_large_frame_is_reduced_only_on_request(tmp_path):
    options = {"preset": "ultrafast"}
    video = open_video(write_video(tmp_path / "a.mp4", 3, size=(2560, 1440), options=options))
    (whole,), (small,) = (video.pictures([0.125], reduced) for reduced in (False, True))
    assert (whole.size, small.size) == ((2560, 1440), (1280, 720))
    assert number_of(small) == 1
    assert np.abs(np.asarray(whole.reduce(2), int) - np.asarray(small)).mean() < 2
