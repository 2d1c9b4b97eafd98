"""The tracks of the videos that were added on the page, and people's edits to them.

Each upload is one JSON file in the user's data folder. The video itself stays in the browser.
"""

import json
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from aiohttp import web

from pipeline.atomic import locked, write_text
from pipeline.errors import CorruptError, CutlineError
from serving.library.results import IndexedCue

FORMAT_VERSION = 1


@dataclass
class StoredUpload:
    """What is known of one upload.

    Attributes:
        added: Milliseconds since 1970.
        state: "unfinished" until a job has ended as "done", "failed" or "cancelled".
        caption: The model's sentence for the whole video.
        tracks: The model's cues, as `POST /describe` gives them.
        edits: For each "track/place", the texts that a person has saved there, oldest first.
        notes: Warnings, and why a track is missing.
    """

    id: str
    name: str
    added: float
    state: str = "unfinished"
    error: str | None = None
    duration: float | None = None
    caption: str | None = None
    tracks: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    edits: dict[str, list[str]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def cue(self, track: str, place: int) -> IndexedCue:
        """Returns the cue with its last edit. Its id is its place in the track."""
        made = self.tracks[track][place]
        text = [made["text"], *self.edits.get(f"{track}/{place}", ())][-1]
        if text == made["text"]:
            return IndexedCue(place, made["start"], made["end"], text, made.get("confidence"), None)
        return IndexedCue(place, made["start"], made["end"], text, None, made["text"])

    def edited_tracks(self) -> dict[str, list[IndexedCue]]:
        return {
            track: [self.cue(track, place) for place in range(len(cues))]
            for track, cues in self.tracks.items()
        }

    def add_tracks(self, tracks: Mapping[str, list[dict[str, Any]]]) -> None:
        """A track that is here already stays, since its edits belong to its very cues."""
        self.tracks = {**tracks, **self.tracks}


class UploadStore:
    """Threads and processes may share one folder, which is made at the first write."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._among_threads = folder, threading.Lock()

    def read(self, upload_id: str) -> StoredUpload:
        file = self._file(upload_id)
        try:
            fields = json.loads(file.read_bytes())
            if fields.pop("format_version") > FORMAT_VERSION:
                raise CutlineError(f"{file}: has a newer format than this release; upgrade Cutline")
            return StoredUpload(**fields)
        except FileNotFoundError:
            raise web.HTTPNotFound(text="There is no such upload, or it was removed.") from None
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            raise CorruptError(f"{file}: damaged ({error})") from None

    def newest_first(self) -> tuple[list[StoredUpload], list[str]]:
        """Returns the uploads, and a message for each file that cannot be read."""
        uploads, problems = [], []
        for file in self._folder.glob("[0-9a-z]*.json"):
            try:
                uploads.append(self.read(file.stem))
            except web.HTTPNotFound:
                continue  # It has just been removed.
            except CutlineError as error:
                problems.append(str(error))
        return sorted(uploads, key=lambda upload: -upload.added), problems

    def add(self, upload: StoredUpload) -> None:
        """If that id is stored already, it only gains the tracks and typed texts that it lacks."""
        with self._locked():
            if not self._file(upload.id).exists():
                return self._write(upload)
            stored = self.read(upload.id)
            stored.add_tracks(upload.tracks)
            for key, texts in upload.edits.items():
                known = stored.edits.get(key, [])
                stored.edits[key] = known + [text for text in texts if text not in known]
            self._write(stored)

    @contextmanager
    def changing(self, upload_id: str) -> Iterator[StoredUpload]:
        """Yields the upload, and stores it afterwards. Nobody else writes in between."""
        with self._locked():
            yield (upload := self.read(upload_id))
            self._write(upload)

    def remove(self, upload_id: str) -> None:
        with self._locked():
            self._file(upload_id).unlink(missing_ok=True)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        try:
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with self._among_threads, locked(self._folder, wait=True):
                yield
        except OSError as error:
            text = f"The server cannot write to {self._folder} ({error.strerror})"
            raise web.HTTPInsufficientStorage(text=text) from None

    def _write(self, upload: StoredUpload) -> None:
        fields = {"format_version": FORMAT_VERSION, **asdict(upload)}
        write_text(self._file(upload.id), json.dumps(fields), overwrite=True)

    def _file(self, upload_id: str) -> Path:
        return self._folder / f"{upload_id}.json"
