"""`cutline.index`, `search` and `ask`. Each imports what it needs only when it is called."""

import functools
import logging
import os
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.errors import CutlineError
from serving.library.results import Answer, IndexReport, Moment

if TYPE_CHECKING:
    from serving.captioning.engine import Engine
    from serving.library.searching import Catalogue

log = logging.getLogger("cutline")
_Path = str | os.PathLike[str]


def index(
    folder: _Path,
    index: _Path | None = None,
    *,
    target: str | None = None,
    model: "Engine | None" = None,
    tracks: Sequence[str] | None = None,
    repair: bool = False,
    speech_model: str | None = None,
    language: str | None = None,
    soundtrack: int | None = None,
    subtitles: bool = True,
    context: _Path | None = None,
) -> IndexReport:
    """Builds or updates the index of every video below a folder.

    Args:
        folder: Where the videos are. One index can hold several folders.
        index: The folder in which to keep the index. The default is in your data folder.
        target: A server's HOST:PORT, whose model then does the work.
        model: What `load` or `connect` returned, in place of the packaged model.
        tracks: Those to store besides the scenes. By default speech, text and chapters.
        repair: Check the whole index now, and rebuild what is damaged or of other weights.
        speech_model, language, soundtrack, subtitles, context: As for `describe`. Without any of
            them, each video keeps those with which it was last indexed.

    A video that cannot be read stops no other, and is listed in the report's `failed`.
    """
    from cutline.flags import given_speech_options
    from serving.library.extraction import Extractor
    from serving.library.indexing import Indexer

    if target and model:
        raise CutlineError("give a target or a model, not both")
    speech = given_speech_options(speech_model, language, soundtrack, subtitles, context)
    with ExitStack() as stack:
        if target:
            from serving.server.client import Client

            model = stack.enter_context(Client(target))
        elif model is None:
            from serving.captioning.engine import LocalModel

            model = LocalModel()
        engine, place = model, None if index is None else Path(index)
        extract = Extractor(lambda: engine)
        return Indexer(extract, Path(folder), place, tracks, repair=repair, speech=speech).once()


def search(
    text: str | None = None,
    index: _Path | None = None,
    *,
    like: _Path | None = None,
    top: int = 10,
    only_fitting: bool = False,
    video: _Path | None = None,
) -> list[Moment]:
    """Returns the moments of an index that fit best, best first.

    Args:
        text: What to look for, such as "a dog on a beach".
        index: The folder that `index` was given.
        like: A picture to look for, in place of a text.
        top: How many moments to return at most.
        only_fitting: Leave out the moments that are merely the nearest.
        video: The one file of the index to search.

    The index stays in memory for the next call, which also sees what was indexed meanwhile.
    """
    if (text is None) == (like is None):
        raise CutlineError("search for a text or for a picture (like=), one of the two")
    catalogue = _opened(_folder_of(index))
    only = None if video is None else catalogue.video_named(Path(video))
    if like is not None:
        return catalogue.search_like(Path(like), top, only_fitting=only_fitting, video=only)
    return catalogue.search(text or "", top, only_fitting=only_fitting, video=only)


def ask(
    question: str,
    video: _Path | None = None,
    *,
    index: _Path | None = None,
    describer: str | None = None,
    describer_model: str | None = None,
) -> Answer:
    """Returns the passages and scenes that bear on a question, and an answer from them.

    Args:
        video: The one file to ask about. If the index lacks it, its tracks are made and cached.
        index: The folder that `index` was given.
        describer, describer_model: As for `load`. A server's model words the answer. Without one,
            the answer is a quotation, unless the question is about what is seen.
    """
    from serving.library.asking import ASKED_TRACKS, ask_index, ask_tracks, check_question
    from serving.library.database import index_file
    from serving.library.opening import index_exists

    check_question(question, describer, describer_model)
    folder = _folder_of(index)
    if video is None:
        return ask_index(_opened(folder), question, None, describer, describer_model)
    path = Path(video)
    if index is not None or index_exists(index_file(folder)):
        catalogue = _opened(folder)
        number = catalogue.video_at(path)
        file = catalogue.file_of(number) if number and path.exists() else None
        if number and file and file.samefile(path) and "speech" in catalogue.video(number).tracks:
            return ask_index(catalogue, question, number, describer, describer_model)

    from serving.captioning.engine import LocalModel
    from tracks.catalog import TrackOptions, open_catalog

    catalog = open_catalog(TrackOptions(LocalModel(), screen_terms=True))
    tracks = catalog.tracks(path, ASKED_TRACKS)
    if notice := catalog.notice():
        log.warning("%s", notice)
    return ask_tracks(question, path.absolute(), tracks, describer, describer_model, keeps=True)


def _folder_of(index: _Path | None) -> Path:
    from serving.library.database import default_index

    return (default_index() if index is None else Path(index)).absolute()


@functools.lru_cache(maxsize=1)
def _opened(index: Path) -> "Catalogue":
    from serving.library.searching import Catalogue

    return Catalogue(index)
