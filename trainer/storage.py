"""A model on disk: its weights beside its architecture, features, decoding and vocabulary."""

import logging
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from safetensors.numpy import load_file

from pipeline.errors import CorruptError, CutlineError
from pipeline.manifest import MANIFEST, Format, fingerprint
from preprocessing.backbones import NETWORKS
from preprocessing.backbones.hub import HubModel
from preprocessing.features.specification import FeatureSpec
from preprocessing.features.streams import weights_digests
from preprocessing.text.vocabulary import Vocabulary
from trainer.config import Architecture, Decoding

if TYPE_CHECKING:
    from trainer.models.captioner import Captioner

log = logging.getLogger("cutline")
FORMAT = Format("model", 1)
WEIGHTS = "weights.safetensors"
CHECKPOINTS = "checkpoints"
PACKAGED = Path(__file__).parent / "packaged"
MSVD_ALIGNMENT = Path(__file__).parent / "models" / "alignment.safetensors"
LEXICON = "lexicon.safetensors"
PARTS = ("architecture", "features", "backbone_sha256", "decoding", "vocabulary")
Weights = dict[str, np.ndarray]


def description(model: "Captioner") -> dict[str, Any]:
    digests = weights_digests(model.features)
    published = NETWORKS[model.features.backbone].weights
    return {
        "architecture": asdict(model.architecture),
        "features": model.features.stored(),
        "backbone_sha256": digests.pop(model.features.backbone, None),
        "backbone_revision": published.revision if isinstance(published, HubModel) else None,
        "other_sha256": digests,
        "decoding": asdict(model.decoding),
        "vocabulary": model.vocabulary.words,
    }


def settings(manifest: dict[str, Any]) -> tuple[Architecture, FeatureSpec, Vocabulary, Decoding]:
    sizes = manifest["architecture"]
    return (
        Architecture(**{**sizes, "parts": tuple(sizes["parts"])}),
        FeatureSpec.from_stored(manifest["features"]),
        Vocabulary(manifest["vocabulary"]),
        Decoding(**manifest["decoding"]),
    )


def identity(manifest: dict[str, Any]) -> str:
    """Equal for two stored models only if they give the same captions."""
    speaker = lexicon_manifest(manifest)
    if speaker is None:
        return weights_identity(manifest)
    return fingerprint([weights_identity(manifest), speaker["lexicon"], speaker["files"][LEXICON]])


def weights_identity(manifest: dict[str, Any]) -> str:
    """Equal for two stored models only if training would go on from them alike."""
    return fingerprint([manifest["files"][WEIGHTS], *(manifest[part] for part in PARTS)])


def lexicon_manifest(manifest: dict[str, Any]) -> dict[str, Any] | None:
    """The packaged model's manifest, if this model has the plain style and so uses its lexicon."""
    is_plain = "lexicon" in manifest or manifest["architecture"].get("taught")
    return FORMAT.read_file(PACKAGED / MANIFEST) if is_plain else None


def checkpoints(job_dir: Path) -> Iterator[tuple[Path, dict[str, Any]]]:
    """A job's whole checkpoints with their manifests, newest first."""
    for folder in sorted((job_dir / CHECKPOINTS).glob("[0-9]*"), reverse=True):
        try:
            yield folder, FORMAT.read(folder)
        except CorruptError as error:
            log.warning("warning: %s; passing over that checkpoint", error)


def locate(source: Path | None) -> tuple[Path, dict[str, Any]]:
    """The model of a job directory or model folder, or the packaged one, with its manifest."""
    if source is None or (source == Path("packaged") and not _holds_a_model(source)):
        source = PACKAGED
    if (source / WEIGHTS).exists() or (source / MANIFEST).exists():
        return source, FORMAT.read(source)
    if found := next(checkpoints(source), None):
        return found
    state = "holds no whole checkpoint" if source.is_dir() else "no such job directory"
    raise CutlineError(f"{source}: {state}; train with --job-dir first")


def _holds_a_model(folder: Path) -> bool:
    return (folder / CHECKPOINTS).is_dir() or (folder / WEIGHTS).exists()


def load_model(folder: Path, manifest: dict[str, Any]) -> "Captioner":
    from trainer.models.captioner import Captioner

    check_backbone(folder, manifest)
    model = Captioner(*settings(manifest))
    set_weights(model, load_file(folder / WEIGHTS))
    return model


def packaged_weights() -> Weights:
    return load_file(locate(None)[0] / WEIGHTS)


def shares_packaged_backbone(features: FeatureSpec) -> bool:
    """Whether what the packaged model measured of its backbone holds for these features."""
    manifest = FORMAT.read_file(PACKAGED / MANIFEST)
    if manifest["features"]["backbone"] != features.backbone:
        return False
    return bool(manifest["backbone_sha256"] == NETWORKS[features.backbone].digest())


def check_backbone(folder: Path, manifest: dict[str, Any]) -> None:
    digests = {manifest["features"]["backbone"]: manifest["backbone_sha256"]}
    for name, digest in (digests | manifest.get("other_sha256", {})).items():
        if digest and (weights := NETWORKS[name].weights) and weights.digest() != digest:
            raise CutlineError(
                f"{weights.status()}: not the weights that {folder} was trained with "
                f"(SHA-256 {digest})"
            )


def get_weights(model: "Captioner") -> Weights:
    return {name: np.array(variable.numpy(), order="C") for name, variable in _named(model)}


def set_weights(model: "Captioner", weights: Weights) -> None:
    """Assigns every weight. One that has grown, by new words for instance, keeps its new rows."""
    for name, variable in _named(model):
        value = np.array(variable.numpy())
        value[tuple(map(slice, weights[name].shape))] = weights[name]
        variable.assign(value)


def _named(layer: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Weights by the attributes that lead to them. Keras's own names vary from run to run."""
    import keras

    nested: set[int] = set()
    for attribute, value in vars(layer).items():
        listed = isinstance(value, list)
        for n, child in enumerate(value if listed else [value]):
            if isinstance(child, keras.Layer) and not attribute.startswith("_"):
                nested.update(map(id, child.weights))
                yield from _named(child, f"{prefix}{attribute}{f'.{n}' if listed else ''}.")
    yield from ((prefix + w.name, w) for w in layer.weights if id(w) not in nested)
