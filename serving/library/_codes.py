"""A short binary code for each scene that can be found, so that millions are compared at once.

Bit n says whether the scene's mean vector is above the average picture's in dimension n.
"""

import functools
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import simsimd

from serving.library import _frames, _pictures
from serving.library._database import Database
from serving.library._vectors import WIDTH

CENTRE = Path(__file__).with_name("picture_centre.npy")
SPREAD = Path(__file__).with_name("picture_spread.npy")
_IDS_IN_BLOCK = 1 << 14
_WORDS = WIDTH // 64
_ROW = np.dtype([("scene", "<i8"), ("scale", "<f2"), ("hubness", "<f2")])
_RAW_ROW = f"V{_ROW.itemsize}"  # NumPy copies these several times as fast as it does fields.
_BYTES = 8 * _WORDS + _ROW.itemsize
_BY_DISTANCE = 30  # For each scene that is wanted, about this many pass the first comparison.
_SAMPLED = 100_000  # So many distances say which of them all are near.
_PLACE_VALUES = 1 << np.arange(6)  # Of the binary digits to which a query is rounded.


class Block(NamedTuple):
    """Some scenes' codes.

    Attributes:
        rows: [scenes]. The bits, as ±1 and times `scale`, stand for the vector less the centre.
        bits: [scenes, words].
    """

    rows: np.ndarray
    bits: np.ndarray

    @classmethod
    def of(cls, scenes: np.ndarray, means: np.ndarray) -> Self:
        apart, rows = means - centre(), np.empty(len(scenes), _ROW)
        rows["scene"], rows["hubness"] = scenes, _pictures.excess_hubness(means)
        rows["scale"] = np.square(apart).sum(1) / np.abs(apart).sum(1).clip(1e-12)
        return cls(rows, _signs(apart))

    @classmethod
    def joined(cls, blocks: Sequence["Block"]) -> Self:
        rows = np.concatenate([block.rows.view(_RAW_ROW) for block in blocks])
        return cls(rows.view(_ROW), np.concatenate([block.bits for block in blocks]))

    def only(self, wanted: np.ndarray) -> "Block":
        places = np.flatnonzero(wanted)
        return Block(self.rows.view(_RAW_ROW).take(places).view(_ROW), self.bits.take(places, 0))

    def distances(self, codes: np.ndarray) -> np.ndarray:
        """Returns [scenes, codes]: in how many bits each pair differs. It needs a scene or more."""
        ours, theirs = (bits.view(np.uint8) for bits in (self.bits, codes))
        counts: Any = "uint16"  # SimSIMD's type hints leave out its integer outputs.
        return np.asarray(simsimd.cdist(ours, theirs, "hamming", dtype="bin8", out_dtype=counts))

    def products(self, vector: np.ndarray) -> np.ndarray:
        """Returns the vector's product with each code, as ±1: a Hamming distance for each digit."""
        step = max(np.abs(vector).max(), 1e-12) / _PLACE_VALUES.sum()
        levels = np.rint((vector / step + _PLACE_VALUES.sum()) / 2).astype(int)
        digits = _signs(levels & _PLACE_VALUES[:, None])
        agreement = WIDTH - 2 * self.distances(digits).astype(np.float32)
        products: np.ndarray = agreement @ (step * _PLACE_VALUES).astype(np.float32)
        return products

    def checksum(self) -> int:
        return zlib.crc32(self.bits.T.tobytes(), zlib.crc32(self.rows.tobytes()))


def show(database: Database, scenes: Sequence[int], *, shown: bool) -> None:
    """Adds the scenes' codes, or takes them out."""
    ids = np.array(scenes, "<i8")
    for number in np.unique(ids // _IDS_IN_BLOCK).tolist():
        own, old = ids[ids // _IDS_IN_BLOCK == number], _read(database, number)
        if shown and len(new := np.setdiff1d(own, old.rows["scene"])):
            add(database, Block.of(new, _frames.means(database, new.tolist())))
        elif not shown and (is_own := np.isin(old.rows["scene"], own)).any():
            _write(database, number, old.only(~is_own))


def add(database: Database, new: Block) -> None:
    numbers = new.rows["scene"] // _IDS_IN_BLOCK
    for number in np.unique(numbers).tolist():
        block = Block.joined([_read(database, number), new.only(numbers == number)])
        _write(database, number, block)


def check(database: Database) -> None:
    for number, checksum in database.rows("SELECT block, checksum FROM codes"):
        if checksum != _read(database, number).checksum():
            raise database.damaged("a checksum has changed")


class Codes:
    """An index's codes, as they were at the last `follow`. Use both inside one transaction.

    They are kept in memory from the second search on. A command makes only one, and reading each
    block twice costs it less than fresh memory for them all would.
    """

    def __init__(self, database: Database) -> None:
        self._database, self._searches = database, 0
        self._sizes: dict[tuple[int, int], int] = {}  # By a block's number and checksum.
        self._kept: dict[tuple[int, int], Block] = {}

    def __len__(self) -> int:
        return sum(self._sizes.values())

    def follow(self) -> None:
        keys = sorted(self._database.rows("SELECT block, checksum FROM codes"))
        self._sizes = {key: self._sizes.get(key) or _size(self._database, key[0]) for key in keys}
        self._kept = {key: self._kept[key] for key in keys if key in self._kept}

    def nearest(self, query: _pictures.Query, count: int) -> np.ndarray:
        """Returns, in order of id, the rows of the `count` scenes that seem to fit best."""
        self._searches += 1
        if len(self) <= count:
            return _by_id(Block.joined([*self._blocks()]).rows) if self else np.empty(0, _ROW)
        vector = query.rough_vector * _spread()
        near = self._by_hamming_distance(vector, _BY_DISTANCE * count)
        scores = near.rows["scale"] * near.products(vector)
        scores -= query.hubness * near.rows["hubness"].astype(np.float32)
        return _by_id(near.rows[np.argpartition(-scores, min(count, len(scores)) - 1)[:count]])

    def _by_hamming_distance(self, vector: np.ndarray, count: int) -> Block:
        """Returns about the `count` codes that are nearest to the vector's own."""
        code, step = _signs(vector[None]), -(-len(self) // _SAMPLED)
        apart = [block.distances(code)[:, 0] for block in self._blocks()]
        sample = np.concatenate([own[::step] for own in apart])
        limit = int(np.bincount(sample).cumsum().searchsorted(count / len(self) * len(sample)))
        near = zip(self._blocks(), apart, strict=True)
        return Block.joined([block.only(own <= limit) for block, own in near])

    def _blocks(self) -> Iterator[Block]:
        for key in filter(self._sizes.get, self._sizes):
            block = self._kept.get(key) or _read(self._database, key[0])
            if self._searches > 1:
                self._kept[key] = block
            yield block


@functools.cache
def centre() -> np.ndarray:
    """The average picture's vector."""
    average: np.ndarray = np.load(CENTRE).astype(np.float32)
    return average


@functools.cache
def _spread() -> np.ndarray:
    """How far pictures lie from the centre in each dimension, and so how much its bit is worth.

    The mean is 1. benchmarks/picture_spread.py measures it.
    """
    spread: np.ndarray = np.load(SPREAD).astype(np.float32)
    return spread


def _by_id(rows: np.ndarray) -> np.ndarray:
    return rows.take(np.argsort(rows["scene"]))


def _signs(vectors: np.ndarray) -> np.ndarray:
    return np.packbits(vectors > 0, axis=1).view("<u8")


def _size(database: Database, number: int) -> int:
    """Returns how many scenes a block has."""
    length = database.value("SELECT length(packed) FROM codes WHERE block = ?", number)
    scenes, rest = divmod(length or 0, _BYTES)
    if rest:
        raise database.damaged("the scenes' codes are incomplete")
    return int(scenes)


def _read(database: Database, number: int) -> Block:
    scenes = _size(database, number)
    packed = np.empty(scenes * _BYTES, np.uint8)
    if scenes:
        database.read_blob("codes", "packed", number, packed.data)
    bits, rows = packed[: scenes * 8 * _WORDS], packed[scenes * 8 * _WORDS :]
    return Block(rows.view(_ROW).copy(), bits.view("<u8").reshape(_WORDS, scenes).T.copy())


def _write(database: Database, number: int, block: Block) -> None:
    packed = block.bits.T.tobytes() + block.rows.tobytes()
    database.run("REPLACE INTO codes VALUES (?, ?, ?)", number, block.checksum(), packed)
