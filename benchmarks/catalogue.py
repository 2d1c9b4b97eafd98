"""How fast a catalogue is built, brought up to date and searched, and in how much memory.

With --stores it compares the candidates for holding the vectors, which needs
`pip install lancedb sqlite-vec apsw`.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import numpy as np

import cutline
from preprocessing.video import open_video
from serving.library import _database, _vectors
from serving.library._store import Stamp, Store, StoredScene

SCENES, SCENES_IN_VIDEO, FRAMES_IN_SCENE, WIDTH, CLIPS = 100_000, 200, 5, 768, 20
WORDS = ["man woman dog child", "rides cuts plays holds", "ball guitar onion bike", "beach room"]
PEERS = {
    "LanceDB": (
        "import lancedb; table = lancedb.connect(place).open_table('scenes')",
        "table.search(query).distance_type('dot').limit(150)"
        ".select(['id', '_distance']).to_arrow()",
    ),
    "sqlite-vec": (
        "import apsw, sqlite_vec; sql = apsw.Connection(place + '/vec'); "
        "sql.enable_load_extension(True); sql.load_extension(sqlite_vec.loadable_path())",
        "sql.execute('SELECT rowid FROM scenes WHERE v MATCH ? AND k = 150', "
        "[query.tobytes()]).fetchall()",
    ),
    "SQLite and NumPy": (
        "from pathlib import Path; from serving.library._store import Store; "
        "from serving.library._means import Means; means = Means(); "
        f"means.follow(Store(Path(place, '{_database.FILE_NAME}')))",
        "np.argpartition(-means.times(query), 150)",
    ),
}


def sentence(rng: np.random.Generator) -> str:
    """Of so few words that each is in a quarter of the captions or more: the slowest case."""
    return "a {} {} a {} in a {}".format(*(rng.choice(kind.split()) for kind in WORDS))


def fill(index: Path) -> None:
    rng, file = np.random.default_rng(0), _database.file_of(index)
    _database.create(file, _vectors.identity())
    captions = [sentence(rng) for _ in range(SCENES_IN_VIDEO)]
    with closing(Store(file)) as store, store.transaction(to_write=True):
        for video in range(SCENES // SCENES_IN_VIDEO):
            noise = rng.random((SCENES_IN_VIDEO, FRAMES_IN_SCENE, WIDTH), np.float32) - 0.5
            times = np.arange(SCENES_IN_VIDEO * FRAMES_IN_SCENE).reshape(SCENES_IN_VIDEO, -1)
            scenes = (
                StoredScene(float(own[0]), own[-1] + 1.0, caption, own, frames)
                for own, caption, frames in zip(times, captions, _vectors.unit(noise), strict=True)
            )
            store.add(index / f"{video}.mp4", Stamp(0, 0), str(video), scenes)


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def command(*arguments: object) -> tuple[float, float]:
    """The seconds and peak megabytes of a cutline command, from a cold start."""
    began, call = time.perf_counter(), [sys.executable, "-m", "cutline", *map(str, arguments)]
    _, status, usage = os.wait4(subprocess.Popen(call, stdout=subprocess.DEVNULL).pid, 0)
    assert status == 0
    return time.perf_counter() - began, usage.ru_maxrss / 1024


def searching(index: Path) -> None:
    rng = np.random.default_rng(1)
    cold, peak = command("search", *(sentence(rng) for _ in range(3)), "--index", index)
    warm = [1000 * seconds(lambda: cutline.search(sentence(rng), index)) for _ in range(41)][1:]
    print(
        f"{SCENES:,} scenes: a warm search takes {np.median(warm):.0f} ms (slowest {max(warm):.0f})"
    )
    print(f"the command, with three texts: {cold:.1f} s and {peak:,.0f} MB")


def indexing(clips: list[Path], folder: Path) -> None:
    (videos := folder / "videos").mkdir()
    flags = videos, "--index", folder / "clips"
    for clip in clips:
        shutil.copy(clip, videos)
    length = sum(open_video(clip).duration for clip in clips)
    took, peak = command("index", *flags)
    print(f"indexing {length:.0f} s of video: {length / took:.1f} times as fast, {peak:,.0f} MB")
    smallest = min(videos.iterdir(), key=lambda path: path.stat().st_size)
    for n in range(1000 - len(clips)):
        os.link(smallest, videos / f"copy-{n}{smallest.suffix}")
    command("index", *flags)
    print(f"an unchanged folder of 1,000: {command('index', *flags)[0]:.1f} s")


def stores(index: Path) -> None:
    """Each finds the exact shortlist among the scenes' mean vectors, in a process of its own."""
    import apsw
    import lancedb
    import pyarrow
    import sqlite_vec

    with closing(Store(_database.file_of(index))) as store:
        vectors = np.concatenate([block for _, block in store.means_after(0)])
    column = pyarrow.FixedSizeListArray.from_arrays(vectors.ravel(), WIDTH)
    table = pyarrow.table({"id": np.arange(SCENES), "vector": column})
    lancedb.connect(index).create_table("scenes", table)
    with apsw.Connection(str(index / "vec")) as sql:
        sql.enable_load_extension(True)
        sql.load_extension(sqlite_vec.loadable_path())
        sql.execute(f"CREATE VIRTUAL TABLE scenes USING vec0 (v float[{WIDTH}])")
        sql.executemany("INSERT INTO scenes (v) VALUES (?)", ([v.tobytes()] for v in vectors))
    print("| store | first answer, s | later ones, ms |\n|---|---|---|")
    for name, (opening, asking) in PEERS.items():
        script = f"""
import time, timeit, numpy as np
place, query, began = {str(index)!r}, np.ones({WIDTH}, np.float32), time.perf_counter()
{opening}
ask = lambda: {asking}
ask()
first, later = time.perf_counter() - began, np.median(timeit.repeat(ask, number=1, repeat=9))
print(f"| {name} | {{first:.1f}} | {{1000 * later:.0f}} |")
"""
        subprocess.run([sys.executable, "-c", script], check=True)


if __name__ == "__main__":
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("data", type=Path, help="holds msvd/")
    options.add_argument("--stores", action="store_true")
    given = options.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if not given.stores:
            indexing(sorted((given.data / "msvd/YouTubeClips").iterdir())[:CLIPS], Path(scratch))
        fill(Path(scratch))
        (stores if given.stores else searching)(Path(scratch))
