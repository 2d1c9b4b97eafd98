import argparse

from cutline.commands.flags import add_model_flags, chosen_model
from trainer.export.saved_model import export_job


def add_flags(parser: argparse.ArgumentParser) -> None:
    add_model_flags(parser)


def run(flags: argparse.Namespace) -> None:
    print(export_job(chosen_model(flags)))
