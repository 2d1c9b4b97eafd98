"""Makes a job's model the packaged one: python -m trainer.package JOB_DIR"""

import sys
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save

from pipeline.errors import run_command
from pipeline.flags import Parser
from trainer import storage


def package(job_dir: Path, target: Path = storage.PACKAGED) -> None:
    """Keeps the weights, in half precision, and drops the history, which quotes captions."""
    folder, manifest = storage.locate(job_dir)
    weights = {
        name: weight.astype(np.float16) if weight.dtype == np.float32 else weight
        for name, weight in load_file(folder / storage.WEIGHTS).items()
    }
    kept = {part: manifest.get(part) for part in (*storage.PARTS, "backbone_revision")}
    with storage.FORMAT.write(target, kept) as draft:
        (draft / storage.WEIGHTS).write_bytes(save(weights))


if __name__ == "__main__":
    parser = Parser(prog="python -m trainer.package", description=__doc__)
    parser.add_argument("job_dir", type=Path)
    sys.exit(run_command(lambda: package(parser.parse_args().job_dir)))
