import argparse
import json
from pathlib import Path

from trainer.metrics.coco import Scorer, describe
from trainer.metrics.files import read_pair


def add_flags(parser: argparse.ArgumentParser) -> None:
    flag = parser.add_argument
    flag("--predictions", type=Path, required=True, help="COCO JSON, or id<TAB>caption lines")
    flag("--references", type=Path, required=True, help="the same, with any number for a clip")
    flag("--subset", action="store_true", help="score only the predicted clips")
    flag("--json", action="store_true")


def run(flags: argparse.Namespace) -> None:
    predictions, references = read_pair(flags.predictions, flags.references, flags.subset)
    scores = Scorer().scores(predictions, references)
    print(json.dumps(scores) if flags.json else describe(scores))
