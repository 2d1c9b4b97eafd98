"""Fixtures for the tests of the index, with the model that sees plain colours."""

from contextlib import closing

import numpy as np
import pytest

import cutline as api
from preprocessing.video.identity import Stamp
from serving.library import opening, store
from serving.library.database import index_file
from serving.library.store import Contents, Frames
from tests.serving.colours import Model, Towers, film
from tracks.cues import Cue, Track


@pytest.fixture(autouse=True)
def model(monkeypatch, tmp_path):
    """Each test has its own cache of tracks, and no screen is read."""
    monkeypatch.setenv("CUTLINE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("CUTLINE_DATA", str(tmp_path / "data"))
    monkeypatch.setattr("serving.library.indexing.USUAL_TRACKS", ("scenes", "speech"))
    monkeypatch.setattr("serving.library.pictures.fetch_for_searching", lambda: None)
    monkeypatch.setattr("serving.library.meanings._model", lambda: None)
    model = Model()
    monkeypatch.setattr("serving.library.pictures.picture_text", lambda _: Towers())
    monkeypatch.setattr("serving.captioning.engine.LocalModel", lambda: model)
    return model


@pytest.fixture
def videos(tmp_path):
    film(tmp_path / "videos/red-green.mp4")
    film(tmp_path / "videos/trip/blue.MKV", container="matroska")
    return tmp_path / "videos"


@pytest.fixture
def index(videos, tmp_path):
    return api.index(videos, tmp_path / "index").index


def files(index):
    return {moment.video for moment in api.search("anything", index, top=99)}


def put(index, name, shown, seconds=1, **tracks):
    """Adds a video with a scene for each vector `shown`, and tracks of (start, end, text)."""
    spans = [(n * seconds, (n + 1) * seconds, "a wall") for n in range(len(shown))]
    made = {n: Track(n, [Cue(*c) for c in own]) for n, own in {"scenes": spans, **tracks}.items()}
    frames = [Frames(np.array([span[0]]), v[None]) for span, v in zip(spans, shown, strict=True)]
    if not index_file(index).exists():
        with opening.writing(index_file(index)):
            pass
    with closing(opening.open_index(index_file(index))) as database:
        video = store.video_with(database, name) or store.add_video(database, name, index / name)
        store.put(database, video, Contents(made, frames))
        store.link_file(database, index / name, store.File(video, Stamp(0, 0)))
    return video
