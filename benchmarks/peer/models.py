"""Both papers' models.

PyTorch's fused layers fit neither: its GRU applies the reset gate after the recurrent product, and
its LSTM can neither forget at a boundary nor skip a step.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

FIXED = ("standardise", "projection", "rarity")


class Model:
    """With `defer`, recurrent weights get their gradients in one product, as ours do."""

    def __init__(self, weights: dict[str, np.ndarray], device: str = "cpu", dropout: float = 0.0):
        self.w = {name: torch.tensor(value, device=device) for name, value in weights.items()}
        self.device, self.dropout, self.training, self.defer = device, dropout, False, False
        self.layers = sum(name.endswith("cell.candidate") for name in weights)
        self.is_eve = "encoder.projection.signs" in weights
        self._deferred: list[tuple[Tensor, list[Tensor], Tensor]] = []

    def parameters(self) -> list[Tensor]:
        return [w.requires_grad_() for n, w in self.w.items() if not any(f in n for f in FIXED)]

    def loss(self, batch: dict[str, Tensor]) -> Tensor:
        captions, length = batch["tokens"].shape[1:]
        targets = batch["tokens"].reshape(-1, length).long()
        context, states = self.start(self.encode(batch), captions)
        rows = targets[:, 0] > 0
        context, states = {k: v[rows] for k, v in context.items()}, [h[rows] for h in states]
        targets = targets[rows]
        outputs, _ = self.read(context, functional.pad(targets[:, :-1], (1, 0), value=1), states)
        real = targets > 0
        return functional.cross_entropy(self.logits(context, outputs[real]), targets[real])

    def backward(self, loss: Tensor) -> None:
        loss.backward()
        while self._deferred:
            matrix, operands, terms = self._deferred.pop()
            matrix.grad = torch.stack(operands, 1).flatten(0, 1).T @ terms.grad.flatten(0, 1)

    def encode(self, batch: dict[str, Tensor]) -> Any:
        if self.is_eve:
            return batch["video"]
        w, count = self.w, batch["appearance_count"]
        x = torch.cat([batch[name] for name in ("appearance", "motion") if name in batch], -1)
        x = (x - w["encoder.standardise.mean"]) * w["encoder.standardise.scale"]
        x = self._drop(self.dense("encoder.embedding", x))
        cell = "encoder.frames.loop.cell"
        gates, product = self._loop(self.dense("encoder.frames.gates", x), w[f"{cell}.recurrent"])
        kernel, bias = (
            w[f"encoder.frames.detector.{n}"] @ w[f"{cell}.vote"] for n in ("kernel", "bias")
        )
        logits = (x @ kernel + bias).unbind(1)
        detector = w[f"{cell}.detector"] @ w[f"{cell}.vote"]
        step = torch.arange(x.shape[1], device=self.device)
        possible = ((step > 0) & (step < count[:, None])).float()
        h = c = x.new_zeros(len(x), len(detector))
        hidden, fired = [], []
        for t, (term, logit) in enumerate(zip(gates, logits, strict=True)):
            p = torch.sigmoid(logit + h @ detector)
            s = (p > (torch.rand_like(p) if self.training else 0.5)).float()
            s = (s + p - p.detach() if self.training else s) * possible[:, t, None]
            h, c = _lstm(term + product(h * (1 - s)), c * (1 - s))
            hidden.append(h)
            fired.append(s)
        ends = torch.cat([*fired[1:], torch.zeros_like(s)], 1) + (step == count[:, None] - 1)
        return self._drop(self._segments(self._drop(torch.stack(hidden, 1)), ends))

    def start(self, video: Any, copies: int) -> tuple[dict[str, Tensor], list[Tensor]]:
        context = {} if self.is_eve else {"video": video @ self.w["decoder.video.kernel"]}
        state = (video if self.is_eve else torch.zeros_like(video)).repeat_interleave(copies, 0)
        return {k: v.repeat_interleave(copies, 0) for k, v in context.items()}, [
            state
        ] * self.layers

    def read(
        self, context: dict[str, Tensor], tokens: Tensor, states: list[Tensor]
    ) -> tuple[Tensor, list[Tensor]]:
        x, last = self.embed(tokens), []
        for n, h in enumerate(states):
            gru = f"decoder.grus.{n}"
            terms = self.dense(f"{gru}.inputs", self._drop(x) if self.is_eve else x)
            if "video" in context and not n:
                terms = terms + context["video"][:, None]
            first, second = terms.split(2 * h.shape[1], -1)
            gates, gated = self._loop(first, self.w[f"{gru}.loop.cell.gates"])
            candidates, remembered = self._loop(second, self.w[f"{gru}.loop.cell.candidate"])
            outputs = []
            for gate, candidate in zip(gates, candidates, strict=True):
                z, r = torch.sigmoid(gate + gated(h)).chunk(2, -1)
                h = torch.lerp(h, torch.tanh(candidate + remembered(r * h)), z)
                outputs.append(h)
            x = torch.stack(outputs, 1)
            last.append(h)
        return self._drop(x) if self.is_eve else x, last

    def embed(self, tokens: Tensor) -> Tensor:
        return functional.embedding(tokens, self.w["decoder.embedding"])

    def logits(self, context: dict[str, Tensor], outputs: Tensor) -> Tensor:
        return functional.linear(
            outputs, self.w["decoder.output_words"], self.w["decoder.word_bias"]
        )

    def dense(self, name: str, x: Tensor) -> Tensor:
        return functional.linear(x, self.w[f"{name}.kernel"].T, self.w.get(f"{name}.bias"))

    def _segments(self, summaries: Tensor, ends: Tensor) -> Tensor:
        if not self.training:  # Only the steps at which some video's segment ends.
            summaries, ends = summaries[:, ends.any(0)], ends[:, ends.any(0)]
        terms = self.dense("encoder.segments.gates", summaries)
        gates, product = self._loop(terms, self.w["encoder.segments.loop.cell.recurrent"])
        h = c = torch.zeros_like(summaries[:, 0])
        for term, s in zip(gates, ends[..., None].unbind(1), strict=True):
            new_h, new_c = _lstm(term + product(h), c)
            h, c = torch.lerp(h, new_h, s), torch.lerp(c, new_c, s)
        return h

    def _loop(self, terms: Tensor, matrix: Tensor) -> tuple[tuple[Tensor, ...], Any]:
        """The terms of each step, and a function that multiplies by `matrix`."""
        if not (self.defer and self.training):
            return terms.unbind(1), lambda x: x @ matrix
        operands: list[Tensor] = []
        terms.retain_grad()
        self._deferred.append((matrix, operands, terms))

        def product(x: Tensor) -> Tensor:
            operands.append(x.detach())
            return x @ matrix.detach()

        return terms.unbind(1), product

    def _drop(self, x: Tensor) -> Tensor:
        return functional.dropout(x, self.dropout, self.training)


def _lstm(gates: Tensor, c: Tensor) -> tuple[Tensor, Tensor]:
    i, f, g, o = gates.chunk(4, -1)
    c = torch.sigmoid(f) * c + torch.sigmoid(i) * torch.tanh(g)
    return torch.sigmoid(o) * torch.tanh(c), c
