"""Finds a network's published files: in a folder that the user names, or by download."""

import contextlib
import functools
import hashlib
import json
import logging
import os
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from pipeline.errors import CutlineError
from pipeline.manifest import file_digest

log = logging.getLogger("cutline")


class Weights(Protocol):
    """A network's published files, as far as they can be known without loading the network."""

    @property
    def variable(self) -> str:
        """The environment variable that names their folder."""

    def digest(self) -> str:
        """A SHA-256 of all that decides the output. If a file is missing, says where to get it."""

    def status(self) -> str:
        """Their path on this disk, or "missing: " and advice. Downloads nothing."""

    def labels(self) -> tuple[str, ...]:
        """The classes' names in the order of the output; none if the network names nothing."""


@dataclass(frozen=True)
class HubModel:
    """A repository on huggingface.co, and the variable that names a local copy of it."""

    repository: str
    variable: str

    def local(self, name: str) -> Path | None:
        """The file if it is on this disk already."""
        if folder := os.environ.get(self.variable):
            path = Path(folder) / name
            return path if path.is_file() else None
        from huggingface_hub import try_to_load_from_cache

        cached = try_to_load_from_cache(self.repository, name)
        return Path(cached) if isinstance(cached, str) else None

    def file(self, name: str) -> Path:
        """The file, downloaded on first use."""
        if path := self.local(name):
            return path
        source = f"https://huggingface.co/{self.repository}"
        if folder := os.environ.get(self.variable):
            raise CutlineError(f"{folder} ({self.variable}) has no {name}; get it from {source}")
        from huggingface_hub import hf_hub_download

        log.info("Downloading %s from %s, once", name, source)
        try:
            return Path(hf_hub_download(self.repository, name))
        except Exception as error:  # Each release of the client has its own network errors.
            raise CutlineError(
                f"cannot download {name} from {source} ({type(error).__name__}); "
                f"put it in a folder and set {self.variable} to that folder"
            ) from error

    def digest(self) -> str:
        """The weights' SHA-256, so that features made with other weights are never mixed in."""
        path = self.file("model.safetensors").resolve()
        if path.parent.name == "blobs" and len(path.name) == 64:  # The hub files them by digest.
            return path.name
        return _digest(path)

    def status(self) -> str:
        if path := self.local("model.safetensors"):
            return str(path)
        if folder := os.environ.get(self.variable):
            return f"missing: put the files of {self.repository} in {folder} ({self.variable})"
        return f"missing: fetched from {self.repository} on first use, or set {self.variable}"

    def labels(self) -> tuple[str, ...]:
        return ()

    def tensors(self, prefix: str) -> "Tensors":
        from safetensors import SafetensorError, safe_open

        path = self.file("model.safetensors")
        try:
            opened = safe_open(path, framework="numpy")
        except SafetensorError as error:
            raise CutlineError(f"{path}: not a whole safetensors file; fetch it again") from error
        if not any(name.startswith(prefix) for name in opened.keys()):  # noqa: SIM118
            raise CutlineError(f"{path}: these are not the weights of {self.repository}")
        return Tensors(opened, prefix)


class HubDetector(HubModel):
    """A model on the hub whose config.json names its classes."""

    def classes(self) -> dict[int, str]:
        """Each name under the index of its logit, without the placeholders."""
        path = self.file("config.json")
        try:
            names = {int(n): name for n, name in json.loads(path.read_bytes())["id2label"].items()}
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise CutlineError(f"{path}: has no table of labels; fetch it again") from error
        return {n: names[n] for n in sorted(names) if names[n] != "N/A"}

    def labels(self) -> tuple[str, ...]:
        return tuple(self.classes().values())

    def digest(self) -> str:
        return _joint_digest([super().digest(), self.classes()])


@dataclass(frozen=True)
class Tensors:
    """The tensors under one prefix of a checkpoint: `tensors.within("head")["weight"]`."""

    checkpoint: Any
    prefix: str

    def within(self, name: str) -> "Tensors":
        return Tensors(self.checkpoint, f"{self.prefix}.{name}")

    def __getitem__(self, name: str) -> Any:
        return self.checkpoint.get_tensor(f"{self.prefix}.{name}")


@dataclass(frozen=True)
class KerasApplication:
    """One file of `keras.applications`: in the named folder, or else in Keras's own cache."""

    url: str
    md5: str
    variable: str

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]

    def _place(self) -> Path:
        cache = Path(os.environ.get("KERAS_HOME", "~/.keras")).expanduser() / "models"
        return Path(os.environ.get(self.variable) or cache) / self.name

    def file(self) -> Path:
        """The file, downloaded on first use."""
        if (path := self._place()).is_file():
            return path
        if folder := os.environ.get(self.variable):
            raise CutlineError(
                f"{folder} ({self.variable}) has no {self.name}; get it from {self.url}"
            )
        import keras

        try:
            with contextlib.redirect_stdout(sys.stderr):  # Stdout is for captions, not progress.
                fetched = keras.utils.get_file(
                    self.name, self.url, cache_subdir="models", file_hash=self.md5
                )
        except Exception as error:  # Keras reports a network failure as a bare Exception.
            raise CutlineError(
                f"cannot download {self.url}; "
                f"put it in a folder and set {self.variable} to that folder"
            ) from error
        return Path(fetched)

    def digest(self) -> str:
        return _digest(self.file())

    def status(self) -> str:
        if (path := self._place()).is_file():
            return str(path)
        if folder := os.environ.get(self.variable):
            return f"missing: put {self.url} in {folder} ({self.variable})"
        return f"missing: fetched by Keras on first use, or set {self.variable}"

    def labels(self) -> tuple[str, ...]:
        return ()


@dataclass(frozen=True)
class Supplied:
    """Files that only the user can fetch. Each of `needs` lists the names that one file goes by."""

    variable: str
    needs: tuple[tuple[str, ...], ...]
    source: str

    def files(self) -> list[Path]:
        """One path for each of `needs`."""
        folder = os.environ.get(self.variable)
        found, missing = [], []
        for names in self.needs:
            present = [p for name in names if folder and (p := Path(folder) / name).is_file()]
            found += present[:1]
            missing += [] if present else [" or ".join(names)]
        if not missing:
            return found
        where = f"{folder} ({self.variable}) lacks" if folder else f"set {self.variable} to"
        what = ", ".join(missing) if folder else f"a folder with {', '.join(missing)}"
        raise CutlineError(f"{where} {what}; {self.source}")

    def status(self) -> str:
        try:
            return str(self.files()[0])
        except CutlineError as error:
            return f"missing: {error}"


class C3dFiles(Supplied):
    """The weights, the mean clip and the list of sports."""

    def digest(self) -> str:
        weights, mean, _ = self.files()
        return _joint_digest([_digest(weights), _digest(mean), self.labels()])

    def labels(self) -> tuple[str, ...]:
        path = self.files()[2]
        lines = path.read_text("utf-8-sig", errors="replace").splitlines()
        if not (names := tuple(line.strip() for line in lines if line.strip())):
            raise CutlineError(f"{path}: lists no labels; fetch it again")
        return names


class UltralyticsExport(Supplied):
    """A SavedModel and the metadata that Ultralytics writes beside it."""

    def digest(self) -> str:
        graph, _ = self.files()
        parts = [graph, *sorted(graph.parent.glob("variables/variables.*"))]
        return _joint_digest([*map(_digest, parts), self.labels()])

    def labels(self) -> tuple[str, ...]:
        import yaml

        path = self.files()[1]
        try:
            metadata = yaml.safe_load(path.read_bytes())
            task, names = metadata["task"], metadata["names"]
            labels = tuple(str(names[n]) for n in range(len(names)))
        except (yaml.YAMLError, KeyError, TypeError) as error:
            raise CutlineError(f"{path}: gives no task and class names; {self.source}") from error
        if task != "detect":
            raise CutlineError(f"{path}: the model's task is {task}, not detect; {self.source}")
        return labels


def _digest(path: Path) -> str:
    status = path.stat()
    return _remembered_digest(path, status.st_mtime_ns, status.st_size)


@functools.cache
def _remembered_digest(path: Path, modified: int, size: int) -> str:
    return file_digest(path)


def _joint_digest(parts: list[Any]) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


SIGLIP = HubModel("google/siglip-base-patch16-224", "CUTLINE_SIGLIP_DIR")
RESNET50 = HubModel("microsoft/resnet-50", "CUTLINE_RESNET50_DIR")
DETR = HubDetector("facebook/detr-resnet-50", "CUTLINE_DETR_DIR")
INCEPTION_RESNET_V2 = KerasApplication(
    "https://storage.googleapis.com/tensorflow/keras-applications/inception_resnet_v2/"
    "inception_resnet_v2_weights_tf_dim_ordering_tf_kernels_notop.h5",
    "d19885ff4a710c122648d3b5c3b684e4",
    "CUTLINE_INCEPTION_RESNET_V2_DIR",
)
C3D = C3dFiles(
    "CUTLINE_C3D_DIR",
    (
        ("sports1M_weights_tf.h5", "c3d.pickle"),
        ("c3d_mean.npy",),
        ("sports1M_classes.txt", "labels.txt"),
    ),
    "C3D's Sports-1M files are at https://github.com/adamcasson/c3d/releases/tag/v0.1",
)
YOLO = UltralyticsExport(
    "CUTLINE_YOLO_DIR",
    (("saved_model.pb",), ("metadata.yaml",)),
    "make the folder with https://github.com/ultralytics/ultralytics: "
    "yolo export model=yolov8n.pt format=saved_model",
)
