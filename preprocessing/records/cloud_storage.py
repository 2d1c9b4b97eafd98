"""Datasets at an address that tf.io.gfile reads, such as gs://bucket/videos."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from pipeline.errors import CutlineError, VideoError
from preprocessing.datasets import Clip, Dataset, load_dataset
from preprocessing.video.excerpts import excerpt_path, split_excerpt
from preprocessing.video.filenames import MEDIA_SUFFIXES


def is_address(place: object) -> bool:
    return isinstance(place, str) and "://" in place


def load_remote(name: str, address: str) -> Dataset:
    """Reads a copy of the annotations in which each video is an empty file, so none is fetched."""
    import tensorflow as tf

    gfile, address = tf.io.gfile, address.rstrip("/")
    with tempfile.TemporaryDirectory() as scratch:
        try:
            if not gfile.isdir(address):
                raise CutlineError(f"{address}: no such folder")
            for parent, _, names in gfile.walk(address):
                folder = Path(scratch + parent.removeprefix(address))
                folder.mkdir(parents=True, exist_ok=True)
                for file in names:
                    if Path(file).suffix.lower() in MEDIA_SUFFIXES:
                        (folder / file).touch()
                    else:
                        gfile.copy(f"{parent}/{file}", str(folder / file))
            dataset = load_dataset(name, Path(scratch))
        except tf.errors.OpError as error:
            raise CutlineError(f"{address}: {error.message}") from error
        except CutlineError as error:
            raise CutlineError(str(error).replace(scratch, address)) from error
    clips = (
        replace(clip, address=address + str(clip.video).removeprefix(scratch))
        if clip.video
        else clip
        for clip in dataset.clips
    )
    problems = (problem.replace(scratch, address) for problem in dataset.problems)
    return Dataset(dataset.name, tuple(clips), tuple(problems))


@contextmanager
def at_hand(clip: Clip) -> Iterator[Path | None]:
    """The clip's video on this disk, for as long as the block lasts."""
    if not clip.address:
        yield clip.video
        return
    import tensorflow as tf

    place, _, name = clip.address.rpartition("/")
    source, span = split_excerpt(Path(name))
    gfile, address = tf.io.gfile, f"{place}/{source}"
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch, source)
        try:
            if gfile.isdir(address):
                copy.mkdir()
                for frame in gfile.listdir(address):
                    gfile.copy(f"{address}/{frame}", str(copy / frame))
            else:
                gfile.copy(address, str(copy))
            yield excerpt_path(copy, span) if span else copy
        except tf.errors.NotFoundError as error:
            raise VideoError(f"{address}: no such file") from error
        except VideoError as error:
            raise VideoError(str(error).replace(str(copy), address)) from error
