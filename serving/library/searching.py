"""Searches an index, also while another process adds to it."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from pipeline.errors import CutlineError
from preprocessing.datasets.annotations.fields import MAX_CAPTION_CHARACTERS
from serving.library import _database, _ranking, _vectors
from serving.library._database import default_index
from serving.library._means import Means
from serving.library._store import Store
from serving.library.results import Moment

__all__ = ["MAX_TOP", "Catalogue", "check_text", "clean_caption", "default_index"]
MAX_TOP = 10_000


class Catalogue:
    """An index that is open for searching and correcting. Threads may share it.

    Args:
        index: The folder that `cutline index` was given, or None for the default one.
    """

    def __init__(self, index: Path | None = None) -> None:
        self._file, self._lock = _database.file_of(index), threading.Lock()
        self._open()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with self._lock:
            self._store.close()

    def search(self, text: str, top: int = 10) -> list[Moment]:
        """The moments that fit a description best, best first. About 50 words of it count."""
        check_text(text)
        return self._best(lambda: _ranking.TextQuery(text, _vectors.of_text(text)), top)

    def search_like(self, picture: Path, top: int = 10) -> list[Moment]:
        """The moments with a frame that looks most like a picture, or like a short video."""
        return self._best(lambda: _ranking.PictureQuery(_vectors.of_example(picture)), top)

    def counts(self) -> dict[str, int]:
        """How many `videos`, `scenes` and `corrections` there are."""
        with self._using() as store:
            videos, scenes = store.counts()
            return {"videos": videos, "scenes": scenes, "corrections": len(store.corrections())}

    def file_showing(self, scene: int) -> Path | None:
        """A file that holds the scene and has not changed since it was indexed, if there is one."""
        with self._using() as store:
            files = store.files_showing(scene)
        return next((path for path, stamp in files.items() if stamp.matches(path)), None)

    def damage(self, scene: int) -> str | None:
        """What was wrong with the scene's video, if only a part of it could be read."""
        with self._using() as store:
            return store.damage(scene)

    def correct(self, scene: int, caption: str) -> None:
        """Replaces a scene's caption. From then on, the scene is found by its words too."""
        with self._using() as store:
            if not store.correct(scene, clean_caption(caption)):
                raise CutlineError(f"scene {scene} is no longer in the index; search again")

    def corrections(self) -> list[tuple[Path, float, float, str]]:
        """The video, start, end and caption of each corrected scene."""
        with self._using() as store:
            return store.corrections()

    def _best(self, ask: Callable[[], _ranking.Query], top: int) -> list[Moment]:
        if not 1 <= top <= MAX_TOP:
            raise CutlineError(f"top is {top}; it must be from 1 to {MAX_TOP:,}")
        query = ask()
        with self._using() as store, store.transaction():
            if not self._means.scenes.size:
                _vectors.expect(store.backbone(), self._file)
            self._means.follow(store)
            moments = [
                Moment(path, scene.start, scene.end, scene.caption, round(score, 4), time, number)
                for score, number, scene, time in _ranking.best(query, store, self._means, top)
                for path in store.files_showing(number)
            ]
        return moments[:top]

    def _open(self) -> None:
        self._store, self._means = Store(self._file), Means()
        self._inode = self._file.stat().st_ino

    @contextmanager
    def _using(self) -> Iterator[Store]:
        with self._lock:
            if not self._file.exists() or self._file.stat().st_ino != self._inode:
                outdated = self._store  # The index was deleted, and perhaps made again.
                self._open()
                outdated.close()
            yield self._store


def check_text(text: str) -> None:
    if not text.strip():
        raise CutlineError("the text to search for is empty")
    _check_length(text, "text to search for")


def clean_caption(caption: str) -> str:
    """The caption on one line, as a captions file can hold it."""
    _check_length(caption, "caption")
    words = caption.replace("\0", " ").encode(errors="replace").decode().split()
    if not words:
        raise CutlineError("the caption is empty")
    return " ".join(words)


def _check_length(text: str, what: str) -> None:
    if len(text) > MAX_CAPTION_CHARACTERS:
        raise CutlineError(
            f"the {what} has {len(text):,} characters, over the limit of {MAX_CAPTION_CHARACTERS:,}"
        )
