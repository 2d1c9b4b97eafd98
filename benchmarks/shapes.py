"""The share of `shapes` test clips for which a job gets every fact right."""

import argparse
from pathlib import Path

from preprocessing.annotations import read_rows
from preprocessing.datasets import load_dataset
from preprocessing.datasets.shapes.story import read_story
from trainer.metrics.bootstrap import interval

if __name__ == "__main__":
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("jobs", nargs="+", type=Path)
    truth = load_dataset("shapes").references("test")
    for job in flags.parse_args().jobs:
        rows = read_rows(job / "predictions.json")
        right = [read_story(row.caption) == read_story(truth[row.clip][0]) for row in rows]
        print(f"{job}: {interval(100 * one for one in right)} % of {len(rows)} clips")
