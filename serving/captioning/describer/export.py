"""Writes the describer as a SavedModel that answers one question."""

import logging
from dataclasses import asdict
from pathlib import Path

from pipeline.atomic import locked
from pipeline.cache import cache_home
from pipeline.manifest import fingerprint
from preprocessing.features.contract import DESCRIBER, Contract
from preprocessing.runtime.gpu import has_gpu, naming_lack_of_memory
from preprocessing.video.sampling import Sampling
from serving.captioning.describer.checkpoint import Checkpoint
from serving.captioning.describer.question import FRAMES, Question
from trainer.export.saved_model import FORMAT, GRAPH, GRAPH_REVISION, WARM_UP, check_operations

log = logging.getLogger("cutline")
_REVISION = 3  # Raise it when the same weights and question come to give other answers.


def describer_contract(checkpoint: Checkpoint, question: Question) -> Contract:
    sizes = checkpoint.sizes
    sampling = Sampling(sizes.pixels, FRAMES)
    return Contract(DESCRIBER, checkpoint.name, sizes.width, sampling, None, question.beam)


def describer_identity(checkpoint: Checkpoint, question: Question) -> str:
    return fingerprint([checkpoint.name, checkpoint.digest(), asdict(question), _REVISION])


def export_describer(checkpoint: Checkpoint, question: Question) -> Path:
    """The export's folder. It is in the cache, and is made on first use."""
    checkpoint.check_memory()
    identity = fingerprint([describer_identity(checkpoint, question), GRAPH_REVISION])
    target = cache_home() / "exports" / identity / "1"
    with locked(target.parent, wait=True):
        if not FORMAT.current(target, identity):
            checkpoint.check_memory(to_export=True)
            log.info("Exporting to %s", target)
            with FORMAT.write(target, {"inputs": identity}) as draft:
                _write(checkpoint, question, draft)
    return target


def _write(checkpoint: Checkpoint, question: Question, folder: Path) -> None:
    has_gpu()  # Or loading the model would take all its memory.
    import keras

    from serving.captioning.describer.graph import DescriberGraph
    from trainer.export.signatures import write_warm_up

    contract = describer_contract(checkpoint, question)
    archive = keras.export.ExportArchive()
    with naming_lack_of_memory("use --describer smolvlm2-256m"):
        graph = DescriberGraph(checkpoint, question, contract)
    for name, (function, specs) in graph.signatures().items():
        archive.add_endpoint(name, function, specs)
    archive.write_out(str(folder), verbose=False)
    check_operations(folder / GRAPH)
    write_warm_up(folder / WARM_UP, contract)
