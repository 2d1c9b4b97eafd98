"""Search of speech and screen text by meaning: a MiniLM's vector for each passage, in English.

A track that is stored or edited joins a queue, from which its passages are encoded later. So an
index needs no model to be written, and one that was made without the model gains the vectors.
"""

import bisect
import functools
import itertools
import json
import logging
import zlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from pipeline.errors import CutlineError, one_line
from pipeline.parallel import usable_cores
from pipeline.progress import progress
from preprocessing.backbones.hub import HubModel
from preprocessing.vectors import unit
from serving.library.codes import Block, Codes, CodeTable
from serving.library.database import Database
from tracks.words import storable

log = logging.getLogger("cutline")
# sentence-transformers/all-MiniLM-L6-v2 as ONNX. Its vectors are part of the index's format.
MINILM = HubModel(
    "Xenova/all-MiniLM-L6-v2", "CUTLINE_MINILM_DIR", "751bff37182d3f1213fa05d7196b954e230abad9"
)
NETWORK = "onnx/model_quantized.onnx"
PASSAGE_CODES = CodeTable("passage_codes", 384)
PASSAGE_CHARACTERS = (
    300  # About 20 seconds of speech. Each passage starts halfway through the last.
)
_MOST_TOKENS = 256  # What the model was trained on.
_LONGEST_PAUSE = {"speech": 5.0, "text": 0.0}  # Seconds between two cues of one passage.
_FEWEST_WORDS = 4  # A menu's entry is near to too many queries, and is found by its words.
# The share of a text's words that must be in the model's vocabulary. To the model, all texts in
# another language, and all nonsense, mean much the same.
_LEAST_KNOWN = 0.6
_BY_CODES = 20  # The codes choose so many times the passages that are wanted.
_FITTING_COSINE = 0.38  # From this, a passage bears on a query of _FULL_QUERY words or more.
_FULL_QUERY, _FOR_EACH_WORD_FEWER = 4, 0.06  # A short query is near to more by chance.


class Meaning(NamedTuple):
    """A query's vector, and the cosine from which a passage bears on it."""

    vector: np.ndarray
    fitting: float


class Passage(NamedTuple):
    """Cues that follow each other. `margin` is their cosine with a query, less the fitting one."""

    video: int
    track: str
    start: float
    end: float
    text: str
    margin: float


def vector_of(text: str) -> np.ndarray | None:
    """Returns a unit vector, or None if the text is not English or the model is not at hand."""
    if not (model := _model()):
        return None
    tokenizer, session = model
    encoding = tokenizer.encode(storable(text))
    by_word = itertools.groupby(
        zip(encoding.word_ids, encoding.tokens, strict=True), lambda p: p[0]
    )
    words = [[piece for _, piece in pieces] for word, pieces in by_word if word is not None]
    known = [
        len(pieces) == 1 and pieces[0].isascii() and pieces[0].isalpha()
        for pieces in words
        if pieces[0].isalpha() or pieces[0] == "[UNK]"
    ]
    if not known or sum(known) < _LEAST_KNOWN * len(known):
        return None
    ids = np.array([encoding.ids], np.int64)
    inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
    return unit(session.run(None, inputs)[0][0].mean(0))


def meaning_of(query: str) -> Meaning | None:
    if (vector := vector_of(query)) is None:
        return None
    fewer = max(0, _FULL_QUERY - len(query.split()))
    return Meaning(vector, _FITTING_COSINE + _FOR_EACH_WORD_FEWER * fewer)


def nearest_passages(
    database: Database, codes: Codes, meaning: Meaning, count: int, video: int | None
) -> list[Passage]:
    """Returns up to `count` passages, of one video if given. None overlaps a better one."""
    if video is None:
        codes.refresh()
        ids = codes.nearest(meaning.vector, _BY_CODES * count)["id"].tolist()
    else:
        ids = database.column("SELECT id FROM cues WHERE video = ?", video)
    query = """
        SELECT video, track, cue, last, CAST(vector AS BLOB)
        FROM json_each(?) CROSS JOIN passages ON cue = value CROSS JOIN cues ON cues.id = cue
        WHERE EXISTS (SELECT 1 FROM files WHERE files.video = cues.video AND NOT away)
    """
    rows = database.rows(query, json.dumps(ids))
    vectors = np.frombuffer(b"".join(row[4] for row in rows), "<f2")
    cosines = vectors.reshape(len(rows), PASSAGE_CODES.width).astype(np.float32) @ meaning.vector
    passages: list[Passage] = []
    taken: set[int] = set()
    for n in np.argsort(-cosines, kind="stable"):
        found, track, first, last, _ = rows[n]
        if len(passages) < count and taken.isdisjoint(range(first, last + 1)):
            taken.update(range(first, last + 1))
            query = "SELECT start, end, text FROM edited_cues WHERE id BETWEEN ? AND ? ORDER BY id"
            starts, ends, texts = zip(*database.rows(query, first, last), strict=True)
            margin = float(cosines[n]) - meaning.fitting
            passages.append(Passage(found, track, starts[0], max(ends), _joined(texts), margin))
    return passages


def has_passages(database: Database) -> bool:
    return bool(database.value("SELECT 1 FROM passages LIMIT 1"))


def check(database: Database) -> None:
    PASSAGE_CODES.check(database)
    query = "SELECT 1 FROM passages WHERE length(CAST(vector AS BLOB)) IS NOT ? LIMIT 1"
    if database.value(query, 2 * PASSAGE_CODES.width):
        raise database.damaged("a passage's vector is incomplete")


def queue_track(database: Database, video: int, track: str) -> None:
    if track in _LONGEST_PAUSE:
        database.run("INSERT OR IGNORE INTO unencoded VALUES (?, ?)", video, track)


def can_encode(database: Database) -> bool:
    """Whether a track is queued, in an index that can be written to."""
    return bool(database.value("SELECT 1 FROM unencoded LIMIT 1")) and database.is_writable


def encode_queued(database: Database) -> None:
    """Encodes the passages that are new or edited. The index is not locked while the model runs."""
    if not can_encode(database):
        return
    queued = database.rows("SELECT video, track FROM unencoded")
    with progress("Reading speech and text for their meaning", len(queued), "tracks") as advance:
        for video, track in queued:
            if not _encode_track(database, video, track):
                return
            advance(1)


def _encode_track(database: Database, video: int, track: str) -> bool:
    """Returns False if the model is needed, and is not at hand."""
    cues_query = """
        SELECT id, start, end, text, length(coalesce(original, text)) FROM edited_cues
        WHERE video = ? AND track = ? ORDER BY id
    """
    stored_query = """
        SELECT cue, last, checksum FROM cues CROSS JOIN passages ON cue = cues.id
        WHERE video = ? AND track = ?
    """
    cues = database.rows(cues_query, video, track)
    texts = {
        (first, last, zlib.crc32(text.encode())): text
        for first, last, text in _passages(cues, _LONGEST_PAUSE[track])
    }
    stored = set(database.rows(stored_query, video, track))
    vectors = {key: vector_of(text) for key, text in texts.items() if key not in stored}
    if any(vector is None for vector in vectors.values()) and not _model():
        return False
    with database.transaction(to_write=True):
        now = (
            database.rows(cues_query, video, track),
            set(database.rows(stored_query, video, track)),
        )
        if now != (cues, stored):  # Someone has edited or encoded it meanwhile.
            return True
        outdated = [first for first, *_ in stored - texts.keys()]
        PASSAGE_CODES.remove(database, outdated)
        database.run_each("DELETE FROM passages WHERE cue = ?", zip(outdated))
        if new := {key: vector for key, vector in vectors.items() if vector is not None}:
            rows = ((*key, vector.astype("<f2").tobytes()) for key, vector in new.items())
            database.run_each("INSERT INTO passages VALUES (?, ?, ?, ?)", rows)
            ids = np.array([first for first, *_ in new])
            PASSAGE_CODES.add(database, Block.of(ids, np.stack([*new.values()])))
        database.run("DELETE FROM unencoded WHERE video = ? AND track = ?", video, track)
    return True


def _passages(cues: Sequence[Any], longest_pause: float) -> Iterator[tuple[int, int, str]]:
    """Yields each passage's first cue, last cue and text. An edit moves no passage's ends."""
    ids, starts, ends, texts, lengths = zip(*cues, strict=True) if cues else [()] * 5
    breaks = [
        n
        for n in range(1, len(cues))
        if ids[n] != ids[n - 1] + 1 or starts[n] >= ends[n - 1] + longest_pause
    ]
    offsets = [0, *itertools.accumulate(length + 1 for length in lengths)]
    for first, end in itertools.pairwise([0, *breaks, len(cues)]):
        stop = first
        while stop < end:
            stop = min(end, bisect.bisect_left(offsets, offsets[first] + PASSAGE_CHARACTERS))
            if len((text := _joined(texts[first:stop])).split()) >= _FEWEST_WORDS:
                yield ids[first], ids[stop - 1], text
            halfway = bisect.bisect_left(offsets, offsets[first] + PASSAGE_CHARACTERS / 2)
            first = min(halfway, stop)


def _joined(texts: Sequence[str]) -> str:
    return " ".join(" ".join(texts).split())


@functools.cache
def _model() -> tuple[Any, Any] | None:
    """Returns the tokenizer and the network. Without them, search goes by words alone."""
    import onnxruntime
    from tokenizers import Tokenizer

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = usable_cores()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    try:
        pieces, network = MINILM.file("tokenizer.json"), MINILM.file(NETWORK)
    except CutlineError as error:
        log.warning("warning: nothing is found by its meaning: %s", one_line(error))
        return None
    try:
        tokenizer = Tokenizer.from_file(str(pieces))
        session = onnxruntime.InferenceSession(network, options, ["CPUExecutionProvider"])
    except Exception as error:  # Neither library's errors have a narrower class in common.
        raise CutlineError(f"{pieces.parent}: not a whole MiniLM; fetch it again") from error
    tokenizer.no_padding()
    tokenizer.enable_truncation(_MOST_TOKENS)
    return tokenizer, session
