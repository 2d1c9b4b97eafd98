import argparse
import logging
from pathlib import Path

from pipeline.atomic import make_way, write_text
from pipeline.errors import CutlineError
from pipeline.flags import add_features_flag, whole_number
from preprocessing.backbones import BACKBONES
from preprocessing.datasets import DATASETS
from trainer.experiments import tables
from trainer.experiments.published import DEFAULTS, TABLES
from trainer.experiments.reproduce import Experiment
from trainer.job.request import NONE
from trainer.job.sources import main_dataset
from trainer.task import request_from

log = logging.getLogger("cutline")


def add_flags(parser: argparse.ArgumentParser) -> None:
    flag = parser.add_argument
    flag("table", choices=TABLES, help=f"one of the papers', or {DEFAULTS} for what --model picks")
    flag("--dataset", choices=DATASETS, default="msvd", help="default: %(default)s")
    flag("--data-dir", type=Path)
    flag("--size", choices=("paper", "reduced"), help="default: paper, but reduced on shapes")
    flag("--seeds", type=whole_number(1, 100), metavar="N", help="default: 3, or 1 with --folds")
    flag("--folds", type=whole_number(2, 100), metavar="K", help="cross-validate on all the videos")
    flag("--rows", nargs="*", metavar="ROW", help="train only these; with none, only print")
    flag("--against", metavar="ROW", help="put this row first, and compare the others with it")
    flag("--job-dir", type=Path, help="holds the runs and tables (default: jobs/DATASET-tables)")
    flag("--format", choices=("markdown", "csv"), default="markdown", help="both are also saved")
    flag("--epochs", type=whole_number(1), metavar="N", help="in place of the recipes'")
    flag("--backbone", choices=BACKBONES, help="in place of the recipes'")
    flag("--coefficients", type=whole_number(1, 32), metavar="P", help="of the Fourier code")
    flag("--objects", choices=(NONE,), help="leave out the object detector, which is slow")
    flag("--word-vectors", type=Path, metavar="FILE", help="fastText .bin or .vec, or 'none'")
    add_features_flag(parser)


def run(flags: argparse.Namespace) -> int:
    if flags.against not in (None, *TABLES[flags.table]):
        raise CutlineError(
            f"no row {flags.against!r}; choose from {', '.join(TABLES[flags.table])}"
        )
    flags.job_dir = flags.job_dir or Path("jobs") / f"{flags.dataset}-tables"
    size = flags.size or ("reduced" if flags.dataset.startswith("shapes") else "paper")
    base, seeds = request_from(flags), flags.seeds or (1 if flags.folds else 3)
    dataset = main_dataset(base)
    experiment = Experiment(flags.table, base, dataset, size == "reduced", seeds, flags.folds)
    rows = sorted(experiment.rows(flags.rows), key=lambda row: row.name != flags.against)

    # A paper's figures are for the official test split, so none is shown beside a fold's.
    published = "" if flags.folds else flags.dataset
    texts = {"md": tables.markdown(rows, published), "csv": tables.as_csv(rows, published)}
    name = flags.table if flags.table == DEFAULTS else f"{flags.table}-{size}"
    name += f"-folds{flags.folds}" if flags.folds else ""
    for suffix, text in texts.items():
        path = flags.job_dir / f"{name}.{suffix}"
        if not (path.is_file() and path.read_bytes() == text.encode()):
            make_way(path)
            write_text(path, text)
    print(texts["csv" if flags.format == "csv" else "md"], end="")
    stopped = [row for row in rows if row.why_not != "not run"]
    if len(stopped) == len(rows):
        log.error("error: no row can run without the files named above; --size=reduced can")
    return 0 if not stopped else 2 if len(stopped) == len(rows) else 1
