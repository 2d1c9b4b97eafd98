"""Searches, lists and edits an index, also while another process adds to it."""

import functools
import itertools
import json
import logging
import os
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Self

import numpy as np

from pipeline.errors import CutlineError
from preprocessing.video.filenames import in_utf8
from serving.library import edits, meanings, opening, pictures, ranking, store
from serving.library.codes import Codes
from serving.library.database import SCENES, Database, index_file, path_of
from serving.library.negation import Reading, reading_of
from serving.library.pictures import PictureQuery, Query, TextQuery
from serving.library.results import IndexedCue, IndexedVideo, Moment
from tracks.formats.tables import csv_row

log = logging.getLogger("cutline")
MAX_TOP = 10_000
_PASSAGES = 30  # The fewest that a search looks at for their meaning.
_MOST_CUES_ENCODED = 5000  # By a search: some four hours of speech, in about a minute.


class Catalogue:
    """An index that is open for searching and editing. Threads may share it.

    Args:
        index: The folder that `cutline index` was given, or None for the default one.
    """

    _has_same_weights: bool

    def __init__(self, index: Path | None = None) -> None:
        self._file, self._lock = index_file(index), threading.Lock()
        self._encoding = threading.Lock()
        self._open()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with self._lock:
            self._database.close()

    def search(
        self,
        text: str,
        top: int = 10,
        *,
        offset: int = 0,
        only_fitting: bool = False,
        video: int | None = None,
        by_meaning: bool = True,
    ) -> list[Moment]:
        """Returns the moments that show, say or are called `text`, best first.

        Args:
            offset: How many of the best to skip.
            video: The id of the one video to search.
            by_meaning: False finds speech and text by their words alone.
        """
        check_text(text)
        page, reading = _page(top, offset), self._reading_of(text)
        by_meaning = by_meaning and self._has_meanings(video, _MOST_CUES_ENCODED)

        def look_up(database: Database, meaning: np.ndarray | None) -> ranking.WordMatches:
            words = ranking.look_up(database, text, reading, page.stop, video)
            if meaning is None:
                return words
            codes, count = self._passage_codes, max(_PASSAGES, page.stop)
            passages = meanings.nearest_passages(database, codes, meaning, count, video)
            return ranking.with_meanings(database, words, passages)

        def look_up_now() -> tuple[np.ndarray | None, ranking.WordMatches]:
            meaning = meanings.vectors_of([text])[0] if by_meaning else None
            with self._using() as database:
                return meaning, look_up(database, meaning)

        # A vector may need a download, so none is made while the index is locked.
        with ThreadPoolExecutor(1) as pool:
            meanwhile = pool.submit(look_up_now)
            query, (meaning, words) = TextQuery.of(reading), meanwhile.result()
        with self._using() as database:
            if words.state != database.state():
                words = look_up(database, meaning)
            return self._moments(query, words, page, only_fitting, video)

    def passages(self, text: str, top: int, video: int | None = None) -> list[meanings.Passage]:
        """Returns the speech and screen text that is nearest in meaning, of one video if given."""
        if not self._has_meanings(video):
            return []
        meaning = meanings.vectors_of([text])[0]
        with self._using() as database:
            return meanings.nearest_passages(database, self._passage_codes, meaning, top, video)

    def search_like(
        self,
        picture: Path,
        top: int = 10,
        *,
        offset: int = 0,
        only_fitting: bool = False,
        video: int | None = None,
    ) -> list[Moment]:
        """Returns the moments with a frame that looks most like a picture, or a short video."""
        page, query = _page(top, offset), PictureQuery(pictures.example_vector(picture))
        with self._using():
            return self._moments(query, None, page, only_fitting, video)

    def counts(self) -> dict[str, int]:
        """Returns how many `videos`, `scenes` and `corrections` there are."""
        scenes = "FROM files CROSS JOIN cues USING (video) WHERE NOT away AND track = ?"
        with self._using() as database:
            return {
                "videos": database.value("SELECT count(*) FROM files WHERE NOT away"),
                "scenes": database.value(f"SELECT count(*) {scenes}", SCENES),
                "corrections": database.value("SELECT count(*) FROM edits WHERE track = ?", SCENES),
            }

    def videos(self, offset: int = 0, limit: int | None = None) -> list[IndexedVideo]:
        """Returns an entry for each file in reach, by folder and then by name: s2 before s10."""
        with self._using() as database:
            return _videos(database, "TRUE", offset, -1 if limit is None else limit)

    def video(self, video: int) -> IndexedVideo:
        with self._using() as database:
            for entry in _videos(database, f"video = {video:d}", 0, 1):
                return entry
        raise CutlineError(f"video {video} is no longer in the index, or its drive is away")

    def video_with(self, digest: str) -> int | None:
        """Returns the id of the video whose file has this SHA-256, if the index has it."""
        with self._using() as database:
            return store.video_with(database, digest)

    def video_at(self, path: Path) -> int | None:
        """Returns the id of the video that was indexed at this path, if one was."""
        with self._using() as database:
            path = path.absolute()
            spellings = path, Path(os.path.realpath(path.parent), path.name), os.path.realpath(path)
            return next(filter(None, (store.video_at(database, Path(p)) for p in spellings)), None)

    def video_named(self, path: Path) -> int:
        """`video_at`, which raises CutlineError if the index has no such file."""
        if not (video := self.video_at(path)):
            raise CutlineError(f"{path}: not in the index; cutline index FOLDER adds it")
        return video

    def scenes(self, video: int) -> list[IndexedCue]:
        with self._using() as database:
            return _cues(database, "video = ? AND track = ?", video, SCENES)

    def cues(self, video: int, track: str, start: float, end: float) -> list[IndexedCue]:
        """Returns the cues of a track that begin from `start` and before `end`."""
        with self._using() as database:
            within = "video = ? AND track = ? AND start >= ? AND start < ?"
            return _cues(database, within, video, track, start, end)

    def tracks(self, video: int) -> dict[str, list[IndexedCue]]:
        """Returns the cues of each track that the index has of a video, with people's edits."""
        with self._using() as database:
            names = store.track_names(database, video)
            return {name: _cues(database, "video = ? AND track = ?", video, name) for name in names}

    def file_of(self, video: int) -> Path | None:
        """Returns a file that holds the video and has not changed since, if there is one."""
        with self._using() as database:
            files = store.files_of(database, video)
        return next((path for path, file in files.items() if file.stamp.matches(path)), None)

    def file_showing(self, scene: int) -> Path | None:
        """Returns `file_of` the video that a scene, or any other cue, belongs to."""
        with self._using() as database:
            video = database.value("SELECT video FROM cues WHERE id = ?", scene)
        return self.file_of(video) if video else None

    def damage(self, scene: int) -> str | None:
        """Returns what was wrong with the scene's video, if only a part could be read."""
        query = "SELECT damage FROM cues JOIN videos ON video = videos.id WHERE cues.id = ?"
        with self._using() as database:
            damage: str | None = database.value(query, scene)
        return damage

    def edit(self, cue: int, text: str, expected: str | None = None) -> IndexedCue:
        """Lays a person's text over the model's. From then on, the cue is found by those words.

        Args:
            expected: The text that the person saw. Raises ConflictError if it has changed.
        """
        with self._using(to_write=True) as database:
            edits.edit_cue(database, cue, text, expected)
            return _cues(database, "id = ?", cue)[0]

    def undo(self, cue: int, expected: str | None = None) -> IndexedCue:
        """Takes back the cue's last edit, unless its text is no longer the `expected` one."""
        with self._using(to_write=True) as database:
            edits.undo_cue(database, cue, expected)
            return _cues(database, "id = ?", cue)[0]

    def correct(self, scene: int, caption: str, expected: str | None = None) -> None:
        """`edit`, for a scene's caption."""
        self.edit(scene, edits.clean_caption(caption), expected)

    def corrections(self) -> list[tuple[Path, float, float, str]]:
        """Returns each corrected scene's video, start, end and caption, also if it is gone."""
        with self._using() as database:
            return edits.corrections(database)

    def corrections_csv(self) -> bytes:
        """Returns `corrections` as a file for `--dataset=folder`, which Excel reads too."""
        rows = [csv_row((in_utf8(str(row[0])), *row[1:])) for row in self.corrections()]
        return "".join(["video,start,end,caption\n", *rows]).encode("utf-8-sig")

    def _reading_of(self, text: str) -> Reading:
        if (reading := reading_of(text)).affirmed is None:
            return reading
        literal = TextQuery.of(Reading(text))
        others = np.stack([*map(pictures.text_vector, (reading.affirmed, reading.wanted))])
        with self._using() as database:
            self._codes.refresh()
            is_literal = ranking.is_literal(database, self._codes, literal, others)
        return Reading(text) if is_literal else reading

    def _has_meanings(self, video: int | None, most_cues: int | None = None) -> bool:
        """Encodes the queued passages first, on a connection that keeps no other thread waiting."""
        with self._using() as database:
            file, queued = database.file, meanings.queued_cues(database, video, most_cues or 1)
        if queued == most_cues:
            _tell_of_queue(file)
        elif queued:
            with self._encoding, closing(Database(file)) as database:
                meanings.encode_queued(database, video)
        with self._using() as database:
            has_passages = meanings.has_passages(database)
        return has_passages and meanings.has_model()

    def _moments(
        self,
        query: Query,
        words: ranking.WordMatches | None,
        page: slice,
        only_fitting: bool,
        video: int | None,
    ) -> list[Moment]:
        """The caller is `_using` the database."""
        database = self._database
        if not self._has_same_weights:
            pictures.check_weights(opening.weights_of(database), self._file)
            self._has_same_weights = True
        self._codes.refresh()
        scenes = ranking.shortlist(database, self._codes, query, page.stop, video)
        searched = len(self._codes if video is None else store.cue_ids(database, video, SCENES))
        candidates = ranking.ranked(database, query, scenes, words)
        moments = ranking.moments(database, candidates, query.least_fitting(searched))
        wanted = (moment for moment in moments if moment.fits or not only_fitting)
        return list(itertools.islice(wanted, page.start, page.stop))

    def _open(self) -> None:
        self._database = opening.open_index(self._file)
        self._codes = Codes(self._database, store.SCENE_CODES)
        self._passage_codes = Codes(self._database, meanings.PASSAGE_CODES)
        self._inode = self._file.stat().st_ino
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
                opening.check(self._database)  # SQLite hands out a damaged value like any other.
                raise


def check_text(text: str) -> None:
    if not text.strip():
        raise CutlineError("the text to search for is empty")
    edits.check_length(text, "text to search for")


@functools.cache
def _tell_of_queue(file: Path) -> None:
    log.warning(
        "%s: hours of speech and text are found only by their words, until the next cutline index "
        "or cutline ask has read them for their meaning",
        file,
    )


def _page(top: int, offset: int) -> slice:
    if not 1 <= top <= MAX_TOP:
        raise CutlineError(f"top is {top}; it must be from 1 to {MAX_TOP:,}")
    if not 0 <= offset <= MAX_TOP:
        raise CutlineError(f"offset is {offset}; it must be from 0 to {MAX_TOP:,}")
    return slice(offset, offset + top)


def _cues(database: Database, condition: str, *values: object) -> list[IndexedCue]:
    columns = "id, start, end, text, confidence, original, details"
    query = f"SELECT {columns} FROM edited_cues WHERE {condition} ORDER BY start, id"
    rows = database.rows(query, *values)
    with database.explained():
        return [replace(IndexedCue(*row[:6]), details=json.loads(row[6] or "{}")) for row in rows]


def _videos(database: Database, condition: str, offset: int, limit: int) -> list[IndexedVideo]:
    query = f"""
        SELECT video, files.path, digest, damage FROM files CROSS JOIN videos ON video = videos.id
        WHERE NOT away AND {condition} ORDER BY sort_key LIMIT ? OFFSET ?
    """
    return [_video(database, *row) for row in database.rows(query, limit, offset)]


def _video(
    database: Database, video: int, path: bytes, digest: str, damage: str | None
) -> IndexedVideo:
    scenes = "FROM edited_cues WHERE video = ? AND track = ?"
    ((count, duration),) = database.rows(f"SELECT count(*), max(end) {scenes}", video, SCENES)
    # A video often opens on black or on a title, so a scene a third of the way in stands for it.
    query = f"SELECT text, (start + end) / 2, confidence {scenes} ORDER BY start LIMIT 1 OFFSET ?"
    ((caption, poster, confidence),) = database.rows(query, video, SCENES, count // 3)
    return IndexedVideo(
        *(video, path_of(path), duration, count, caption, poster),
        tracks=tuple(store.track_names(database, video)),
        edits=database.value("SELECT count(*) FROM edits WHERE digest = ?", digest),
        damage=damage,
        confidence=confidence,
        digest=digest,
    )
