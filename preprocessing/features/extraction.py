"""A video's activations, computed once and cached."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.cache import ArrayCache, Arrays
from preprocessing.backbones import NETWORKS, load_backbone, quantised
from preprocessing.backbones.picture_text import PICTURE_TEXT
from preprocessing.features.specification import FeatureSpec
from preprocessing.features.streams import Sampler, networks, precision, samplers, streams
from preprocessing.video.identity import video_digest
from preprocessing.video.sampling import Sampling, Sound, pixels

__all__ = ["FeatureSpec", "activations", "extract", "extract_streams", "streams_of"]
Sampled = Mapping[str, Any]
"""What each input's sampler gave."""
_PIXELS_AT_ONCE = 8 * 224 * 224
_SOUND_REVISION = 1  # Raise it when one file comes to give other samples.


def steps_at_once(sampler: Sampler) -> int:
    """How many steps go through a network together, which bounds its memory."""
    each = sampler.size**2 if isinstance(sampler, Sampling) else 1
    return max(1, _PIXELS_AT_ONCE // (each * sampler.group))


def activations(spec: FeatureSpec, jpegs: Sequence[bytes]) -> np.ndarray:
    """The backbone's output for sampled frames, [frames, width]."""
    return _activations(spec.backbone, spec.sampling, jpegs)


def streams_of(spec: FeatureSpec, sampled: Sampled) -> Arrays:
    """Each stream's activations [steps, width], from a video that has been sampled."""
    named = networks(spec)
    inputs = samplers(streams(spec)).items()
    outputs = {
        name: _activations(named.get(name), sampler, sampled[name], stored=False)
        for name, sampler in inputs
    }
    return _heads(spec, outputs)


def extract(spec: FeatureSpec, video: Path) -> np.ndarray:
    """A clip's appearance stream, [frames, width]."""
    return _cached(spec.backbone, spec.sampling, video, video_digest(video))


def extract_streams(spec: FeatureSpec, video: Path) -> Arrays:
    """Every stream that comes from the video. Recipes that share a network share its cache."""
    named, digest = networks(spec), video_digest(video)
    inputs = samplers(streams(spec)).items()
    return _heads(
        spec, {name: _cached(named.get(name), sampler, video, digest) for name, sampler in inputs}
    )


def _cached(network: str | None, sampler: Sampler, video: Path, digest: str) -> np.ndarray:
    entry = ArrayCache("features").get(
        _key(network, sampler, digest),
        lambda: {"appearance": _activations(network, sampler, sampler.sample(video))},
    )
    return entry["appearance"]  # The format's one array has this name for every network.


def is_cached(network: str, sampler: Sampler, video: Path) -> bool:
    return ArrayCache("features").path(_key(network, sampler, video_digest(video))).exists()


def _key(network: str | None, sampler: Sampler, digest: str) -> list[Any]:
    """A cache key: the clip's bytes, the sampling, and the network's weights and precision."""
    key = [digest, asdict(sampler), [network, network and NETWORKS[network].identity()]]
    if network and (chosen := precision(network)):
        key.append(chosen)
    return [*key, _SOUND_REVISION] if isinstance(sampler, Sound) else key


def _activations(
    network: str | None, sampler: Sampler, items: Any, stored: bool = True
) -> np.ndarray:
    if network is None:
        return np.asarray(items, np.float32)[:, None]
    if network in PICTURE_TEXT and PICTURE_TEXT[network].in_8_bits:
        return PICTURE_TEXT[network].pictures(items)
    # A video that is only captioned stays in float32, as it is in an export.
    if stored and precision(network) == "int8":
        return quantised.encode(network, items)
    group, run, outputs = sampler.group, _runner(network, stored), []
    chunk = steps_at_once(sampler) * group
    for start in range(0, len(items), chunk):
        x = items[start : start + chunk]
        x = pixels(x) if isinstance(sampler, Sampling) else np.asarray(x, np.float32)
        outputs.append(run(x.reshape(-1, group, *x.shape[1:]) if group > 1 else x))
    return np.concatenate(outputs)


def _heads(spec: FeatureSpec, outputs: Arrays) -> Arrays:
    names = [stream.name for stream in streams(spec) if stream.input]
    if names == ["appearance"]:
        return {"appearance": outputs["frames"]}
    found = _head_runner(spec)({name: steps[None] for name, steps in outputs.items()})
    return {name: found[name][0] for name in names}


@functools.cache
def _head_runner(spec: FeatureSpec) -> Callable[..., Any]:
    from keras import ops

    from preprocessing.features.heads import head
    from preprocessing.runtime.graphs import compiled

    heads = [(s.name, s.input, head(spec, s)) for s in streams(spec) if s.input]
    return compiled(
        lambda outputs: {
            name: apply(outputs[source], ops.full((1,), ops.shape(outputs[source])[1], "int32"))
            for name, source, apply in heads
        }
    )


@functools.cache
def _runner(network: str, stored: bool) -> Callable[..., Any]:
    from preprocessing.runtime.graphs import compiled

    return compiled(load_backbone(network), eager_first=not stored)
