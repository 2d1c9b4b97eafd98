"""The peer's side of the training and search benchmarks."""

import time
import timeit
from typing import Any

import numpy as np
import torch

from benchmarks.peer.models import Model
from benchmarks.peer.search import beam_search

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
# On a GPU, JAX and TensorFlow multiply in TF32 unless told otherwise, so the peer must too.
torch.backends.cuda.matmul.allow_tf32 = True
Arrays = dict[str, np.ndarray]
_models: dict[str, Any] = {}  # What this process was started on.


def start_training(weights: Arrays, dropout: float, tricks: bool, batch: Arrays) -> float:
    """Returns the batch's loss. Without `tricks` a video is encoded for each of its captions."""
    model = _models["model"] = Model(weights, DEVICE, dropout)
    model.defer, parameters = tricks, model.parameters()
    _models["optimizer"] = (
        torch.optim.RMSprop(parameters, 2e-4, 0.9, 1e-7, foreach=True)
        if model.is_eve
        else torch.optim.Adadelta(parameters, 1.0, 0.95, 1e-6, foreach=True)
    )
    with torch.no_grad():
        return _loss(model, batch).item()


def matmul_rate() -> float:
    """PyTorch's own FLOP a second, which on some processors is far below TensorFlow's."""
    square = torch.ones(3072, 3072, device=DEVICE)
    seconds = timeit.repeat(lambda: (square @ square)[0, 0].item(), number=1, repeat=4)
    return 2 * 3072**3 / min(seconds)


def step(batch: Arrays) -> float:
    """Returns its seconds."""
    began, model, optimizer = time.perf_counter(), _models["model"], _models["optimizer"]
    model.training = True
    optimizer.zero_grad()
    model.backward(loss := _loss(model, batch))
    optimizer.step()
    loss.item()
    return time.perf_counter() - began


def start_search(weights: Arrays) -> None:
    _models["model"] = Model(weights, DEVICE)


@torch.inference_mode()
def search(batches: list[Arrays], options: Any) -> tuple[np.ndarray, float]:
    """Each video's best sentence, and the seconds for all."""
    began, model = time.perf_counter(), _models["model"]
    found = [beam_search(model, model.encode(_tensors(one)), options)[0][:, 0] for one in batches]
    return torch.cat(found).cpu().numpy(), time.perf_counter() - began


@torch.inference_mode()
def encode(batches: list[Arrays]) -> float:
    """The seconds of a search that go to its encoder."""
    began = time.perf_counter()
    for one in batches:
        _models["model"].encode(_tensors(one)).cpu()
    return time.perf_counter() - began


def _loss(model: Model, batch: Arrays) -> torch.Tensor:
    tensors = _tensors(batch)
    if model.defer:
        return model.loss(tensors)
    videos, captions = tensors["tokens"].any(-1).nonzero(as_tuple=True)
    tokens = tensors.pop("tokens")[videos, captions, None]
    return model.loss(
        {**{name: value[videos] for name, value in tensors.items()}, "tokens": tokens}
    )


def _tensors(batch: Arrays) -> dict[str, torch.Tensor]:
    return {name: torch.from_numpy(value).to(DEVICE) for name, value in batch.items()}
