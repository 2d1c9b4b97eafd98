import shutil

import pytest
from PIL import Image

from cutline import Cue
from cutline.pictures.film_strip import film_strip

pytestmark = pytest.mark.usefixtures("no_java")


def test_plot_writes_a_picture(cutline, job, clips, tmp_path):
    flags = "--job-dir", job(), "--timeline", "--plot", tmp_path / "out.png"
    assert cutline("caption", clips[0], *flags).status == 0
    assert Image.open(tmp_path / "out.png").width > 1000


def test_a_strip_shows_each_boundary_and_caption_as_text(clips):
    parts = [Cue(0, 1, r"$\broken{$"), Cue(1, 3, "two")]
    figure = film_strip(clips[0], parts)
    figure.draw_without_rendering()
    assert [line.get_xdata()[0] for line in figure.axes[0].lines] == [1]
    assert [text.get_text() for text in figure.axes[1].texts] == [r"$\broken{$", "two"]


def test_a_report_is_one_page_in_which_names_stay_text(cutline, job, tmp_path):
    named = shutil.copytree(job("gru-eve"), tmp_path / "<script>$x_$")
    assert cutline("report", job(), named, "--output", tmp_path / "r.html").status == 0
    page = (tmp_path / "r.html").read_text()
    assert "<script>" not in page and "&lt;script&gt;" in page and "Paired differences" in page
    assert page.count("<img") == page.count('src="data:') == 13
