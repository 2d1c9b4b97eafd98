"""Word vectors from fastText's `.bin` and `.vec` files, without the library or much memory."""

import codecs
import gzip
import mmap
import struct
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from pipeline.atomic import locked
from pipeline.errors import CutlineError
from pipeline.home import cache_home
from preprocessing.download import download, gunzip

# The English Common Crawl model, whose character n-grams give a vector to any word.
FASTTEXT_URL = "https://dl.fbaipublicfiles.com/fasttext/vectors-crawl/cc.en.300.bin.gz"
_MAGIC = struct.pack("<i", 793712314)
# The signature and version, the training settings, and the dictionary's sizes.
_HEADER = struct.Struct("<4si12id3i2q")
_AFTER_WORD = 10  # A NUL, the word's count and its kind.
_MATRIX = struct.Struct("<?2q")  # Whether it is quantised, its rows and its columns.
_SUPERVISED = 3
_END_OF_SENTENCE = "</s>"
_LONGEST_LINE = 1 << 20


def fasttext_path() -> Path:
    """Where `download_fasttext` puts the model."""
    return cache_home() / "weights" / "fasttext" / "cc.en.300.bin"


def download_fasttext() -> None:
    model = fasttext_path()
    with locked(model.parent, wait=True):
        if not model.exists():
            archive = model.with_name(f"{model.name}.gz")
            download(FASTTEXT_URL, archive, advice="name a fastText file with --word-vectors")
            gunzip(archive, model)


def read_word_vectors(path: Path, words: Sequence[str]) -> dict[str, np.ndarray]:
    """Float32 vectors for those of `words` that the file can give. Its content tells its form."""
    if not path.is_file():
        raise CutlineError(f"{path}: {'not a file' if path.exists() else 'no such file'}")
    try:
        with path.open("rb") as stream:
            start = stream.read(4)
        if start == _MAGIC:
            return _from_model(path, words)
        if start == b"PK\x03\x04":
            raise CutlineError("a zip archive; unpack it and name the .bin or .vec file")
        with gzip.open(path) if start.startswith(b"\x1f\x8b") else path.open("rb") as text:
            return _from_text(iter(lambda: text.readline(_LONGEST_LINE), b""), words)
    except CutlineError as error:
        raise CutlineError(f"{path}: {error}") from None
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise CutlineError(f"{path}: damaged or cut short ({error}); download it again") from None


def _from_model(path: Path, words: Sequence[str]) -> dict[str, np.ndarray]:
    """A word's vector is the mean of its own row, if it has one, and its n-grams' rows."""
    wanted = {word.encode(): word for word in words}
    word_rows: dict[str, int] = {}
    damaged = CutlineError("the model is damaged or cut short; download it again")
    with path.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data:
        if len(data) < _HEADER.size:
            raise damaged
        _, version, width, *settings, entries, known, _, _, pruned = _HEADER.unpack_from(data)
        kind, buckets, shortest, longest = settings[6:10]
        if version not in (11, 12):
            raise CutlineError(f"fastText format {version}, not 11 or 12; use the .vec file")
        position = _HEADER.size
        for row in range(entries):
            if (end := data.find(b"\0", position)) < 0:
                raise damaged
            if row < known and (entry := data[position:end]) in wanted:
                word_rows[wanted[entry]] = row
            position = end + _AFTER_WORD
        position += 8 * max(pruned, 0)
        if position + _MATRIX.size > len(data):
            raise damaged
        quantised, *shape = _MATRIX.unpack_from(data, position)
        position += _MATRIX.size
        if quantised:
            raise CutlineError("a quantised model (.ftz); use the .bin or .vec file it came from")
        if shape != [known + buckets, width] or min(shape) < 1 or min(known, buckets) < 0:
            raise damaged
        if position + 4 * shape[0] * width > len(data):
            raise damaged
    if not buckets or (version == 11 and kind == _SUPERVISED):  # These learnt no n-grams.
        longest = 0

    vectors = {}
    # Not mapped: the system would bring in the neighbours of each row, gigabytes in all.
    with path.open("rb", buffering=0) as matrix:
        for word in wanted.values():
            rows = [word_rows[word]] if word in word_rows else []
            rows += [known + _hash(gram) % buckets for gram in _grams(word, shortest, longest)]
            total = np.zeros(width, np.float32)
            for row in rows:
                matrix.seek(position + 4 * width * row)
                total += np.frombuffer(matrix.read(4 * width), "<f4")
            if not np.isfinite(total).all():
                raise CutlineError(f"the vector of {word!r} is not finite")
            if rows:
                vectors[word] = total / len(rows)
    return vectors


def _grams(word: str, shortest: int, longest: int) -> Iterator[str]:
    if word == _END_OF_SENTENCE:
        return
    marked = f"<{word}>"
    for start in range(len(marked)):
        for end in range(start + max(shortest, 1), min(start + longest, len(marked)) + 1):
            if end > 1 and start < len(marked) - 1:  # A mark alone is no n-gram.
                yield marked[start:end]


def _hash(gram: str) -> int:
    """FNV-1a, but over signed bytes, as in the library: it matters for all but ASCII."""
    value = 2166136261
    for byte in memoryview(gram.encode()).cast("b"):
        value = ((value ^ byte) * 16777619) & 0xFFFFFFFF
    return value


def _from_text(lines: Iterable[bytes], words: Sequence[str]) -> dict[str, np.ndarray]:
    """Lines stay bytes: a word may be a Unicode space, and only wanted lines are worth parsing."""
    wanted = {word.encode(): word for word in words}
    vectors: dict[str, np.ndarray] = {}
    promised, width, count = None, 0, 0
    last = (0, b"")
    for number, line in enumerate(lines, 1):
        if number == 1:
            line = _checked_start(line)
        if not (head := line.split(None, 1)):
            continue
        if not width:
            cells = line.split()
            if len(cells) == 2 and all(cell.isdigit() for cell in cells):
                promised, width = map(int, cells)
                continue
            width = len(cells) - 1
        count += 1
        last = (number, line)
        if count == 1 or head[0] in wanted:
            word, vector = _entry(number, line, width)
            if word in wanted:
                vectors.setdefault(wanted[word], vector)  # The commoner of two comes first.
    if not count:
        raise CutlineError("holds no word vectors")
    _entry(*last, width)  # A download that stopped leaves half a line.
    if promised not in (None, count):
        raise CutlineError(
            f"the header promises {promised} words but {count} follow; "
            "download it again, or delete the header if you shortened the file"
        )
    return vectors


def _checked_start(line: bytes) -> bytes:
    if line.startswith(_MAGIC):
        raise CutlineError("a compressed model; run gunzip on it first")
    if b"\0" in line:
        raise CutlineError("neither UTF-8 text nor a model from fastText 0.1 or later")
    return line.removeprefix(codecs.BOM_UTF8)


def _entry(number: int, line: bytes, width: int) -> tuple[bytes, np.ndarray]:
    word, *cells = line.strip().rsplit(None, width)
    vector = _numbers(cells)
    # GloVe has words with spaces in them. A number after the space is one too many, though.
    surplus = len(word.split()) > 1 and _numbers(word.split()[-1:]) is not None
    if vector is None or surplus or not cells or len(cells) != width:
        count = f"{width} " if width else ""
        raise CutlineError(
            f"line {number}: expected a word and {count}finite numbers, parted by spaces"
        )
    return word, vector


def _numbers(cells: list[bytes]) -> np.ndarray | None:
    try:
        with np.errstate(over="ignore"):
            values = np.array([float(cell) for cell in cells], np.float32)
    except ValueError:
        return None
    return values if np.isfinite(values).all() else None
