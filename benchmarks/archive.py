"""Search in a generated archive, beside the same search in a thousand scenes.

Each scene has a caption, one frame and a line of speech, whose words follow Zipf's law. Each line
is a short passage, and a long one begins at every fourth. 2.5 million scenes need 12 GB of disk.
"""

import argparse
import functools
import itertools
import os
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from pathlib import Path
from unittest import mock

import numpy as np

from preprocessing.vectors import unit
from preprocessing.video.identity import Stamp
from serving.library import fulltext, meanings, opening, pictures, store
from serving.library.codes import Block
from serving.library.database import Database, index_file
from serving.library.searching import Catalogue

IN_VIDEO, SECONDS, VOCABULARY, WORDS_SAID, VECTORS, ROUNDS = 1000, 8, 50_000, 12, 20_000, 3
LINES_IN_STEP = 4  # Of a long passage, which has two steps.
SHOWN = ["man woman dog child", "rides cuts plays holds", "ball guitar onion bike", "beach room"]
_SYLLABLES = [first + second for first in "bdfgklmnprtvz" for second in "aiou"]
_WORDS = ["".join(_SYLLABLES[n // 52**k % 52] for k in range(3)) for n in range(VOCABULARY)]


def caption(rng: np.random.Generator) -> str:
    """Of so few words that each is in a quarter of the captions: too common to be looked up."""
    return "a {} {} a {} in a {}".format(*(rng.choice(kind.split()) for kind in SHOWN))


def speech(video: int) -> list[str]:
    ranks = VOCABULARY ** np.random.default_rng(video).random((IN_VIDEO, WORDS_SAID))
    return [" ".join(map(_WORDS.__getitem__, line)) for line in ranks.astype(int).tolist()]


def fill(index: Path, scenes: int) -> None:
    """Writes the rows in bulk, as `store.put` would but for checksums. It can be resumed."""
    rng, file = np.random.default_rng(0), index_file(index)
    if not file.exists():
        with opening.writing(file):
            pass
    noise = 0.03 * rng.standard_normal((VECTORS, pictures.WIDTH), np.float32)
    vectors = unit(pictures.centre() + noise).astype("<f2")
    with closing(Database(file)) as database:
        database.run("PRAGMA synchronous = OFF")
        database.run("CREATE TEMP TABLE pool (id INTEGER PRIMARY KEY, vector BLOB, caption TEXT)")
        captions = [caption(rng) for _ in range(200)]
        rows = ((n, own.tobytes(), captions[n % 200]) for n, own in enumerate(vectors))
        database.run_each("INSERT INTO pool VALUES (?, ?, ?)", rows)
        codes = store.scene_codes(np.arange(VECTORS), vectors.astype(np.float32))
        passage_codes = _fill_pool_of_passages(database, rng)
        done = database.value("SELECT count(*) FROM videos")
        for first in range(done, scenes // IN_VIDEO, 50):
            with database.transaction(to_write=True):
                for number in range(first, min(first + 50, scenes // IN_VIDEO)):
                    _add_video(database, number, codes)
                    _add_passages(database, number, passage_codes)


def _fill_pool_of_passages(database: Database, rng: np.random.Generator) -> Block:
    """One video's passages. They are near enough to any description to join its shortlist."""
    short = [(line, line) for line in range(IN_VIDEO)]
    starts = range(0, IN_VIDEO - LINES_IN_STEP, LINES_IN_STEP)
    spans = short + [(line, line + 2 * LINES_IN_STEP - 1) for line in starts]
    typical = meanings.vectors_of([caption(rng) for _ in range(10)]).mean(0)
    vectors = unit(typical + 0.02 * rng.standard_normal((len(spans), len(typical))))
    database.run("CREATE TEMP TABLE said (id INTEGER PRIMARY KEY, first, last, vector BLOB)")
    rows = ((n, *spans[n], vector.astype("<f2").tobytes()) for n, vector in enumerate(vectors))
    database.run_each("INSERT INTO said VALUES (?, ?, ?, ?)", rows)
    return meanings.passage_codes(np.arange(len(spans)), vectors)


def _add_passages(database: Database, number: int, pool: Block) -> None:
    first_id, first_line = len(pool.rows) * number + 1, IN_VIDEO * (2 * number + 1) + 1
    columns = f"id + ?1, first + ?2, last + ?2, (last - first + 1) * {7 * WORDS_SAID}, 0, vector"
    database.run(f"INSERT INTO passages SELECT {columns} FROM said", first_id, first_line)
    meanings.PASSAGE_CODES.add(database, _varied(pool, first_id, number))


def _add_video(database: Database, number: int, codes: Block) -> None:
    path = database.file.with_name(f"tape {number}.mp4")
    video = store.add_video(database, str(number), path)
    store.link_file(database, path, store.File(video, Stamp(0, 0)))
    first, pooled = 2 * IN_VIDEO * number + 1, IN_VIDEO * number % VECTORS
    pool = f"FROM pool WHERE id BETWEEN {pooled} AND {pooled + IN_VIDEO - 1}"
    scene, start = f"id + {first - pooled}", f"(id - {pooled}) * {SECONDS}"
    cue = f"{scene}, {video}, 'scenes', {start}, {start} + {SECONDS}, caption, 0.9, NULL"
    database.run(f"INSERT INTO cues SELECT {cue} {pool}")
    database.run(f"INSERT INTO frames SELECT {scene}, zeroblob(8), vector {pool}")
    database.run(f"INSERT INTO means SELECT {scene}, vector {pool}")
    database.run(f"INSERT INTO {fulltext.CAPTIONS} (rowid, words) SELECT {scene}, caption {pool}")
    said = list(enumerate(speech(number)))
    lines = ((first + IN_VIDEO + n, video, n * SECONDS, text) for n, text in said)
    database.run_each("INSERT INTO cues VALUES (?, ?, 'speech', ?3, ?3 + 6, ?, 1, NULL)", lines)
    following = [text for _, text in said[1:]] + [""]  # A passage runs on into the next line.
    passages = ((first + IN_VIDEO + n, f"{text} {following[n]}") for n, text in said)
    database.run_each(f"INSERT INTO {fulltext.CUES} (rowid, words) VALUES (?, ?)", passages)
    for track in "scenes", "speech":
        database.run("INSERT INTO tracks VALUES (?, ?, '{}', 0)", video, track)
    own = codes.only(codes.rows["id"] // IN_VIDEO == number % (VECTORS // IN_VIDEO))
    store.SCENE_CODES.add(database, _varied(own, first, number))


def _varied(pool: Block, first_id: int, seed: int) -> Block:
    """The pool's vectors recur, but no two codes may be equal, or ties would swell the search."""
    rows = pool.rows.copy()
    rows["id"] = first_id + np.arange(len(rows))
    flips = np.random.default_rng(seed).integers(0, 2**64, (len(rows), 1), np.uint64)
    return Block(rows, pool.bits ^ flips)


def milliseconds(work: Callable[[str], object], texts: list[str], rounds: int) -> str:
    """The median over the texts of each one's least time, with no vector kept between rounds."""
    times = np.zeros((rounds, len(texts), 2))
    for turn, (n, text) in itertools.product(range(rounds), enumerate(texts)):
        meanings._vector_of.cache_clear()
        began = np.array([time.perf_counter(), time.process_time()])
        work(text)
        times[turn, n] = 1000 * ([time.perf_counter(), time.process_time()] - began)
    clock, cpu = times.min(0).T
    return f"{np.median(clock):.0f} ms (slowest {max(clock):.0f}; CPU {np.median(cpu):.0f})"


def load_pages(file: Path, *, into_memory: bool) -> None:
    """Has the system's cache hold all of the file, or none."""
    with file.open("rb", buffering=0) as opened:
        if into_memory:
            while opened.read(1 << 24):
                pass
        else:
            os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def warm(index: Path, scenes: int, *, in_memory: bool) -> None:
    """Times whole searches, the text's vector included, and then without that."""
    rng = np.random.default_rng(1)
    descriptions = list(dict.fromkeys(caption(rng) for _ in range(40)))[:20]
    lines = [speech(rng.integers(scenes // IN_VIDEO))[n] for n in range(20)]
    phrases = [" ".join(own.split()[3:8]) for own in lines]
    load_pages(index_file(index), into_memory=in_memory)
    print(f"{scenes:,} scenes, warm, with the file {'in memory' if in_memory else 'on the disk'}:")
    with Catalogue(index) as catalogue:
        for text in "a red car", "snow", "two cats":
            catalogue.search(text)
        rounds = ROUNDS if in_memory else 1
        for name, texts in ("a description", descriptions), ("a phrase", phrases):
            print(f"  {name}: {milliseconds(catalogue.search, texts, rounds)}", flush=True)
        with mock.patch.object(pictures, "text_vector", functools.cache(pictures.text_vector)):
            found = sum(text in (catalogue.search(text)[0].quote or "") for text in phrases)
            print(f"  without SigLIP: {milliseconds(catalogue.search, phrases, 2)}")
    print(f"  {found} of 20 phrases are first")


def cold(index: Path) -> tuple[float, float]:
    """The CPU seconds and peak megabytes of the command."""
    call = [sys.executable, "-m", "cutline", "search", "a dog on a beach", f"--index={index}"]
    process = subprocess.Popen(call, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the two indexes are kept")
    parser.add_argument("--scenes", type=int, default=2_500_000)
    flags = parser.parse_args()
    sizes = {flags.folder / "small": IN_VIDEO, flags.folder / "large": flags.scenes}
    with ProcessPoolExecutor(1) as pool:  # A command's peak memory is at least its parent's.
        list(pool.map(fill, sizes, sizes.values()))
    small, large = np.median([[cold(place) for place in sizes] for _ in range(ROUNDS)], axis=0)
    print(
        f"the command: {large[0]:.2f} s and {large[1]:,.0f} MB, against {small[0]:.2f} s and "
        f"{small[1]:,.0f} MB, so {large[0] / small[0]:.2f} times as long",
        flush=True,
    )
    for place, size in sizes.items():
        warm(place, size, in_memory=True)
    warm(flags.folder / "large", flags.scenes, in_memory=False)
