import argparse
from pathlib import Path

from serving.rollout.base_path import rollback


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model-base-path", type=Path, required=True)


def run(flags: argparse.Namespace) -> None:
    withdrawn, served = rollback(flags.model_base_path)
    print(f"Withdrew version {withdrawn}; servers go back to version {served}")
