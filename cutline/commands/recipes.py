import argparse

from preprocessing.features.streams import streams
from trainer.recipes import RECIPES


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("prefix", nargs="?", default="", help="such as paper/")


def run(flags: argparse.Namespace) -> None:
    for name, recipe in RECIPES.items():
        if name.startswith(flags.prefix):
            sizes = recipe.architecture
            reads = " + ".join(stream.backbone for stream in streams(recipe.features))
            print(f"{name:<40}{sizes.model:<17}{sizes.layers} x {sizes.units:<6}{reads}")
