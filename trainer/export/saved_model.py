"""Writes an export, unless the one there is of this very model."""

import logging
from pathlib import Path

from pipeline.atomic import check_replaceable, make_way, sweep
from pipeline.cache import cache_home
from pipeline.errors import CorruptError
from pipeline.locks import locked
from pipeline.manifest import MANIFEST, Format
from preprocessing.features.contract import FORMAT_VERSION
from preprocessing.runtime.gpu import has_gpu
from trainer import storage
from trainer.export._operations import check_operations

log = logging.getLogger("cutline")
FORMAT = Format("export", FORMAT_VERSION)
IN_JOB = Path("export") / "1"
GRAPH = "saved_model.pb"


def export_job(job_dir: Path) -> Path:
    """A job's export, made if need be. That of "packaged" is in the cache.

    A folder that is an export already, such as a describer's, is checked and returned.
    """
    if (job_dir / GRAPH).exists():
        FORMAT.read(job_dir)
        return job_dir
    # A mistyped name is refused here, before the lock makes its folder.
    if storage.locate(job_dir)[0] == storage.PACKAGED:
        return export_packaged()
    with locked(job_dir):
        return export(job_dir, job_dir / IN_JOB)


def export_packaged() -> Path:
    """The packaged model's export, made in the cache on first use."""
    base = cache_home() / "exports" / storage.identity(storage.locate(None)[1])
    with locked(base, wait=True):
        return export(None, base / "1")


def export(source: Path | None, target: Path) -> Path:
    """Exports the model of a job directory, or the packaged one. The caller locks `target`."""
    folder, manifest = storage.locate(source)
    inputs = storage.identity(manifest)
    if FORMAT.current(target, inputs):
        return target
    _clear_damaged(target)
    check_replaceable(target)

    has_gpu()  # Or loading the model would take all its memory.
    import keras

    from trainer.export.signatures import signatures
    from trainer.export.warm_up import write_warm_up
    from trainer.models import contract_of

    log.info("Exporting to %s", target)
    model = storage.load_model(folder, manifest)
    archive = keras.export.ExportArchive()
    for name, (function, specs) in signatures(model, (folder, manifest)).items():
        archive.add_endpoint(name, function, specs)
    sweep(target.parent)
    with FORMAT.write(target, {"inputs": inputs}) as draft:
        archive.write_out(str(draft), verbose=False)
        check_operations(draft / GRAPH)
        write_warm_up(draft, contract_of(model.architecture, model.features, model.decoding))
    return target


def _clear_damaged(target: Path) -> None:
    """A damaged export is made again, but kept: it may have been changed on purpose."""
    if (target / MANIFEST).exists() or (target / "assets.extra").exists():
        try:
            FORMAT.read(target)
        except CorruptError:
            make_way(target)
