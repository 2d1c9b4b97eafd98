import argparse
import json
from pathlib import Path

from pipeline.errors import one_line
from preprocessing.datasets import DATASETS, load_dataset
from preprocessing.datasets.dataset import statistics


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--dataset", choices=DATASETS, required=True)
    parser.add_argument("--data-dir", type=Path)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--statistics", action="store_true", help="also count words")


def run(flags: argparse.Namespace) -> None:
    dataset = load_dataset(flags.dataset, flags.data_dir)
    summary = dataset.summary()
    if flags.statistics:
        summary["statistics"] = statistics(dataset)
    if flags.json:
        print(json.dumps(summary, ensure_ascii=False))
        return
    print(f"{'split':<6}{'clips':>8}{'captions':>10}{'videos':>8}")
    for name, counts in summary["splits"].items():
        print(f"{name:<6}{counts['clips']:>8}{counts['captions']:>10}{counts['videos']:>8}")
    for name, figure in summary.get("statistics", {}).items():
        print(f"{name}: {figure}")
    for problem in summary["problems"]:
        print(f"problem: {one_line(problem)}")
