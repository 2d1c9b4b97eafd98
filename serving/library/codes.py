"""Binary codes, one bit for each dimension of a vector, so that millions are compared at once."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import simsimd

from serving.library.database import Database

_IDS_IN_BLOCK = 1 << 14
_ROW = np.dtype([("id", "<i8"), ("scale", "<f2"), ("hubness", "<f2")])
_RAW_ROW = f"V{_ROW.itemsize}"  # NumPy copies these several times as fast as it does fields.
_BY_DISTANCE = 30  # For each code that is wanted, about this many pass the first comparison.
_SAMPLED = 100_000  # So many distances are enough to choose the limit of that comparison.
_PLACE_VALUES = 1 << np.arange(6)  # Of the binary digits to which a query is rounded.


class Block(NamedTuple):
    """The codes of some cues.

    Attributes:
        rows: [cues]. The bits, as ±1 and times `scale`, stand for the vector.
        bits: [cues, 64-bit words].
    """

    rows: np.ndarray
    bits: np.ndarray

    @classmethod
    def of(cls, ids: np.ndarray, vectors: np.ndarray, hubness: np.ndarray | float = 0) -> Self:
        rows = np.empty(len(ids), _ROW)
        rows["id"], rows["hubness"] = ids, hubness
        rows["scale"] = np.square(vectors).sum(1) / np.abs(vectors).sum(1).clip(1e-12)
        return cls(rows, _signs(vectors))

    @classmethod
    def joined(cls, blocks: Sequence["Block"]) -> Self:
        rows = np.concatenate([block.rows.view(_RAW_ROW) for block in blocks])
        return cls(rows.view(_ROW), np.concatenate([block.bits for block in blocks]))

    def only(self, wanted: np.ndarray) -> "Block":
        places = np.flatnonzero(wanted)
        return Block(self.rows.view(_RAW_ROW).take(places).view(_ROW), self.bits.take(places, 0))

    def distances(self, codes: np.ndarray) -> np.ndarray:
        """Returns [cues, codes]: in how many bits each pair differs. It needs a cue or more."""
        ours, theirs = (bits.view(np.uint8) for bits in (self.bits, codes))
        counts: Any = "uint16"  # SimSIMD's type hints leave out its integer outputs.
        return np.asarray(simsimd.cdist(ours, theirs, "hamming", dtype="bin8", out_dtype=counts))

    def products(self, vector: np.ndarray) -> np.ndarray:
        """Returns the vector's product with each code, as ±1: a Hamming distance for each digit."""
        step = max(np.abs(vector).max(), 1e-12) / _PLACE_VALUES.sum()
        levels = np.rint((vector / step + _PLACE_VALUES.sum()) / 2).astype(int)
        digits = _signs(levels & _PLACE_VALUES[:, None])
        agreement = len(vector) - 2 * self.distances(digits).astype(np.float32)
        products: np.ndarray = agreement @ (step * _PLACE_VALUES).astype(np.float32)
        return products

    def checksum(self) -> int:
        return zlib.crc32(self.bits.T.tobytes(), zlib.crc32(self.rows.tobytes()))


@dataclass(frozen=True)
class CodeTable:
    """A table of codes of `width` bits. Each row is a block, for one range of ids."""

    name: str
    width: int

    def add(self, database: Database, new: Block) -> None:
        numbers = new.rows["id"] // _IDS_IN_BLOCK
        for number in np.unique(numbers).tolist():
            block = Block.joined([self.read(database, number), new.only(numbers == number)])
            self._write(database, number, block)

    def remove(self, database: Database, ids: Sequence[int]) -> None:
        for number in {cue // _IDS_IN_BLOCK for cue in ids}:
            block = self.read(database, number)
            if (is_removed := np.isin(block.rows["id"], ids)).any():
                self._write(database, number, block.only(~is_removed))

    def absent(self, database: Database, ids: Sequence[int]) -> list[int]:
        """Returns those of `ids` that have no code."""
        absent = np.array(ids, "<i8")
        for number in {cue // _IDS_IN_BLOCK for cue in ids}:
            absent = np.setdiff1d(absent, self.read(database, number).rows["id"])
        return list(absent.tolist())

    def check(self, database: Database) -> None:
        for number, checksum in self.blocks(database):
            if checksum != self.read(database, number).checksum():
                raise database.damaged("a checksum has changed")

    def blocks(self, database: Database) -> list[tuple[int, int]]:
        """Returns each block's number and checksum."""
        return sorted(database.rows(f"SELECT block, checksum FROM {self.name}"))

    def size(self, database: Database, number: int) -> int:
        """Returns how many codes a block has."""
        length = database.value(f"SELECT length(packed) FROM {self.name} WHERE block = ?", number)
        count, rest = divmod(length or 0, self.width // 8 + _ROW.itemsize)
        if rest:
            raise database.damaged("a block of codes is incomplete")
        return int(count)

    def read(self, database: Database, number: int) -> Block:
        count = self.size(database, number)
        packed = np.empty(count * (self.width // 8 + _ROW.itemsize), np.uint8)
        if count:
            database.read_blob(self.name, "packed", number, packed.data)
        bits, rows = np.split(packed, [count * self.width // 8])
        words = bits.view("<u8").reshape(self.width // 64, count)
        return Block(rows.view(_ROW).copy(), words.T.copy())

    def _write(self, database: Database, number: int, block: Block) -> None:
        packed = block.bits.T.tobytes() + block.rows.tobytes()
        database.run(f"REPLACE INTO {self.name} VALUES (?, ?, ?)", number, block.checksum(), packed)


class Codes:
    """Searches a table's codes as they were at the last `refresh`. Use both in one transaction.

    They are kept in memory from the second search on. A command makes only one, and reading each
    block twice costs it less than fresh memory for them all would.
    """

    def __init__(self, database: Database, table: CodeTable) -> None:
        self._database, self._table, self._searches = database, table, 0
        self._sizes: dict[tuple[int, int], int] = {}  # By a block's number and checksum.
        self._kept: dict[tuple[int, int], Block] = {}

    def __len__(self) -> int:
        return sum(self._sizes.values())

    def refresh(self) -> None:
        keys = self._table.blocks(self._database)
        self._sizes = {
            key: self._sizes.get(key) or self._table.size(self._database, key[0]) for key in keys
        }
        self._kept = {key: self._kept[key] for key in keys if key in self._kept}

    def nearest(self, vector: np.ndarray, count: int, hubness: float = 0.0) -> np.ndarray:
        """Returns, in order of id, the rows of the `count` codes with the highest product.

        Args:
            hubness: How much of each row's hubness is taken off its product.
        """
        self._searches += 1
        if len(self) <= count:
            return _by_id(Block.joined([*self._blocks()]).rows) if self else np.empty(0, _ROW)
        near = self._by_hamming_distance(vector, _BY_DISTANCE * count)
        scores = near.rows["scale"] * near.products(vector)
        scores -= hubness * near.rows["hubness"].astype(np.float32)
        return _by_id(near.rows[np.argpartition(-scores, min(count, len(scores)) - 1)[:count]])

    def _by_hamming_distance(self, vector: np.ndarray, count: int) -> Block:
        """Returns about the `count` codes that are nearest to the vector's code."""
        code, step = _signs(vector[None]), -(-len(self) // _SAMPLED)
        by_block = [block.distances(code)[:, 0] for block in self._blocks()]
        sample = np.concatenate([distances[::step] for distances in by_block])
        limit = int(np.bincount(sample).cumsum().searchsorted(count / len(self) * len(sample)))
        pairs = zip(self._blocks(), by_block, strict=True)
        return Block.joined([block.only(distances <= limit) for block, distances in pairs])

    def _blocks(self) -> Iterator[Block]:
        for key in filter(self._sizes.get, self._sizes):
            block = self._kept.get(key) or self._table.read(self._database, key[0])
            if self._searches > 1:
                self._kept[key] = block
            yield block


def _by_id(rows: np.ndarray) -> np.ndarray:
    return rows.take(np.argsort(rows["id"]))


def _signs(vectors: np.ndarray) -> np.ndarray:
    return np.packbits(vectors > 0, axis=1).view("<u8")
