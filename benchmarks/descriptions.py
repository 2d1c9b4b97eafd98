"""Can a film be followed from its descriptions alone? Today's, beside a release's.

    python -m benchmarks.descriptions WORK CHECKOUT FILM...

Each side drafts the descriptions from an empty cache of tracks, and its processor time is printed.
WORK then gets a paper for each side, under a name that does not tell which: the descriptions, and
the questions of film_questions.tsv, which were written from the frames alone. A reader who has
seen nothing else answers one paper. The marks go into film_questions.tsv, and are summed here.
"""

import argparse
import csv
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from pipeline.cache import cache_home
from pipeline.manifest import fingerprint

QUESTIONS = Path(__file__).with_name("film_questions.tsv")
_DESCRIBE = sys.executable, "-m", "cutline", "describe", "--track=descriptions"


def draft(checkout: Path, film: Path, output: Path) -> None:
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    with tempfile.TemporaryDirectory() as cache:
        (Path(cache) / "converted").symlink_to(cache_home() / "converted")
        subprocess.run(
            [*_DESCRIBE, film, "--output", output],
            cwd=checkout,
            env=os.environ | {"CUTLINE_CACHE": cache, "PYTHONPATH": str(checkout)},
            check=True,
        )
    seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    print(f"{output.name}: {seconds:.0f} s of processor time", flush=True)


def main(work: Path, checkout: Path, films: list[Path]) -> None:
    work.mkdir(parents=True, exist_ok=True)
    with QUESTIONS.open(encoding="utf-8") as file:
        rows = [*csv.DictReader((line for line in file if line[0] != "#"), dialect="excel-tab")]
    for side, code in {"release": checkout, "today": Path(__file__).parents[1]}.items():
        paper = []
        for film in films:
            if not (output := work / f"{film.stem}-{side}.srt").exists():
                draft(code, film, output)
            asked = [row for row in rows if row["film"] == film.stem]
            paper += ["# A film", output.read_text(), "## Questions"]
            paper += [f"{n}. {row['question']}" for n, row in enumerate(asked, 1)]
            right = sum(row[side] == "right" for row in asked)
            print(f"{film.stem}, {side}: {right} of {len(asked)} answers were right")
        (work / f"paper-{fingerprint(paper)[:6]}.md").write_text("\n".join(paper))


if __name__ == "__main__":
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("work", type=lambda path: Path(path).resolve())
    flags.add_argument("checkout", type=lambda path: Path(path).resolve())
    flags.add_argument("films", type=lambda path: Path(path).resolve(), nargs="+")
    main(**vars(flags.parse_args()))
