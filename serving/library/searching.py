"""Searches, lists and edits an index, also while another process adds to it."""

import itertools
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from pipeline.errors import CutlineError
from preprocessing.datasets.annotations.fields import MAX_CAPTION_CHARACTERS
from preprocessing.video.filenames import in_utf8
from serving.library import (
    _browsing,
    _database,
    _edits,
    _files,
    _moments,
    _opening,
    _ranking,
    _store,
    _vectors,
)
from serving.library._codes import Codes
from serving.library._contents import SCENES
from serving.library._database import Database, default_index
from serving.library._negation import parted
from serving.library._pictures import PictureQuery, Query, TextQuery
from serving.library.results import IndexedCue, IndexedVideo, Moment
from tracks.formats.tables import csv_row
from tracks.words import storable

__all__ = ["MAX_TOP", "Catalogue", "check_text", "clean_caption", "default_index"]
MAX_TOP = 10_000


class Catalogue:
    """An index that is open for searching and editing. Threads may share it.

    Args:
        index: The folder that `cutline index` was given, or None for the default one.
    """

    _has_same_weights: bool

    def __init__(self, index: Path | None = None) -> None:
        self._file, self._lock = _database.file_of(index), threading.Lock()
        self._open()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with self._lock:
            self._database.close()

    def search(
        self, text: str, top: int = 10, *, offset: int = 0, only_fitting: bool = False
    ) -> list[Moment]:
        """The moments that show, say or are called `text`, best first, after the first `offset`."""
        check_text(text)
        _check_top(top, offset)
        parts = parted(text)

        def look_up() -> _ranking.Words:
            with self._using() as database:
                return _ranking.look_up(database, text, parts, offset + top)

        # The vector may need a download, so it is not made while the index is locked.
        with ThreadPoolExecutor(1) as pool:
            meanwhile = pool.submit(look_up)
            query, words = TextQuery.of(parts), meanwhile.result()

        def rank(database: Database) -> list[_ranking.Found]:
            current = words
            if words.state != database.state():
                current = _ranking.look_up(database, text, parts, offset + top)
            return _ranking.by_text(database, self._codes, query, current, offset + top)

        return self._page(rank, query, top, offset, only_fitting)

    def search_like(
        self, picture: Path, top: int = 10, *, offset: int = 0, only_fitting: bool = False
    ) -> list[Moment]:
        """The moments with a frame that looks most like a picture, or like a short video."""
        _check_top(top, offset)
        query = PictureQuery(_vectors.of_example(picture))

        def rank(database: Database) -> list[_ranking.Found]:
            return _ranking.by_picture(database, self._codes, query, offset + top)

        return self._page(rank, query, top, offset, only_fitting)

    def counts(self) -> dict[str, int]:
        """How many `videos`, `scenes` and `corrections` there are."""
        with self._using() as database:
            return _browsing.counts(database)

    def videos(self, offset: int = 0, limit: int | None = None) -> list[IndexedVideo]:
        """An entry for each file, in order of path."""
        with self._using() as database:
            return _browsing.videos(database, offset, limit)

    def video(self, video: int) -> IndexedVideo:
        with self._using() as database:
            for entry in _browsing.videos(database, limit=1, only=video):
                return entry
        raise CutlineError(f"video {video} is no longer in the index, or its drive is away")

    def scenes(self, video: int) -> list[IndexedCue]:
        with self._using() as database:
            return _browsing.cues(database, video, SCENES)

    def tracks(self, video: int) -> dict[str, list[IndexedCue]]:
        """The cues of each track that the index holds of a video, with people's edits applied."""
        with self._using() as database:
            names = _store.made(database, video, left_out=False)
            return {name: _browsing.cues(database, video, name) for name in names}

    def file_of(self, video: int) -> Path | None:
        """A file that holds the video and has not changed since it was indexed, if there is one."""
        with self._using() as database:
            files = _files.of_video(database, video)
        return next((path for path, file in files.items() if file.stamp.matches(path)), None)

    def file_showing(self, scene: int) -> Path | None:
        """`file_of` the video that a scene, or any other cue, belongs to."""
        with self._using() as database:
            video = database.value("SELECT video FROM cues WHERE id = ?", scene)
        return self.file_of(video) if video else None

    def damage(self, scene: int) -> str | None:
        """What was wrong with the scene's video, if only a part of it could be read."""
        query = "SELECT damage FROM cues JOIN videos ON video = videos.id WHERE cues.id = ?"
        with self._using() as database:
            damage: str | None = database.value(query, scene)
        return damage

    def edit(self, cue: int, text: str, expected: str | None = None) -> IndexedCue:
        """Lays a person's text over the model's. From then on, the cue is found by those words.

        Args:
            expected: The text that the person saw. If it has changed since, the edit is refused.
        """
        with self._using(to_write=True) as database:
            _edits.edit(database, cue, _one_line(text), expected)
            return _browsing.cue(database, cue)

    def undo(self, cue: int, expected: str | None = None) -> IndexedCue:
        """Takes back the cue's last edit, unless its text is no longer the `expected` one."""
        with self._using(to_write=True) as database:
            _edits.undo(database, cue, expected)
            return _browsing.cue(database, cue)

    def correct(self, scene: int, caption: str) -> None:
        """`edit`, for a scene's caption."""
        self.edit(scene, clean_caption(caption))

    def corrections(self) -> list[tuple[Path, float, float, str]]:
        """The video, start, end and caption of each corrected scene, also of videos now gone."""
        with self._using() as database:
            return _edits.corrections(database)

    def corrections_csv(self) -> bytes:
        """`corrections` as a file that `--dataset=folder` reads, and that Excel takes for UTF-8."""
        rows = [csv_row((in_utf8(str(own[0])), *own[1:])) for own in self.corrections()]
        return "".join(["video,start,end,caption\n", *rows]).encode("utf-8-sig")

    def _page(
        self,
        rank: Callable[[Database], list[_ranking.Found]],
        query: Query,
        top: int,
        offset: int,
        only_fitting: bool,
    ) -> list[Moment]:
        with self._using() as database:
            if not self._has_same_weights:
                _vectors.expect(_opening.backbone(database), self._file)
                self._has_same_weights = True
            self._codes.follow()
            least = query.least_fitting(len(self._codes))
            moments = _moments.moments(database, rank(database), least)
            wanted = (moment for moment in moments if moment.fits or not only_fitting)
            return list(itertools.islice(wanted, offset, offset + top))

    def _open(self) -> None:
        self._database = _opening.open_index(self._file)
        self._codes, self._inode = Codes(self._database), self._file.stat().st_ino
        self._has_same_weights = False

    @contextmanager
    def _using(self, *, to_write: bool = False) -> Iterator[Database]:
        with self._lock:
            if not self._file.exists() or self._file.stat().st_ino != self._inode:
                outdated = self._database  # The index was deleted or rebuilt.
                self._open()
                outdated.close()
            try:
                with self._database.transaction(to_write=to_write):
                    yield self._database
            except (TypeError, ValueError, LookupError, AttributeError):
                _opening.check(self._database)  # SQLite hands out a damaged value like any other.
                raise


def check_text(text: str) -> None:
    if not text.strip():
        raise CutlineError("the text to search for is empty")
    _check_length(text, "text to search for")


def clean_caption(caption: str) -> str:
    """The caption on one line, as a captions file can hold it."""
    if not (line := _one_line(caption)):
        raise CutlineError("the caption is empty")
    return line


def _one_line(text: str) -> str:
    _check_length(text, "caption")
    return " ".join(storable(text).split())


def _check_top(top: int, offset: int) -> None:
    if not 1 <= top <= MAX_TOP:
        raise CutlineError(f"top is {top}; it must be from 1 to {MAX_TOP:,}")
    if not 0 <= offset <= MAX_TOP:
        raise CutlineError(f"offset is {offset}; it must be from 0 to {MAX_TOP:,}")


def _check_length(text: str, what: str) -> None:
    if len(text) > MAX_CAPTION_CHARACTERS:
        raise CutlineError(
            f"the {what} has {len(text):,} characters, over the limit of {MAX_CAPTION_CHARACTERS:,}"
        )
