"""Video in, sentence out.

import cutline
print(cutline.load().caption("clip.mp4"))

Importing this is quick. It turns off its dependencies' telemetry, and changes nothing else in the
program that calls it. So TensorFlow, where it is needed, prints its usual messages.
"""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cutline import shadowing  # noqa: F401  It must come before Cutline's other packages.
from cutline.description import describe
from cutline.library import ask, index, search
from pipeline.errors import CutlineError, VideoError
from serving.library.results import Answer, IndexReport, Moment
from tracks.cues import Caption, Cue, Timeline

if TYPE_CHECKING:
    from serving.captioning.engine import Engine
    from serving.server.client import Client
    from trainer.job.run import Outcome

__all__ = [
    "Answer",
    "Caption",
    "Cue",
    "CutlineError",
    "IndexReport",
    "Moment",
    "Timeline",
    "VideoError",
    "ask",
    "connect",
    "describe",
    "index",
    "load",
    "search",
    "train",
]
__version__ = "0.3.0"


def load(
    job_dir: str | os.PathLike[str] | None = None,
    *,
    beam: int | None = None,
    n_best: int = 1,
    features: Mapping[str, str | os.PathLike[str]] | None = None,
    fast: bool = False,
    precise: bool = False,
    describer: str | os.PathLike[str] | bool | None = None,
    describer_model: str | None = None,
    describer_if_unsure: bool = False,
    context: str = "",
    detail: bool = False,
    prompt: str | None = None,
    style: str | None = None,
) -> "Engine":
    """A model in this process. Its weights are loaded when the first video arrives.

    Args:
        job_dir: A training run whose model to use, in place of the packaged one.
        beam: How many sentences the search tries side by side. One is greedy search.
        n_best: How many alternatives each caption should have.
        features: For a model of ready-made features, where to find each stream's.
        fast: On a CPU, look at fewer frames.
        precise: See every frame, in float32.
        describer: Use a vision-language model: True for the usual one, or `smolvlm2-500m`,
            `smolvlm2-256m`, a folder, or the base address of an OpenAI-style server.
        describer_model: That server's model. By default, its only one.
        describer_if_unsure: Use the describer only where the first model's confidence is low.
        context: A synopsis, names and terms, for a server's model.
        detail: Have the describer write a paragraph.
        prompt: Have the describer answer this question.
        style: "plain" says only what the frames support. "benchmark" chooses the sentence that
            the datasets' metrics like best. By default it is plain, if the model has that.

    Returns:
        An object with `caption(video)`, `caption_many(videos)` and `timeline(video)`.

    Raises:
        CutlineError: If there is no such model, or the arguments contradict each other.

    >>> model = cutline.load("jobs/shapes-boundary")
    >>> caption = model.caption("clip.mp4")
    >>> caption == caption.alternatives[0]
    True
    >>> model.timeline("clip.mp4").segments[0].start
    0.0
    """
    from serving.captioning.engine import LocalModel

    def trained_model() -> LocalModel:
        given = {stream: Path(path) for stream, path in (features or {}).items()}
        job = None if job_dir is None else Path(job_dir)
        return LocalModel(job, beam, n_best, given, fast, precise, style=style)

    has_question = detail or prompt is not None
    if not (describer or describer_model or describer_if_unsure or has_question):
        return trained_model()
    if describer_if_unsure and has_question:
        raise CutlineError("only the describer takes --detail or --prompt; use it for every video")
    if not describer_if_unsure and (job_dir is not None or features or fast):
        raise CutlineError("--job-dir, --features and --fast are not for the describer; drop them")

    from serving.captioning.describer.choice import DescriberIfUnsure, open_describer

    name = None if isinstance(describer, bool) else describer
    slow = open_describer(
        name,
        describer_model,
        context=context,
        detail=detail,
        prompt=prompt,
        beam=beam,
        n_best=n_best,
        precise=precise,
        style=style,
    )
    return DescriberIfUnsure(trained_model(), slow) if describer_if_unsure else slow


def connect(
    target: str = "localhost:8500", model_name: str = "cutline", **options: Any
) -> "Client":
    """A model on a server: TensorFlow Serving, or `cutline serve`. It needs no TensorFlow here.

    Args:
        target: The server's gRPC address, as HOST:PORT.
        model_name: The name under which the model is served.
        **options: Those of `Client`: `version`, `label`, `timeout`, `retries`, `ca_cert`, `key`
            and `style`.

    Returns:
        An object with the methods that `load`'s has. Close it, or use it in a `with` block.

    >>> with cutline.connect(address, timeout=30) as model:
    ...     isinstance(model.caption("clip.mp4"), str)
    True
    """
    from serving.server.client import Client

    return Client(target, model_name, **options)


def train(**flags: Any) -> "Outcome":
    """Trains, scores and exports a model, as `python -m trainer.task` does. A rerun resumes.

    Args:
        **flags: The command's flags, with `_` for `-`. A flag without a value is True, and one
            that is repeated is a dictionary: `captions_only=True, also={"msrvtt": "data/msrvtt"}`.
            `export=False` is `--no-export`.

    Returns:
        An object with the run's `job_dir`, and its `metrics` by split.

    Raises:
        CutlineError: For a wrong flag or unusable data, with the command's message.

    >>> outcome = cutline.train(dataset="shapes", data_dir="data", epochs=12, export=False)
    >>> str(outcome.job_dir), outcome.metrics["test"]["CIDEr"] > 0
    ('jobs/shapes-boundary', True)
    """
    from trainer.job.run import run
    from trainer.task import request_of

    return run(request_of(flags))
