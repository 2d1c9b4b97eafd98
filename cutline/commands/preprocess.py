import argparse
from pathlib import Path

from pipeline.errors import CutlineError, require
from preprocessing.datasets import DATASETS
from preprocessing.features.sources import open_source
from preprocessing.records.cloud_storage import is_address, load_remote
from preprocessing.runtime.gpu import has_gpu
from trainer.job import plan, sources
from trainer.task import add_recipe_flags, request_from

PASSES_ON_UNKNOWN_FLAGS = True


def add_flags(parser: argparse.ArgumentParser) -> None:
    flag = parser.add_argument
    flag("--dataset", choices=DATASETS, required=True)
    flag("--data-dir", type=_place, help="a folder, or with --output an address such as gs://...")
    add_recipe_flags(parser)
    flag("--output", metavar="PLACE", help="write there, not to the cache; train with --records")
    flag("--runner", help="run as an Apache Beam pipeline, which takes any other flags")


def run(flags: argparse.Namespace) -> int:
    if flags.unknown and not flags.runner:
        raise CutlineError(
            f"unrecognized arguments: {' '.join(flags.unknown)} (Beam's need --runner)"
        )
    if is_address(flags.data_dir) and not flags.output:
        raise CutlineError(f"{flags.data_dir}: records of a remote dataset need --output")
    request = request_from(flags)
    recipe = request.resolved()
    source = open_source(dict(flags.features))
    plan.check_requirements(recipe, request, source)
    remote = is_address(flags.data_dir)
    dataset = (
        load_remote(flags.dataset, flags.data_dir) if remote else sources.main_dataset(request)
    )
    source = sources.matched(source, dataset, None if remote else flags.data_dir)
    spec = sources.completed(recipe, dataset, source, inherited=False).features
    if not any(source.covers(spec, clip) for clip in dataset.clips):
        raise CutlineError(f"{flags.data_dir}: no clip has both a video and a caption")

    has_gpu()  # Prepares it for the backbones.
    from preprocessing.records.published import publish_records
    from preprocessing.records.shards import Writer, build_records, write_here

    writer: Writer = write_here
    if flags.runner:
        require("apache_beam", "beam")
        from preprocessing.records.beam_pipeline import BeamWriter

        writer = BeamWriter([f"--runner={flags.runner}", *flags.unknown])
    if flags.output:
        output = flags.output if is_address(flags.output) else str(Path(flags.output).absolute())
        records = publish_records(output.rstrip("/"), dataset, spec, source, writer)
    else:
        records = build_records(dataset, spec, source, writer)
    print(records.folder)
    return 0 if not records.failures else 1 if any(records.clips.values()) else 2


def _place(text: str) -> str | Path:
    return text if is_address(text) else Path(text).absolute()
