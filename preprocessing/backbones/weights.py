"""Each network's published files, and where they are found or downloaded."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from pipeline.atomic import locked
from pipeline.errors import CutlineError
from pipeline.home import cache_home
from pipeline.manifest import joint_digest, remembered_digest
from pipeline.text_files import read_text
from preprocessing.backbones.hub import HubDetector, HubModel
from preprocessing.download import download

# Adam Casson's conversion to Keras of the authors' Caffe model, with his loader's checksums.
C3D_RELEASE = "https://github.com/adamcasson/c3d/releases/download/v0.1"
C3D_MD5 = {
    "sports1M_weights_tf.h5": "b7a93b2f9156ccbebe3ca24b41fc5402",
    "c3d_mean.npy": "08a07d9761e76097985124d9e8b2fe34",
    "sports1M_classes.txt": "c102dd9508f3aa8e360494a8a0468ad9",
}


@dataclass(frozen=True)
class Supplied:
    """Files in a folder that the user names. Each of `needs` lists the names that one goes by."""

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
    """The weights, the mean clip and the list of sports: in the named folder, or downloaded."""

    def files(self) -> list[Path]:
        if os.environ.get(self.variable):
            return super().files()
        paths = self._in_cache()
        if not all(path.exists() for path in paths):
            advice = f"put the file in a folder and set {self.variable} to that folder"
            with locked(paths[0].parent, wait=True):
                for path in paths:
                    download(f"{C3D_RELEASE}/{path.name}", path, C3D_MD5[path.name], advice=advice)
        return paths

    def status(self) -> str:
        if os.environ.get(self.variable) or all(path.exists() for path in self._in_cache()):
            return super().status()
        return f"missing: fetched from {C3D_RELEASE} on first use, or set {self.variable}"

    def _in_cache(self) -> list[Path]:
        return [cache_home() / "weights" / "c3d" / name for name in C3D_MD5]

    def digest(self) -> str:
        weights, mean, _ = self.files()
        return joint_digest([remembered_digest(weights), remembered_digest(mean), self.labels()])

    def labels(self) -> tuple[str, ...]:
        path = self.files()[2]
        lines = read_text(path).splitlines()
        if not (names := tuple(line.strip() for line in lines if line.strip())):
            raise CutlineError(f"{path}: lists no labels; fetch it again")
        return names


class UltralyticsExport(Supplied):
    """A SavedModel and the metadata that Ultralytics writes beside it."""

    def digest(self) -> str:
        graph, _ = self.files()
        parts = [graph, *sorted(graph.parent.glob("variables/variables.*"))]
        return joint_digest([*map(remembered_digest, parts), self.labels()])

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


class InceptionFiles(HubModel):
    """timm's checkpoint, or Keras's file if that is on this disk: jobs record their weights."""

    KERAS_FILE = "inception_resnet_v2_weights_tf_dim_ordering_tf_kernels_notop.h5"

    def keras_file(self) -> Path | None:
        cache = Path(os.environ.get("KERAS_HOME", "~/.keras")).expanduser() / "models"
        path = Path(os.environ.get(self.variable) or cache) / self.KERAS_FILE
        return path if path.is_file() else None

    def digest(self) -> str:
        return remembered_digest(path) if (path := self.keras_file()) else super().digest()

    def status(self, weights: str = "model.safetensors") -> str:
        return str(self.keras_file() or super().status(weights))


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


SIGLIP = HubModel(
    "google/siglip-base-patch16-224",
    "CUTLINE_SIGLIP_DIR",
    revision="7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
    megabytes=813,
    companions=("spiece.model",),
)
SIGLIP2 = HubModel(
    "google/siglip2-base-patch16-224",
    "CUTLINE_SIGLIP2_DIR",
    revision="75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2",
    megabytes=1501,
    companions=("tokenizer.model",),
)
EMBEDDER = HubModel(
    "ibm-granite/granite-embedding-small-english-r2",
    "CUTLINE_EMBEDDER_DIR",
    revision="2ab6fa8ea2d674564defd37171ae19079b864b33",
    megabytes=95,
    companions=("tokenizer.json",),
)
RERANKER = HubModel(
    "google/flan-t5-large",
    "CUTLINE_RERANKER_DIR",
    revision="0613663d0d48ea86ba8cb3d7a44f0f65dc596a2a",
    megabytes=3133,
    companions=("tokenizer.json",),
)
RESNET50 = HubModel("microsoft/resnet-50", "CUTLINE_RESNET50_DIR", megabytes=102)
DETR = HubDetector(
    "facebook/detr-resnet-50", "CUTLINE_DETR_DIR", megabytes=167, companions=("config.json",)
)
INCEPTION_RESNET_V2 = InceptionFiles(
    "timm/inception_resnet_v2.tf_in1k",
    "CUTLINE_INCEPTION_RESNET_V2_DIR",
    revision="836b07d7d599da247de92f148c7a07fda18afced",
    megabytes=224,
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
