"""`cutline.index` and `cutline.search`. Each imports what it needs only when it is called."""

import functools
import os
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.errors import CutlineError
from serving.library.results import IndexReport, Moment

if TYPE_CHECKING:
    from serving.captioning.engine import Engine
    from serving.library.searching import Catalogue

_Path = str | os.PathLike[str]


def index(
    folder: _Path,
    index: _Path | None = None,
    *,
    target: str | None = None,
    model: "Engine | None" = None,
    tracks: Sequence[str] | None = None,
    repair: bool = False,
) -> IndexReport:
    """Builds or updates the catalogue of every video below a folder.

    Args:
        folder: Where the videos are. One index can hold several folders.
        index: The folder in which to keep the catalogue. The default is in your data folder.
        target: A server's HOST:PORT, whose model then does the work.
        model: What `load` or `connect` returned, in place of the packaged model.
        tracks: Those to store besides the scenes. By default speech, text and chapters.
        repair: Check the whole index now, and rebuild what is damaged or of other weights.

    A video that cannot be read stops no other, and is listed in the report's `failed`.
    """
    from serving.library.extraction import Extractor
    from serving.library.indexing import Indexer

    if target and model:
        raise CutlineError("give a target or a model, not both")
    with ExitStack() as stack:
        if target:
            from serving.server.client import Client

            model = stack.enter_context(Client(target))
        elif model is None:
            from serving.captioning.engine import LocalModel

            model = LocalModel()
        engine, place = model, None if index is None else Path(index)
        return Indexer(Extractor(lambda: engine), Path(folder), place, tracks, repair=repair).once()


def search(
    text: str | None = None,
    index: _Path | None = None,
    *,
    like: _Path | None = None,
    top: int = 10,
    only_fitting: bool = False,
) -> list[Moment]:
    """The moments of a catalogue that fit best, best first.

    Args:
        text: What to look for, such as "a dog on a beach".
        index: The folder that `index` was given.
        like: A picture to look for, in place of a text.
        top: How many moments to return at most.
        only_fitting: Leave out the moments that are merely the nearest.

    The catalogue stays in memory for the next call, which also sees what was indexed meanwhile.
    """
    place = None if index is None else Path(index)
    if text is not None and like is None:
        return _catalogue(place).search(text, top, only_fitting=only_fitting)
    if like is not None and text is None:
        return _catalogue(place).search_like(Path(like), top, only_fitting=only_fitting)
    raise CutlineError("search for a text or for a picture (like=), one of the two")


def _catalogue(index: Path | None) -> "Catalogue":
    from serving.library.database import default_index

    return _opened((index or default_index()).absolute())


@functools.lru_cache(maxsize=1)
def _opened(index: Path) -> "Catalogue":
    from serving.library.searching import Catalogue

    return Catalogue(index)
