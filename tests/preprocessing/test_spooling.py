"""A video may be bytes or an open file."""

import io
import os
import re

import pytest

from pipeline.errors import CutlineError, VideoError
from preprocessing.video import as_path, open_video


def test_each_form_gives_the_same_bytes_and_leaves_nothing(tmp_path):
    path, data = tmp_path / "a.mp4", b"some video"
    path.write_bytes(data)
    reading, writing = os.pipe()
    os.write(writing, data)
    os.close(writing)
    with path.open("rb") as file, open(reading, "rb") as pipe:
        file.read(3)
        for video in data, bytearray(data), memoryview(data), io.BytesIO(data), file, pipe:
            with as_path(video) as copy:
                assert copy.read_bytes() == data
            assert not copy.parent.exists()
        assert file.tell() == 3
    with as_path(str(path)) as same:
        assert same == path
    assert path.exists()


def test_errors_name_what_was_passed(tmp_path):
    def read(video):
        with as_path(video) as copy:
            open_video(copy)

    path = tmp_path / "a.mp4"
    path.write_text("<html>")
    with pytest.raises(VideoError, match=r"^the video's bytes: the file is empty"):
        read(b"")
    with path.open("rb") as file, pytest.raises(VideoError, match=f"^{re.escape(str(path))}: an H"):
        read(file)
    with pytest.raises(VideoError, match=r"a\.mp4: is closed"):
        read(file)
    with path.open() as file, pytest.raises(VideoError, match="open it with 'rb'"):
        read(file)
    with pytest.raises(CutlineError, match="not int"):
        read(3)
