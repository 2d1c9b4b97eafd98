"""A model's streams: for each, what is sampled from the video and which network reads it."""

from dataclasses import dataclass
from typing import Any

from preprocessing.backbones import C3D_LAYER, MEL_BANDS, NETWORKS
from preprocessing.backbones.picture_text import PICTURE_TEXT
from preprocessing.backbones.quantised import QUANTISED
from preprocessing.features.specification import FeatureSpec
from preprocessing.runtime import gpu
from preprocessing.video.sampling import Cuts, Sampling, Sound, Windows

Sampler = Sampling | Sound | Cuts
OBJECT_FRAMES = 5  # GRU-EVE's q.
READY_MADE = "ready-made"
_ORDER = ("appearance", "motion", "objects", "actions", "audio", "cuts")


@dataclass(frozen=True)
class Input:
    """One of an export's inputs: its count's name, its kind of sampler, and the items in a step."""

    count: str
    sampler: type[Sampler]
    group: int = 1

    @property
    def is_jpeg(self) -> bool:
        return issubclass(self.sampler, Sampling)


INPUTS = {
    "frames": Input("frame_count", Sampling),
    "motion_frames": Input("motion_frame_count", Windows, Windows.group),
    "object_frames": Input("object_frame_count", Sampling),
    "audio": Input("audio_count", Sound, Sound.group),
    "cuts": Input("cuts_count", Cuts),
}


@dataclass(frozen=True)
class Stream:
    """Activations [steps, width], made by `backbone`. A ready-made stream has no input."""

    name: str
    backbone: str
    width: int
    input: str | None = None
    sampler: Sampler | None = None


def streams(spec: FeatureSpec) -> tuple[Stream, ...]:
    frames = ("frames", spec.sampling)
    stride, aligned = spec.motion_stride or spec.stride, not spec.motion_stride
    windows = ("motion_frames", Windows(112, spec.max_frames, stride, aligned=aligned))
    found = {}

    def add(name: str, backbone: str, width: int, source: tuple[str, Sampler]) -> None:
        found[name] = Stream(name, backbone, width, *source)

    if spec.appearance:
        add("appearance", spec.backbone, spec.width, frames)
    if spec.motion == "differences":
        add("motion", spec.motion, NETWORKS[spec.backbone].width, frames)
    elif spec.motion:
        add("motion", spec.motion, C3D_LAYER, windows)
    if spec.objects:
        sampling = Sampling(NETWORKS[spec.objects].size, OBJECT_FRAMES)
        add("objects", spec.objects, 4 * len(spec.object_labels), ("object_frames", sampling))
    if spec.actions:
        source = windows if spec.actions == "c3d" else frames
        add("actions", spec.actions, len(spec.action_labels), source)
    if spec.audio:
        add("audio", "mel", MEL_BANDS, ("audio", Sound()))
    if spec.cuts:
        add("cuts", "pyscenedetect", 1, ("cuts", Cuts(spec.max_frames, spec.stride)))
    for name, width in spec.ready_made:
        found[name] = Stream(name, READY_MADE, width)
    return tuple(sorted(found.values(), key=lambda stream: _ORDER.index(stream.name)))


def samplers(wanted: tuple[Stream, ...]) -> dict[str, Sampler]:
    """By input. Several streams may share one."""
    return {stream.input: stream.sampler for stream in wanted if stream.input and stream.sampler}


def networks(spec: FeatureSpec) -> dict[str, str]:
    """The name of the network that reads each input. Cuts need none."""
    every = {
        "frames": spec.backbone,
        "motion_frames": "c3d",
        "object_frames": spec.objects,
        "audio": "mel",
    }
    return {name: network for name in samplers(streams(spec)) if (network := every.get(name))}


def weights_digests(spec: FeatureSpec) -> dict[str, str | None]:
    """By network. Raises CutlineError, naming the file, for weights that cannot be had."""
    return {name: NETWORKS[name].digest() for name in networks(spec).values()}


def network_identities(spec: FeatureSpec) -> dict[str, Any]:
    """The same, for what is stored of the networks' outputs."""
    return {name: NETWORKS[name].identity() for name in networks(spec).values()}


def precision(network: str) -> str | None:
    """Returns "int8" or "float32", or None for a network that is in float32 on every machine."""
    if network in QUANTISED or (network in PICTURE_TEXT and PICTURE_TEXT[network].in_8_bits):
        return "float32" if gpu.has_gpu() else "int8"
    return None
