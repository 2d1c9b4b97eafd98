"""Video in, sentence out.

import cutline
print(cutline.load().caption("clip.mp4"))
"""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipeline.errors import CutlineError, VideoError
from serving.captioning.results import Caption, Segment, Timeline
from trainer.startup.quiet import quieten_tensorflow

if TYPE_CHECKING:
    from serving.captioning.client import Client
    from serving.captioning.local import LocalModel
    from trainer.job.run import Outcome

__all__ = [
    "Caption",
    "CutlineError",
    "Segment",
    "Timeline",
    "VideoError",
    "connect",
    "load",
    "train",
]
__version__ = "0.1.0"


def load(
    job_dir: str | os.PathLike[str] | None = None,
    *,
    beam: int | None = None,
    n_best: int = 1,
    features: Mapping[str, str | os.PathLike[str]] | None = None,
    fast: bool = False,
) -> "LocalModel":
    """The packaged model, or a job's. It has `caption`, `caption_many` and `timeline`."""
    quieten_tensorflow()
    from serving.captioning.local import LocalModel

    given = {stream: Path(path) for stream, path in (features or {}).items()}
    return LocalModel(None if job_dir is None else Path(job_dir), beam, n_best, given, fast)


def connect(target: str = "localhost:8500", model_name: str = "cutline") -> "Client":
    """The same methods, on a server's model. `Client` itself takes more options."""
    quieten_tensorflow()
    from serving.captioning.client import Client

    return Client(target, model_name)


def train(**flags: Any) -> "Outcome":
    """`python -m trainer.task`, with its flags as keywords: `train(dataset="shapes", epochs=3)`."""
    quieten_tensorflow()
    from trainer.job.request import Request
    from trainer.job.run import run

    folders = ("data_dir", "job_dir", "sentences", "exclude", "init_from")
    for name in (*folders, "word_vectors", "boundaries_from"):
        flags[name] = Path(flags[name]) if flags.get(name) else None
    flags["features"] = tuple((k, Path(v)) for k, v in dict(flags.get("features", ())).items())
    return run(Request(**flags))
