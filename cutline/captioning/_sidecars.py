"""Warns where a player would show a subtitle file in place of what its viewer expects.

mpv and Jellyfin load `film.srt` and `film.ANYTHING.srt` for `film.mp4`, and prefer such a file to
the subtitles inside the video.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pipeline.errors import VideoError
from pipeline.outputs import is_ours
from preprocessing.video.container import blamed_on, picture_stream
from preprocessing.video.excerpts import split_excerpt
from preprocessing.video.filenames import is_video

_SUBTITLE_FILES = (".srt", ".vtt", ".ass", ".ssa", ".sub", ".idx", ".smi", ".sup", ".scc")


class Sidecars:
    """Lists each folder once."""

    def __init__(self) -> None:
        self._by_first_word: dict[Path, dict[str, list[Path]]] = {}

    def warnings(self, video: Path, subtitles: Path) -> Iterator[str]:
        """Yields a line for each way in which `subtitles`, written for `video`, could mislead."""
        source = split_excerpt(video)[0]
        near = self._namesakes(subtitles)
        for player_of in (path for path in near if _loads(path, subtitles) and is_video(path)):
            if os.path.realpath(player_of) != os.path.realpath(source):
                yield (
                    f"players may load it for {player_of.name} too, though it is about "
                    f"{source.name}; rename one of the videos, or use --output-dir"
                )
            elif own := _own_subtitles(player_of, [path for path in near if path != subtitles]):
                yield (
                    f"{source.name} has subtitles of its own ({own}), and players may show these "
                    "captions in their place; use --output-dir to keep them apart"
                )

    def _namesakes(self, path: Path) -> list[Path]:
        """The files beside `path` whose names are the same up to the first dot."""
        if path.parent not in self._by_first_word:
            groups = self._by_first_word[path.parent] = {}
            with suppress(OSError):
                for other in sorted(path.parent.iterdir()):
                    groups.setdefault(_first_word(other), []).append(other)
        return self._by_first_word[path.parent].get(_first_word(path), [])


def _own_subtitles(video: Path, beside: list[Path]) -> str | None:
    with suppress(VideoError), blamed_on(video), picture_stream(video) as (container, _):
        if container.streams.subtitles:
            return "inside the file"
    files = (path for path in beside if path.suffix.lower() in _SUBTITLE_FILES)
    return next((path.name for path in files if _loads(video, path) and not is_ours(path)), None)


def _loads(video: Path, subtitles: Path) -> bool:
    return subtitles.name.casefold().startswith(f"{video.stem.casefold()}.")


def _first_word(path: Path) -> str:
    return path.name.casefold().partition(".")[0]
