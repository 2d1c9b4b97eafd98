"""The Whisper models that a user can choose, each downloaded and converted once."""

import itertools
import json
import logging
import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from tokenizers import Tokenizer

from pipeline.atomic import locked
from pipeline.cache import cache_home
from pipeline.errors import CutlineError, MissingError, require
from pipeline.manifest import Format, fingerprint, remembered_digest
from preprocessing.backbones.hub import HubModel, Tensors

log = logging.getLogger("cutline")
DEFAULT_MODEL = "base"
MODELS = {
    name: HubModel(
        f"openai/whisper-{name}",
        f"CUTLINE_WHISPER_{name.upper().replace('-', '_')}_DIR",
        revision=revision,
        megabytes=megabytes,
    )
    for name, revision, megabytes in [
        ("tiny", "169d4a4341b33bc18d8881c4b69c2e104e1cc0af", 151),
        ("base", "e37978b90ca9030d5170a5c07aadb050351a65bb", 290),
        ("small", "973afd24965f72e36ca33b3055d56a652f456b4d", 967),
        ("medium", "abdf7c39ab9d0397620ccaea8974cc764cd0953e", 3056),
        ("large-v3-turbo", "41f01f3fe87f28c78e2fbf8b568835947dd65ed9", 1618),
    ]
}
_FORMAT = Format("speech model", 1)
_CONVERTED_WEIGHTS = "model.bin"
_WEIGHTS = "model.safetensors"
_COPIED = ("tokenizer.json", "preprocessor_config.json")
_FILES = ("config.json", "generation_config.json", *_COPIED, _WEIGHTS)
_SECONDS_PER_TIMESTAMP = 0.02


class Checkpoint:
    """One of `MODELS`, or a folder in the format of transformers or of faster-whisper."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._hub = MODELS.get(name)
        if not self._hub and not self._local_weights():
            raise CutlineError(
                f"there is no speech model {name!r}; choose from {', '.join(MODELS)}, "
                f"or name a folder that holds a Whisper's {_WEIGHTS} or {_CONVERTED_WEIGHTS}"
            )

    def identity(self) -> str:
        """Changes when the weights do. Downloads nothing."""
        if weights := self._local_weights():
            return remembered_digest(weights)
        return f"{self._hub.repository}@{self._hub.revision}" if self._hub else self.name

    def folder(self) -> Path:
        """The folder for faster-whisper to load. Raises MissingError if it cannot be fetched."""
        weights = self._local_weights()
        if weights and weights.name == _CONVERTED_WEIGHTS:
            if not weights.with_name("tokenizer.json").is_file():
                raise CutlineError(f"{weights.parent}: has no tokenizer.json")
            return weights.parent
        identity = self.identity()
        target = cache_home() / "converted" / f"whisper-{fingerprint(identity)}" / "model"
        with locked(target.parent, wait=True):
            if not _FORMAT.current(target, identity):
                self._convert({name: self._file(name) for name in _FILES}, target, identity)
        return target

    def _convert(self, files: dict[str, Path], target: Path, identity: str) -> None:
        log.info("Converting the speech model %s, once", self.name)
        with _FORMAT.write(target, {"inputs": identity}) as draft:
            try:
                _write_converted(files, draft)
            except (SafetensorError, KeyError, ValueError) as error:
                raise CutlineError(
                    f"{files[_WEIGHTS].parent}: not a whole Whisper model ({error}); fetch it again"
                ) from error

    def _file(self, name: str) -> Path:
        if self._hub:
            try:
                return self._hub.file(name)
            except CutlineError as error:
                raise MissingError(str(error)) from error
        if not (path := Path(self.name) / name).is_file():
            raise CutlineError(f"{self.name}: has no {name}")
        return path

    def _local_weights(self) -> Path | None:
        """The weights in a folder of the user's, if one is named."""
        folder = os.environ.get(self._hub.variable) if self._hub else self.name
        found = (Path(folder, name) for name in (_CONVERTED_WEIGHTS, _WEIGHTS) if folder)
        return next((path for path in found if path.is_file()), None)


def _write_converted(files: Mapping[str, Path], target: Path) -> None:
    """Writes a checkpoint of transformers into `target`, in CTranslate2's format and in 8 bits."""
    config = json.loads(files["config.json"].read_bytes())
    generation = json.loads(files["generation_config.json"].read_bytes())
    layers, heads = config["decoder_layers"], config["decoder_attention_heads"]
    spec = require("ctranslate2.specs", "speech").WhisperSpec(
        config["encoder_layers"], config["encoder_attention_heads"], layers, heads
    )
    weights = Tensors(safe_open(files[_WEIGHTS], framework="numpy"), "model")
    encoder, decoder = weights.within("encoder"), weights.within("decoder")
    _fill_stack(spec.encoder, encoder)
    _fill_stack(spec.decoder, decoder)
    _fill_linear(spec.encoder.conv1, encoder, "conv1")
    _fill_linear(spec.encoder.conv2, encoder, "conv2")
    spec.decoder.embeddings.weight = spec.decoder.projection.weight = decoder["embed_tokens.weight"]
    for n, layer in enumerate(spec.decoder.layer):
        _fill_cross_attention(layer.attention, decoder.within(f"layers.{n}"))

    spec.config.suppress_ids = generation.get("suppress_tokens") or []
    spec.config.suppress_ids_begin = generation["begin_suppress_tokens"]
    spec.config.lang_ids = sorted(generation.get("lang_to_id", {}).values())
    upper_half = list(itertools.product(range(layers // 2, layers), range(heads)))
    spec.config.alignment_heads = generation.get("alignment_heads", upper_half)
    spec.register_vocabulary(_vocabulary(files["tokenizer.json"], config["vocab_size"]))
    spec.validate()
    spec.optimize(quantization="int8")
    spec.save(str(target))
    for name in _COPIED:
        shutil.copyfile(files[name], target / name)


def _fill_stack(stack: Any, weights: Tensors) -> None:
    """What the encoder and the decoder have in common."""
    stack.position_encodings.encodings = weights["embed_positions.weight"]
    _fill_norm(stack.layer_norm, weights, "layer_norm")
    for n, layer in enumerate(stack.layer):
        part, attention = weights.within(f"layers.{n}"), layer.self_attention
        _fill_norm(attention.layer_norm, part, "self_attn_layer_norm")
        _fill_linear(attention.linear[0], part.within("self_attn"), "q_proj", "k_proj", "v_proj")
        _fill_linear(attention.linear[1], part, "self_attn.out_proj")
        _fill_norm(layer.ffn.layer_norm, part, "final_layer_norm")
        _fill_linear(layer.ffn.linear_0, part, "fc1")
        _fill_linear(layer.ffn.linear_1, part, "fc2")


def _fill_cross_attention(attention: Any, layer: Tensors) -> None:
    _fill_norm(attention.layer_norm, layer, "encoder_attn_layer_norm")
    projections = (["q_proj"], ["k_proj", "v_proj"], ["out_proj"])
    for linear, names in zip(attention.linear, projections, strict=True):
        _fill_linear(linear, layer.within("encoder_attn"), *names)


def _fill_linear(linear: Any, weights: Tensors, *names: str) -> None:
    """Several layers that read one input are fused into one. Whisper's keys have no bias."""
    matrices = [weights[f"{name}.weight"] for name in names]
    biases = [
        np.zeros(len(matrix), matrix.dtype) if name == "k_proj" else weights[f"{name}.bias"]
        for name, matrix in zip(names, matrices, strict=True)
    ]
    linear.weight = np.concatenate(matrices, dtype=np.float32)
    linear.bias = np.concatenate(biases, dtype=np.float32)


def _fill_norm(norm: Any, weights: Tensors, name: str) -> None:
    norm.gamma, norm.beta = weights[f"{name}.weight"], weights[f"{name}.bias"]


def _vocabulary(tokenizer: Path, size: int) -> list[str]:
    """The tokens in the order of their ids. Some tokenizers leave out the timestamps at the end."""
    ids = Tokenizer.from_file(str(tokenizer)).get_vocab()
    stamps = (f"<|{n * _SECONDS_PER_TIMESTAMP:.2f}|>" for n in range(size - len(ids)))
    return [*sorted(ids, key=ids.__getitem__), *stamps]
