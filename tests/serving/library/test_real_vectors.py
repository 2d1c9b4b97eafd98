"""Ranking with SigLIP's own vectors, of drawings and of signs."""

import io
import shutil
from pathlib import Path

import pytest
from PIL import Image, ImageDraw, ImageFont

import cutline as api
from preprocessing.backbones.picture_text import picture_text
from preprocessing.vectors import unit
from preprocessing.video import open_video
from serving.library import pictures
from serving.library.searching import Catalogue
from tests.serving.indexes import put

DRAWINGS = sorted((Path(__file__).parents[1] / "samples/drawings").iterdir())


def sign(words):
    image, stream = Image.new("RGB", (224, 224), (150, 180, 210)), io.BytesIO()
    draw = ImageDraw.Draw(image)
    draw.rectangle((15, 60, 209, 164), "white", "red", 5)
    draw.text((112, 112), words, "black", ImageFont.load_default(30), "mm")
    image.save(stream, "JPEG")
    return stream.getvalue()


@pytest.fixture(scope="module")
def shown(siglip):
    """Each thing's vector."""
    signs = "NO ENTRY", "ENTRY"
    vectors = unit(picture_text(pictures.BACKBONE).pictures(map(sign, signs)))
    drawn = {path.stem: pictures.frame_vectors(open_video(path), [0.0])[0] for path in DRAWINGS}
    return drawn | dict(zip(signs, vectors, strict=True))


@pytest.fixture
def search(shown, tmp_path):
    """Returns the things that a search finds, and whether each fits. No name gives one away."""
    things = {put(tmp_path, str(n), [shown[thing]]): thing for n, thing in enumerate(shown)}
    return lambda *text, **like: [
        (things[moment.video_id], moment.fits)
        for moment in api.search(*text, index=tmp_path, **like)
    ]


@pytest.mark.parametrize("drawing", DRAWINGS, ids=lambda path: path.stem)
def test_a_thing_is_found_and_can_be_ruled_out(search, drawing):
    thing = drawing.stem
    assert search(f"a drawing of a {thing}")[0] == search(like=drawing)[0] == (thing, True)
    assert search(f"a drawing without a {thing}")[0][0] != thing
    assert search(f"a drawing with no {thing}")[0][0] != thing


@pytest.mark.parametrize("text", ["No entry sign", "a white no entry sign", "a sign says no entry"])
def test_a_no_that_names_a_thing_rules_nothing_out(search, text):
    assert search(text)[0] == ("NO ENTRY", True)


@pytest.mark.parametrize("text", ["a chef slices an onion", "asdfgh", "jjkkll", "Gertrude", "Zoë"])
def test_nothing_fits_what_is_absent_or_describes_no_picture(search, text):
    assert not any(fits for _, fits in search(text))


def test_a_typed_name_fits_only_its_scene(search, tmp_path):
    with Catalogue(tmp_path) as catalogue:
        catalogue.correct(1, "Biscuit at the lake")
    assert [thing for thing, fits in search("Biscuit") if fits] == [DRAWINGS[0].stem]


def test_the_real_siglip_finds_what_is_shown_and_heeds_a_without(siglip, cache, tmp_path):
    drawings = shutil.copytree(Path(__file__).parents[1] / "samples" / "drawings", tmp_path / "all")
    things = {}
    for n, path in enumerate(sorted(drawings.iterdir())):  # So that no name gives it away.
        things[path.rename(drawings / f"{n}.mp4").name] = path.stem
    index = api.index(drawings, tmp_path / "index", tracks=[]).index
    for thing in things.values():
        best = api.search(f"a drawing of a {thing}", index)[0]
        assert (things[best.video.name], best.fits) == (thing, True)
        assert things[api.search(f"a drawing without a {thing}", index)[0].video.name] != thing
    assert not api.search("a chef slices an onion", index, only_fitting=True)
    assert things[api.search(like=drawings / "1.mp4", index=index)[0].video.name] == "car"
