"""Whether two Beam workers, each a process, make the index that one process does."""

import argparse
import os
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path
from typing import Any

from pipeline.cache import cache_home
from serving.library.database import Database, index_file

BEAM = "--runner=FnApiRunner", "--direct_running_mode=multi_processing", "--direct_num_workers=2"


def contents(index: Path) -> tuple[list[Any], list[Any]]:
    """Each cue and each file, without the ids, which follow the order of finishing."""
    cues = """
        SELECT digest, track, provenance, start, end, text, confidence, details, times, vectors
        FROM videos JOIN cues ON cues.video = videos.id LEFT JOIN frames ON scene = cues.id
        JOIN tracks ON tracks.video = videos.id AND name = track ORDER BY digest, track, start
    """
    files = "SELECT files.path, digest FROM files JOIN videos ON video = videos.id ORDER BY 1"
    with closing(Database(index_file(index))) as database:
        return database.rows(cues), database.rows(files)


def indexed(folder: Path, *flags: str) -> tuple[list[Any], list[Any]]:
    """Each run has its own cache of tracks, so that it does all of the work."""
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "converted").symlink_to(cache_home() / "converted")
        call = [sys.executable, "-m", "cutline", "index", folder, f"--index={scratch}/index"]
        subprocess.run([*call, *flags], env={**os.environ, "CUTLINE_CACHE": scratch}, check=True)
        return contents(Path(scratch, "index"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="of videos")
    videos = parser.parse_args().folder
    one, two = indexed(videos), indexed(videos, *BEAM)
    print(f"{len(one[1])} files and {len(one[0])} cues: {'equal' if one == two else 'DIFFERENT'}")
