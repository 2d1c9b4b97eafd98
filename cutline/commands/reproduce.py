import argparse
import logging
from pathlib import Path

from pipeline.atomic import write_text
from pipeline.flags import whole_number
from preprocessing.datasets import DATASETS
from trainer.experiments import tables
from trainer.experiments.published import TABLES
from trainer.experiments.reproduce import Experiment
from trainer.job.sources import main_dataset
from trainer.task import add_features_flag, request_from

log = logging.getLogger("cutline")


def add_flags(parser: argparse.ArgumentParser) -> None:
    flag = parser.add_argument
    flag("table", choices=TABLES)
    flag("--dataset", choices=DATASETS, default="msvd", help="default: %(default)s")
    flag("--data-dir", type=Path)
    flag("--size", choices=("paper", "reduced"), help="default: paper, but reduced on shapes")
    flag("--seeds", type=whole_number(1, 100), default=3, metavar="N", help="default: %(default)s")
    flag("--rows", nargs="*", metavar="ROW", help="train only these; with none, only print")
    flag("--job-dir", type=Path, help="holds the runs and tables (default: jobs/DATASET-tables)")
    flag("--format", choices=("markdown", "csv"), default="markdown", help="both are also saved")
    flag("--epochs", type=whole_number(1), metavar="N", help="in place of the recipes'")
    flag("--word-vectors", type=Path, metavar="FILE", help="fastText .bin or .vec, or 'none'")
    add_features_flag(parser)


def run(flags: argparse.Namespace) -> int:
    flags.job_dir = flags.job_dir or Path("jobs") / f"{flags.dataset}-tables"
    size = flags.size or ("reduced" if flags.dataset.startswith("shapes") else "paper")
    base = request_from(flags)
    experiment = Experiment(flags.table, base, main_dataset(base), size == "reduced", flags.seeds)
    rows = experiment.rows(flags.rows)
    texts = {"md": tables.markdown(rows, flags.dataset), "csv": tables.as_csv(rows, flags.dataset)}
    for suffix, text in texts.items():
        write_text(flags.job_dir / f"{flags.table}-{size}.{suffix}", text)
    print(texts["csv" if flags.format == "csv" else "md"], end="")
    stopped = [row for row in rows if row.why_not != "not run"]
    if len(stopped) == len(rows):
        log.error("error: no row can run without the files named above; --size=reduced can")
    return 0 if not stopped else 2 if len(stopped) == len(rows) else 1
