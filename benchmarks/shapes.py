"""The share of `shapes` test clips for which a job gets every fact right."""

import argparse
from pathlib import Path

from preprocessing.datasets.annotations import read_rows
from preprocessing.datasets.shapes import facts_right
from trainer.job.sources import dataset_of
from trainer.metrics.bootstrap import interval

if __name__ == "__main__":
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("jobs", nargs="+", type=Path)
    for job in flags.parse_args().jobs:
        rows, truth = read_rows(job / "predictions.json"), dataset_of(job).references("test")
        right = [facts_right(row.caption, truth[row.clip][0])["every fact"] for row in rows]
        print(f"{job}: {interval(100 * one for one in right)} % of {len(rows)} clips")
