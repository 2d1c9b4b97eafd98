import argparse
import importlib.util
from collections.abc import Iterator
from importlib.metadata import version

from huggingface_hub.constants import HF_HUB_CACHE

from pipeline.home import cache_home, data_home
from pipeline.parallel import available_memory, usable_cores
from preprocessing.backbones import NETWORKS
from preprocessing.backbones.weights import EMBEDDER, RERANKER
from preprocessing.runtime.gpu import gpu_status
from serving.captioning.describer.checkpoint import DESCRIBERS
from tracks.speech.checkpoints import DEFAULT_MODEL, MODELS
from trainer.metrics import coco

_EXTRAS = {
    "speech": ("faster_whisper", "recognition of speech"),
    "text": ("rapidocr", "text from the screen"),
    "voice": ("piper", "--narrate"),
    "editing": ("opentimelineio", "--format otio"),
    "plots": ("matplotlib", "--plot or report"),
    "audio": ("tensorflow_io", "--audio"),
    "shots": ("scenedetect", "shot detector"),
    "mcp": ("mcp", "cutline mcp"),
    "beam": ("apache_beam", "--runner"),
}


def add_flags(parser: argparse.ArgumentParser) -> None:
    """It has none."""


def run(flags: argparse.Namespace) -> None:
    for name, finding in _findings():
        print(f"{name:<21}{finding}")


def _findings() -> Iterator[tuple[str, str]]:
    yield "packages", ", ".join(f"{name} {version(name)}" for name in ("tensorflow", "keras", "av"))
    yield "machine", f"{usable_cores()} cores and {available_memory() / 1e9:.1f} GB of free memory"
    yield "GPU", gpu_status()
    yield "Java", "found" if coco.has_java() else f"missing, so no METEOR: {coco.INSTALL}"
    for extra, (module, use) in _EXTRAS.items():
        advice = f"missing, so no {use}: pip install '.[{extra}]'"
        yield extra, "found" if importlib.util.find_spec(module) else advice
    for name, network in NETWORKS.items():
        if network.weights:
            yield name, network.weights.status()
    for name, weights in DESCRIBERS.items():
        yield name, weights.status()
    yield f"whisper-{DEFAULT_MODEL}", MODELS[DEFAULT_MODEL].status()
    yield "embedder", EMBEDDER.status()
    yield "reranker", RERANKER.status()
    yield "backbones", f"{HF_HUB_CACHE} (HF_HOME moves them)"
    yield "data", f"{data_home()} (CUTLINE_DATA moves it; back it up)"
    yield "cache", f"{cache_home()} (CUTLINE_CACHE moves it)"
    for folder in sorted(cache_home().glob("*/")):
        size = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
        yield f"  {folder.name}", f"{size / 1e6:,.0f} MB"
