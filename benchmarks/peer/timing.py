"""The peer's side of the training and search benchmarks."""

import time
from typing import Any

import numpy as np
import torch

from benchmarks.peer.models import Model
from benchmarks.peer.search import beam_search

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
Arrays = dict[str, np.ndarray]


def train(
    weights: Arrays, batches: list[Arrays], dropout: float, tricks: bool
) -> tuple[list[float], list[float], float]:
    """Each batch's loss before training, each step's loss, and the seconds for the steps.

    Without `tricks` a video is encoded again for each of its captions.
    """
    model = Model(weights, DEVICE, dropout)
    model.defer, parameters = tricks, model.parameters()
    if model.is_eve:
        optimizer: Any = torch.optim.RMSprop(parameters, 2e-4, 0.9, 1e-7, foreach=True)
    else:
        optimizer = torch.optim.Adadelta(parameters, 1.0, 0.95, 1e-6, foreach=True)

    def prepared(batch: Arrays) -> dict[str, torch.Tensor]:
        tensors = _tensors(batch)
        if tricks:
            return tensors
        videos, captions = tensors["tokens"].any(-1).nonzero(as_tuple=True)
        tokens = tensors.pop("tokens")[videos, captions, None]
        return {**{name: value[videos] for name, value in tensors.items()}, "tokens": tokens}

    def step(batch: Arrays) -> float:
        optimizer.zero_grad()
        model.backward(loss := model.loss(prepared(batch)))
        optimizer.step()
        return loss.item()

    with torch.no_grad():
        before = [model.loss(prepared(batches[0])).item()]
    model.training = True
    losses = [step(batches[0])]
    began = time.perf_counter()
    losses += [step(batch) for batch in batches]
    return before, losses, time.perf_counter() - began


@torch.inference_mode()
def search(weights: Arrays, batches: list[Arrays], options: Any) -> tuple[np.ndarray, float]:
    """Each video's best sentence, and the seconds for all."""
    model = Model(weights, DEVICE)

    def best(batch: Arrays) -> np.ndarray:
        return beam_search(model, model.encode(_tensors(batch)), options)[0][:, 0].cpu().numpy()

    best(batches[0])
    began = time.perf_counter()
    return np.concatenate([best(batch) for batch in batches]), time.perf_counter() - began


def _tensors(batch: Arrays) -> dict[str, torch.Tensor]:
    return {name: torch.from_numpy(value).to(DEVICE) for name, value in batch.items()}
