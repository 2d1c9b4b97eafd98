"""Search of speech and screen text by meaning: a vector for each passage, in English.

A track that is stored or edited joins a queue, from which its passages are encoded later. So an
index needs no model to be written, and one that was made without the model gains the vectors.
"""

import bisect
import functools
import itertools
import json
import logging
import zlib
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pipeline.errors import CutlineError, one_line
from pipeline.progress import progress
from serving.library.codes import Block, Codes, CodeTable
from serving.library.database import Database
from tracks.words import storable

if TYPE_CHECKING:
    from preprocessing.backbones.retrieval import Embedder

log = logging.getLogger("cutline")
PASSAGE_CODES = CodeTable("passage_codes", 384)
# Passages come in two sizes. A long one is two steps, about 40 seconds of speech, and one begins at
# each step. A remark in passing is lost in that, so every sentence or two is also a short one.
_STEP_CHARACTERS, _SHORT_CHARACTERS = 300, 100
LONGEST_PAUSE = {"speech": 5.0, "text": 0.0}  # Seconds between two cues of one passage.
_FEWEST_WORDS = 4  # A menu's entry is near to too many queries, and is found by its words.
_BY_CODES = 30  # The codes choose so many times the passages that are wanted.
_LARGEST_CODED = 0.12  # One dimension is about 0.74 in every vector, and would swamp the codes.
_FOR_BEING_SHORT = 0.02  # By so much a short passage's cosine is higher, for the same merit.
# The cosine from which a passage fits, by the number that are searched: with few, chance is lower.
_FITTING_COSINES = {3: 0.78, 200: 0.84}
_OF_VIDEO = "FROM cues CROSS JOIN passages ON cue = cues.id WHERE video = ?"
_Key = tuple[int, int, int, int]  # A passage's first and last cue, and its text's length and CRC.


class Passage(NamedTuple):
    """Cues that follow each other. `margin` is their cosine with a query, less the fitting one."""

    video: int
    track: str
    start: float
    end: float
    text: str
    margin: float


def has_model() -> bool:
    return _model() is not None


def vectors_of(texts: Sequence[str]) -> np.ndarray:
    """Returns unit vectors [texts, 384] for a few queries or captions. It needs the model."""
    return np.stack([_vector_of(storable(text)) for text in texts])


def is_understood(text: str) -> bool:
    """Whether it is English, and the model is at hand."""
    return bool((model := _model()) and model.is_english(text))


def nearest_passages(
    database: Database, codes: Codes, vector: np.ndarray, count: int, video: int | None
) -> list[Passage]:
    """Returns up to `count` passages, best first, of one video if given. They may overlap."""
    if video is None:
        codes.refresh()
        ids = codes.nearest(_for_codes(vector), _BY_CODES * count)["id"].tolist()
    else:
        ids = database.column(f"SELECT passages.id {_OF_VIDEO}", video)
    query = """
        SELECT video, track, cue, last, characters, CAST(vector AS BLOB)
        FROM json_each(?) CROSS JOIN passages ON passages.id = value
        CROSS JOIN cues ON cues.id = cue
        WHERE EXISTS (SELECT 1 FROM files WHERE files.video = cues.video AND NOT away)
    """
    rows = database.rows(query, json.dumps(ids))
    vectors = np.frombuffer(b"".join(row[5] for row in rows), "<f2")
    cosines = vectors.reshape(len(rows), PASSAGE_CODES.width).astype(np.float32) @ vector
    is_short = np.array([row[4] < _STEP_CHARACTERS for row in rows])
    fitting = _fitting_cosine(len(codes if video is None else ids))
    margins = cosines - _FOR_BEING_SHORT * is_short - fitting
    passages = []
    for n in np.argsort(-margins, kind="stable")[:count]:
        found, track, first, last, *_ = rows[n]
        query = "SELECT start, end, text FROM edited_cues WHERE id BETWEEN ? AND ? ORDER BY id"
        starts, ends, texts = zip(*database.rows(query, first, last), strict=True)
        margin = float(margins[n])
        passages.append(Passage(found, track, starts[0], max(ends), joined(texts), margin))
    return passages


def without_overlaps(best_first: Iterable[Passage]) -> list[Passage]:
    kept: list[Passage] = []
    for one in best_first:
        rivals = (other for other in kept if (other.video, other.track) == (one.video, one.track))
        if not any(one.start < other.end and other.start < one.end for other in rivals):
            kept.append(one)
    return kept


def passage_codes(ids: np.ndarray, vectors: np.ndarray) -> Block:
    return Block.of(ids, _for_codes(vectors))


def has_passages(database: Database) -> bool:
    return bool(database.value("SELECT 1 FROM passages LIMIT 1"))


def check(database: Database) -> None:
    PASSAGE_CODES.check(database)
    query = "SELECT 1 FROM passages WHERE length(CAST(vector AS BLOB)) IS NOT ? LIMIT 1"
    if database.value(query, 2 * PASSAGE_CODES.width):
        raise database.damaged("a passage's vector is incomplete")


def queue_track(database: Database, video: int, track: str) -> None:
    if track in LONGEST_PAUSE:
        database.run("INSERT OR IGNORE INTO unencoded VALUES (?, ?)", video, track)


def remove_track(database: Database, video: int, track: str) -> None:
    _remove(database, [*_stored(database, video, track).values()])


def queued_cues(database: Database, video: int | None, most: int) -> int:
    """Counts up to `most` cues that wait to be encoded, of one video if given."""
    query = """
        SELECT count(*) FROM (
            SELECT 1 FROM unencoded LEFT JOIN cues USING (video, track)
            WHERE unencoded.video = coalesce(?, unencoded.video) LIMIT ?
        )
    """
    return int(database.value(query, video, most)) if database.is_writable else 0


def encode_queued(database: Database, only: int | None = None) -> None:
    """Encodes the passages that are new or edited, of `only` one video if given.

    The index is not locked while the model runs.
    """
    if not queued_cues(database, only, 1):
        return
    query = "SELECT video, track FROM unencoded WHERE video = coalesce(?, video)"
    queued = database.rows(query, only)
    with progress("Reading speech and text for their meaning", len(queued), "tracks") as advance:
        for video, track in queued:
            if not _encode_track(database, video, track):
                return
            advance(1)


def joined(texts: Sequence[str]) -> str:
    return " ".join(" ".join(texts).split())


def _encode_track(database: Database, video: int, track: str) -> bool:
    """Returns False if the model is needed, and is not at hand."""
    query = """
        SELECT id, start, end, text, coalesce(original, text) FROM edited_cues
        WHERE video = ? AND track = ? ORDER BY id
    """
    cues, stored = database.rows(query, video, track), _stored(database, video, track)
    texts = {
        (first, last, len(text), zlib.crc32(text.encode())): text
        for first, last, text in _passages(cues, LONGEST_PAUSE[track])
    }
    new: dict[_Key, np.ndarray] = {}
    if missing := [key for key in texts if key not in stored]:
        if not (model := _model()):
            return False
        english = [key for key in missing if model.is_english(texts[key])]
        new = dict(zip(english, model.vectors([texts[key] for key in english]), strict=True))
    with database.transaction(to_write=True):
        if (database.rows(query, video, track), _stored(database, video, track)) != (cues, stored):
            return True  # Someone has edited or encoded it meanwhile.
        _remove(database, [stored[key] for key in stored.keys() - texts.keys()])
        _add(database, new)
        database.run("DELETE FROM unencoded WHERE video = ? AND track = ?", video, track)
    return True


def _stored(database: Database, video: int, track: str) -> dict[_Key, int]:
    """Returns the id of each passage of a track."""
    query = f"SELECT cue, last, characters, checksum, passages.id {_OF_VIDEO} AND track = ?"
    return {row[:4]: row[4] for row in database.rows(query, video, track)}


def _add(database: Database, vectors: dict[_Key, np.ndarray]) -> None:
    query = "INSERT INTO passages VALUES (NULL, ?, ?, ?, ?, ?) RETURNING id"
    ids = [database.value(query, *key, vectors[key].astype("<f2").tobytes()) for key in vectors]
    if ids:
        PASSAGE_CODES.add(database, passage_codes(np.array(ids), np.stack([*vectors.values()])))


def _remove(database: Database, ids: list[int]) -> None:
    PASSAGE_CODES.remove(database, ids)
    database.run_each("DELETE FROM passages WHERE id = ?", zip(ids))


def _passages(cues: Sequence[Any], longest_pause: float) -> Iterator[tuple[int, int, str]]:
    """Yields each passage's first cue, last cue and text. An edit moves no passage's ends."""
    ids, starts, ends, texts, originals = zip(*cues, strict=True) if cues else [()] * 5
    breaks = [
        n
        for n in range(1, len(cues))
        if ids[n] != ids[n - 1] + 1 or starts[n] >= ends[n - 1] + longest_pause
    ]
    for first, end in itertools.pairwise([0, *breaks, len(cues)]):
        steps = _cuts(originals[first:end], _STEP_CHARACTERS)
        long = zip(steps, steps[2:] or steps[1:], strict=False)
        for span in *long, *itertools.pairwise(_cuts(originals[first:end], _SHORT_CHARACTERS)):
            start, stop = first + span[0], first + span[1]
            if len((text := joined(texts[start:stop])).split()) >= _FEWEST_WORDS:
                yield ids[start], ids[stop - 1], text


def _cuts(texts: Sequence[str], step: int) -> list[int]:
    """Cuts a run of cues about every `step` characters, at a sentence's end if one is near."""
    offsets = [0, *itertools.accumulate(len(text) + 1 for text in texts)]

    def cost(cut: int, wanted: int) -> int:
        is_clean = cut == len(texts) or texts[cut - 1].endswith((".", "?", "!"))
        return abs(offsets[cut] - wanted) - step // 3 * is_clean

    cuts = [0]
    while cuts[-1] < len(texts):
        wanted = offsets[cuts[-1]] + step
        last = min(bisect.bisect(offsets, wanted + step), len(texts))
        cuts.append(min(range(cuts[-1] + 1, last + 1), key=functools.partial(cost, wanted=wanted)))
    return cuts


@functools.lru_cache(maxsize=256)
def _vector_of(text: str) -> np.ndarray:
    model = _model()
    assert model
    return model.vectors([text])[0]


def _fitting_cosine(passages: int) -> float:
    counts, cosines = zip(*_FITTING_COSINES.items(), strict=True)
    return float(np.interp(np.log(passages or 1), np.log(counts), cosines))


def _for_codes(vectors: np.ndarray) -> np.ndarray:
    clipped: np.ndarray = vectors.clip(-_LARGEST_CODED, _LARGEST_CODED)
    return clipped


@functools.cache
def _model() -> "Embedder | None":
    """Without it, search goes by words alone."""
    from preprocessing.backbones.retrieval import Embedder

    try:
        return Embedder()
    except CutlineError as error:
        log.warning("warning: nothing is found by its meaning: %s", one_line(error))
        return None
