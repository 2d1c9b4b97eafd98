"""Writes an export, unless the one there is of this very model."""

import logging
from pathlib import Path

from pipeline.atomic import sweep
from pipeline.cache import cache_home
from pipeline.locks import locked
from pipeline.manifest import Format
from trainer import storage
from trainer.export.contract import FORMAT_VERSION

log = logging.getLogger("cutline")
FORMAT = Format("export", FORMAT_VERSION)
IN_JOB = Path("export") / "1"


def export_job(job_dir: Path) -> Path:
    storage.locate(job_dir)  # A mistyped name is refused before the lock makes its folder.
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

    import keras

    from trainer.export.contract import contract_of
    from trainer.export.signatures import signatures
    from trainer.export.warm_up import write_warm_up

    log.info("Exporting to %s", target)
    model = storage.load_model(folder, manifest)
    archive = keras.export.ExportArchive()
    for name, (function, specs) in signatures(model).items():
        archive.add_endpoint(name, function, specs)
    sweep(target.parent)
    with FORMAT.write(target, {"inputs": inputs}) as draft:
        archive.write_out(str(draft), verbose=False)
        write_warm_up(draft, contract_of(model.architecture, model.features, model.decoding))
    return target
