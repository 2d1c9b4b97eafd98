import argparse
from pathlib import Path

from trainer.export.saved_model import export_job


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--job-dir", type=Path, required=True)


def run(flags: argparse.Namespace) -> None:
    print(export_job(flags.job_dir))
