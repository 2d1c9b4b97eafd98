"""A narrated video or a clip keeps what a player needs, and nothing of where it was filmed."""

import io
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image, PngImagePlugin

from preprocessing.video import open_video
from preprocessing.video.sampling import Sampling
from tests.filming import picture, write_video
from tests.serving.talking import srt, write
from tracks.formats.clips import write_clip
from tracks.formats.footage import Clip
from tracks.narration import muxing
from tracks.narration.privacy import bare_picture

SAMPLES = Path(__file__).parent / "samples"
PLACE = "+48.8583+002.2945/"
FONT = b"OTTO" + bytes(40)


def copied(video, suffix):
    """The video as narration writes it, with a second of silence for the narrator."""
    out, silence = video.with_name(f"out{suffix}"), [np.zeros((2, 48_000), np.float32)]
    muxing.check_format(open_video(video), out)
    muxing.write(open_video(video), out, muxing.FORMATS[suffix], silence, [], "eng")
    return out


def photo(kind):
    exif, notes, file = Image.Exif(), PngImagePlugin.PngInfo(), io.BytesIO()
    exif.get_ifd(0x8825)[27] = PLACE.encode()
    notes.add_text("Place", PLACE)
    Image.fromarray(picture(0)).save(
        file, kind, exif=exif, comment=PLACE, xmp=PLACE.encode(), pnginfo=notes, lossless=True
    )
    return file.getvalue() + PLACE.encode()


def decoded(path):
    with av.open(str(path)) as container:
        return [frame.to_ndarray().tobytes() for frame in container.decode(video=0)]


def remuxed(source, target, prepare=lambda output, stream: None, change=bytes):
    with av.open(str(source)) as container, av.open(str(target), "w") as output:
        stream = output.add_stream_from_template(container.streams.video[0], opaque=True)
        prepare(output, stream)
        for old in (packet for packet in container.demux(video=0) if packet.size):
            new = av.Packet(change(bytes(old)))
            new.pts, new.dts, new.duration = old.pts, old.dts, old.duration
            new.time_base, new.is_keyframe, new.stream = old.time_base, old.is_keyframe, stream
            output.mux(new)
    return target


@pytest.mark.parametrize("suffix", [".mkv", ".mp4", ".mov"])
@pytest.mark.parametrize("source", ["in.mkv", "in.mp4"])
def test_no_tag_or_attachment_tells_the_place(tmp_path, source, suffix, caplog):
    def tag(output, stream):
        tags = dict.fromkeys(["location", "comment", "com.maker.where"], PLACE)
        output.metadata.update(tags, title="Holiday")
        stream.metadata.update(tags, language="fra")
        chapter = {"id": 1, "start": 0, "end": 1, "time_base": Fraction(1)}
        output.set_chapters([{**chapter, "metadata": {**tags, "title": "Arrival"}}])
        if source == "in.mkv":
            output.add_attachment("cover.jpg", "image/jpeg", photo("JPEG"))
            output.add_attachment("serif.otf", "font/otf", FONT)
            output.add_attachment("route.gpx", "font/otf", PLACE.encode())

    video = remuxed(write_video(tmp_path / "plain.mp4", 8), tmp_path / source, tag)
    out = copied(video, suffix)
    write_clip(Clip(video, 0, 1), tmp_path / "clip.mp4")
    for path in out, tmp_path / "clip.mp4":
        assert b"48.8583" not in path.read_bytes() and b"loci" not in path.read_bytes()
    with av.open(str(out)) as container:
        assert container.metadata["title"] == "Holiday"
        assert container.streams.video[0].language == "fra"
        assert [chapter["metadata"] for chapter in container.chapters()] == [{"title": "Arrival"}]
        if source == "in.mkv":
            assert len(container.streams.video) == (1 if suffix == ".mov" else 2)
            assert (FONT in out.read_bytes()) == (suffix == ".mkv")
            assert "route.gpx" in caplog.text and ("serif" in caplog.text) == (suffix != ".mkv")


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
def test_a_picture_loses_its_metadata_and_no_pixel(tmp_path, kind):
    bare, _ = bare_picture(photo(kind))
    assert PLACE.encode() not in bare
    before, after = (Image.open(io.BytesIO(data)).convert("RGB") for data in (photo(kind), bare))
    assert before.tobytes() == after.tobytes()
    (tmp_path / "photo").write_bytes(photo(kind))
    assert PLACE.encode() not in Sampling(32, 1).jpegs(tmp_path / "photo")[0]


@pytest.mark.parametrize(
    ("codec", "name", "header"),
    [("libx264", "in.mp4", b"\6"), ("libx264", "in.ts", b"\6"), ("libx265", "in.mp4", b"\x4e\1")],
)
def test_notes_between_the_frames_are_taken_out_and_captions_stay(tmp_path, codec, name, header):
    note, captions = b"a maker's own id" + PLACE.encode(), b"\xb5\0\x31GA94\3\x41\xff\xfcHi\xff"
    unit = header + bytes([5, len(note)]) + note + bytes([4, len(captions)]) + captions + b"\x80"
    plain = write_video(tmp_path / "plain.mp4", 8, codec)
    video = remuxed(plain, tmp_path / name, change=lambda data: len(unit).to_bytes(4) + unit + data)
    out = copied(video, ".mkv")
    assert note in video.read_bytes() and PLACE.encode() not in out.read_bytes()
    assert out.read_bytes().count(captions) == 8 and decoded(out) == decoded(plain)


def test_motion_jpeg_loses_the_exif_of_each_frame(tmp_path):
    plain = write_video(tmp_path / "plain.mov", 4, "mjpeg", "yuvj420p")
    video = remuxed(plain, tmp_path / "in.mov", change=lambda _: photo("JPEG"))
    out = copied(video, ".mov")
    assert PLACE.encode() not in out.read_bytes() and decoded(out) == decoded(video)


def test_a_drones_subtitles_are_left_out_and_a_films_are_kept(tmp_path, caplog):
    log = srt(*((n, n + 1, f"GPS (2.2945, 48.8583, 1{n}), D 24.2m, H 6.0m") for n in range(4)))
    said = srt((0, 2, "Meet me at 10:30."), (2, 4, "Gate 12."))
    video = write(tmp_path / "in.mkv", 4, subtitles=[(log, "eng", 0), (said, "eng", 0)])
    data = copied(video, ".mkv").read_bytes()
    assert b"48.8583" not in data and b"Gate 12." in data and "subtitle track 1" in caplog.text


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_the_cover_and_the_shape_of_the_pixels_are_kept(tmp_path, suffix):
    for name in "cover.mp4", "wide_pixels.mp4":
        (tmp_path / name).write_bytes((SAMPLES / name).read_bytes())
    with av.open(str(copied(tmp_path / "cover.mp4", suffix))) as container:
        _, cover = container.streams.video
        assert cover.disposition & av.stream.Disposition.attached_pic and cover.width == 64
    with av.open(str(copied(tmp_path / "wide_pixels.mp4", suffix))) as container:
        assert container.streams.video[0].sample_aspect_ratio == Fraction(4, 3)
    assert decoded(tmp_path / f"out{suffix}") == decoded(tmp_path / "wide_pixels.mp4")


@pytest.mark.parametrize(("name", "tag"), [("a.mp4", "hvc1"), ("a.mp4", "hev1"), ("a.mkv", None)])
def test_hevc_keeps_the_tag_that_apples_players_need(tmp_path, name, tag):
    def prepare(stream):
        if tag:
            stream.codec_context.codec_tag = tag

    video = write_video(tmp_path / name, 4, "libx265", prepare=prepare)
    with av.open(str(copied(video, ".mp4"))) as container:
        assert container.streams.video[0].codec_context.codec_tag == (tag or "hvc1")
