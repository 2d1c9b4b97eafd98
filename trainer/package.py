"""Makes a job's model the packaged one: python -m trainer.package JOB_DIR

After a change to the lexicon, or to how it is used: python -m trainer.package packaged
"""

import functools
import sys
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save

from pipeline.errors import run_command
from pipeline.flags import Parser
from preprocessing.text.sentences import embed_sentences
from trainer import storage
from trainer.models import is_grounded
from trainer.plain.evidence import calibration_tables
from trainer.plain.lexicon import make_tables

_PLAIN_BACKBONE = "siglip2"  # The plain style's thresholds hold for no other.
_PLAIN_ALGORITHM = 4  # Raise it when trainer/plain comes to say other things from the same tables.


def package(job_dir: Path, target: Path = storage.PACKAGED) -> None:
    """Keeps the weights, in half precision, and drops the history, which quotes captions.

    The packaged model itself also gets the lexicon of the plain style.
    """
    folder, manifest = storage.locate(job_dir)
    weights = {
        name: weight.astype(np.float16) if weight.dtype == np.float32 else weight
        for name, weight in load_file(folder / storage.WEIGHTS).items()
    }
    kept = {part: manifest.get(part) for part in (*storage.PARTS, "backbone_revision")}
    files = {storage.WEIGHTS: weights}
    architecture, features, _, _ = storage.settings(manifest)
    can_be_plain = is_grounded(architecture) and features.backbone == _PLAIN_BACKBONE
    if target == storage.PACKAGED and can_be_plain:
        embed = functools.partial(embed_sentences, backbone=_PLAIN_BACKBONE)
        tables, words = make_tables(embed)
        files[storage.LEXICON] = tables | calibration_tables()
        kept["lexicon"] = {"words": words, "algorithm": _PLAIN_ALGORITHM}
    with storage.FORMAT.write(target, kept) as draft:
        for name, arrays in files.items():
            (draft / name).write_bytes(save(arrays))


if __name__ == "__main__":
    parser = Parser(prog="python -m trainer.package", description=__doc__)
    parser.add_argument("job_dir", type=Path)
    sys.exit(run_command(lambda: package(parser.parse_args().job_dir)))
