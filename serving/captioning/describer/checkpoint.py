"""The describer's published files: on huggingface.co, or in a folder that the user names."""

import functools
import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.errors import CutlineError
from pipeline.parallel import available_memory
from preprocessing.backbones.hub import HubModel, Tensors

DEFAULT = "smolvlm2-500m"
_SMALL_FILES = ("config.json", "tokenizer.json")
DESCRIBERS = {
    DEFAULT: HubModel(
        "HuggingFaceTB/SmolVLM2-500M-Video-Instruct",
        "CUTLINE_SMOLVLM2_500M_DIR",
        revision="4cde9d208e19519c36917aa170fffc7e381aa0ad",
        megabytes=2030,
        companions=_SMALL_FILES,
    ),
    "smolvlm2-256m": HubModel(
        "HuggingFaceTB/SmolVLM2-256M-Video-Instruct",
        "CUTLINE_SMOLVLM2_256M_DIR",
        revision="9cda5c165b28c68a52e9bb542d2b89f0f6963709",
        megabytes=1026,
        companions=_SMALL_FILES,
    ),
}
_TOWER_HEAD_WIDTH = 64
# As multiples of the weights' size.
_MEMORY_IN_8_BITS, _MEMORY_IN_FLOAT32, _MEMORY_TO_EXPORT = 0.8, 1.8, 2.8
_GIGABYTES_OF_PACKAGED = 0.6  # The packaged model, with SigLIP.
_GIGABYTES_TO_CONVERT = 2.2  # For TensorFlow, and for the vision encoder, which both sizes share.


@dataclass(frozen=True)
class Sizes:
    """What config.json says. The last six are the language model's."""

    pixels: int
    patch: int
    tower_depth: int
    shuffle: int
    depth: int
    width: int
    head_width: int
    shared_heads: int
    rope_base: float
    epsilon: float

    @property
    def tokens_per_frame(self) -> int:
        return (self.pixels // self.patch // self.shuffle) ** 2

    @property
    def kv_width(self) -> int:
        """Of one token's keys and values in one layer."""
        return 2 * self.shared_heads * self.head_width


@dataclass(frozen=True)
class Checkpoint:
    """One describer's files. Nothing is downloaded until it is needed."""

    name: str
    files: HubModel

    @classmethod
    def named(cls, name: str | os.PathLike[str] = DEFAULT) -> "Checkpoint":
        """By a key of DESCRIBERS or the end of one, by its repository, or by its folder."""
        asked = os.fspath(name)
        for key, files in DESCRIBERS.items():
            if asked.lower() in (key, key.rpartition("-")[2], files.repository.lower()):
                return cls(key, files)
        folder = Path(asked).expanduser().absolute()
        if not (folder / "config.json").is_file():
            raise CutlineError(
                f"{asked}: not a describer; name {', '.join(DESCRIBERS)}, a server's http:// "
                "address, or a folder that has config.json, tokenizer.json and model.safetensors"
            )
        return cls(folder.name, _Folder("SmolVLM2", "", folder=folder))

    @functools.cached_property
    def sizes(self) -> Sizes:
        path = self.files.file("config.json")
        try:
            return _sizes(json.loads(path.read_bytes()))
        except (ValueError, KeyError, TypeError, ZeroDivisionError) as error:
            raise CutlineError(
                f"{path}: not a model built like SmolVLM2 256M or 500M ({error})"
            ) from error

    def digest(self) -> str:
        return self.files.digest()

    def check_memory(
        self,
        in_8_bits: bool = False,
        to_export: bool = False,
        to_convert: bool = False,
        with_packaged: bool = False,
    ) -> None:
        """Refuses, before any download, to start what the system would kill."""
        weights = self.files.megabytes or self.files.file("model.safetensors").stat().st_size / 1e6
        to_run = _MEMORY_IN_8_BITS if in_8_bits else _MEMORY_IN_FLOAT32
        needed = weights * (_MEMORY_TO_EXPORT if to_export else to_run) / 1000
        needed += _GIGABYTES_OF_PACKAGED * with_packaged
        if in_8_bits and (to_convert or not self.files.local("model.safetensors")):
            needed = max(needed, _GIGABYTES_TO_CONVERT)
        free = available_memory() / 1e9
        if free < needed:
            smaller = ", or use --describer smolvlm2-256m" if self.name == DEFAULT else ""
            raise CutlineError(
                f"the describer {self.name} needs {needed:.1f} GB of memory and {free:.1f} GB is "
                f"free; close other programs{smaller}"
            )

    def tensors(self, prefix: str) -> Tensors:
        return Tensors(_InFloat32(self._stored(prefix).checkpoint), prefix)

    def words(self, ids: Any) -> np.ndarray:
        """[ids, width]: their rows of the table of tokens, the rest of which stays on the disk."""
        return np.asarray(self._rows(map(int, ids)), np.float32)

    @functools.cached_property
    def _rows(self) -> Any:
        return self._stored("model.text_model").rows("embed_tokens.weight")

    def _stored(self, prefix: str) -> Tensors:
        import ml_dtypes  # noqa: F401  It teaches NumPy bfloat16, the type of fine-tuned copies.

        return self.files.tensors(prefix)

    def __reduce__(self) -> tuple[Any, ...]:
        return Checkpoint, (self.name, self.files)  # Without its open file.


@dataclass(frozen=True)
class _Folder(HubModel):
    folder: Path = Path()

    def local(self, name: str) -> Path:
        if not (self.folder / name).is_file():
            raise CutlineError(f"{self.folder}: has no {name}, so it is not a whole describer")
        return self.folder / name


@dataclass(frozen=True)
class _InFloat32:
    opened: Any

    def get_tensor(self, name: str) -> np.ndarray:
        if name not in self.opened.keys():  # noqa: SIM118
            raise CutlineError(f"the describer's model.safetensors lacks {name}")
        return np.asarray(self.opened.get_tensor(name), np.float32)


def _sizes(config: dict[str, Any]) -> Sizes:
    if config["model_type"] != "smolvlm":
        raise ValueError(f"its type is {config['model_type']}")
    tower, text = config["vision_config"], config["text_config"]
    if tower["hidden_size"] != tower["num_attention_heads"] * _TOWER_HEAD_WIDTH:
        raise ValueError(f"its tower's heads are not {_TOWER_HEAD_WIDTH} wide")
    return Sizes(
        pixels=tower["image_size"],
        patch=tower["patch_size"],
        tower_depth=tower.get("num_hidden_layers", 12),
        shuffle=config["scale_factor"],
        depth=text["num_hidden_layers"],
        width=text["hidden_size"],
        head_width=text["head_dim"],
        shared_heads=text["num_key_value_heads"],
        rope_base=text.get("rope_parameters", text)["rope_theta"],  # transformers 5 moved it.
        epsilon=text["rms_norm_eps"],
    )
