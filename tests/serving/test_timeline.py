import html
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from preprocessing.video.sampling import Sampling, pixels
from serving.captioning import formats
from serving.captioning.engine import Engine
from serving.captioning.results import Caption, Segment
from serving.captioning.timeline import WINDOW, Digest, cuts
from tests.filming import number_of, picture, write_video
from trainer.export.contract import Contract


class Counter(Engine):
    """Sees a cut where the number in the picture changes, and names the numbers that it saw."""

    contract = Contract("counter", "eyes", 1, Sampling(32, 8), 2.0, 1)
    from_frames = None

    def segment(self, frames):
        assert len(frames) <= WINDOW
        seen = np.array([[number_of(frame)] for frame in pixels(frames)])
        return seen, np.diff(seen[:, 0], prepend=seen[0, 0]) != 0

    def from_features(self, videos):
        return [Caption(" ".join(map(str, np.unique(video)))) for video in videos]


@pytest.mark.parametrize("starts", [[], [58, 61, 64], [60, 119, 122], [3, 177]])
def test_cuts_are_found_across_windows(tmp_path, starts):
    def draw(n, *size):
        return picture(4 * np.searchsorted(starts, n, "right"), *size)

    found = Counter().timeline(write_video(tmp_path / "a.mp4", 180, rate=2, draw=draw)).segments
    assert [part.start for part in found] == [0, *(start / 2 for start in starts)]
    assert [part.end for part in found] == [*(start / 2 for start in starts), 90]
    assert [part.caption for part in found] == [str(4 * n) for n in range(len(found))]


def test_a_fade_is_one_cut():
    steps = [(None, p) for p in (0, 0.1, 0.4, 0.6, 0.9, 0.7, 0.1, 0.4, 0.1, 0.9)]
    assert [n for n, (_, is_cut) in enumerate(cuts(steps)) if is_cut] == [4]


@given(st.integers(1, 3000))
def test_a_digest_is_even_and_bounded(length):
    digest = Digest(8)
    for n in range(length):
        digest.add(np.array([n]))
    count = min(8, length)
    expected = (np.arange(count) + 0.5) * length / count
    assert np.abs(digest.frames()[:, 0] - expected).max() <= 1 + length / 25
    assert len(digest._kept) < 64


@given(
    st.lists(
        st.sampled_from(["<b>", "-->", "\n\n", "&amp;", "{\\an8}", "é", "\r", " "]), max_size=6
    )
)
def test_a_caption_stays_text_in_subtitles(pieces):
    text = f"x{''.join(pieces)}x"
    parts = [Segment(0, 3599.9996, Caption(text)), Segment(3600, 3661.5, Caption("end"))]
    srt, vtt = formats.srt(parts).splitlines(), formats.vtt(parts).splitlines()
    assert srt[:2] == ["1", "00:00:00,000 --> 01:00:00,000"] and len(srt) == len(vtt) == 8
    assert not re.search("[<>{}]", srt[2]) and not re.search("[<>]", vtt[3])
    assert html.unescape(vtt[3]) == " ".join(text.split())
    assert vtt[5] == "01:00:00.000 --> 01:01:01.500"
