import argparse
import json
from pathlib import Path

from pipeline.errors import one_line
from preprocessing.datasets import DATASETS, load_dataset


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--dataset", choices=DATASETS, required=True)
    parser.add_argument("--data-dir", type=Path)
    parser.add_argument("--json", action="store_true")


def run(flags: argparse.Namespace) -> None:
    summary = load_dataset(flags.dataset, flags.data_dir).summary()
    if flags.json:
        print(json.dumps(summary, ensure_ascii=False))
        return
    print(f"{'split':<6}{'clips':>8}{'captions':>10}{'videos':>8}")
    for name, counts in summary["splits"].items():
        print(f"{name:<6}{counts['clips']:>8}{counts['captions']:>10}{counts['videos']:>8}")
    for problem in summary["problems"]:
        print(f"problem: {one_line(problem)}")
