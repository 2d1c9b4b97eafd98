"""Beam search by our rules, for a batch of videos or for one."""

from typing import Any

import torch
from torch import Tensor

from benchmarks.peer.models import Model

START, END, UNKNOWN, NEVER = 1, 2, 3, -1e9


def allowed(scores: Tensor, said: Tensor, options: Any) -> Tensor:
    """`said` [rows, words so far]: no special token, empty sentence or phrase twice running."""
    length, ending = said.shape[1], scores[:, END].clone()
    scores[:, : UNKNOWN + 1 if length < options.max_words else None] = NEVER
    if length:
        scores[:, END] = ending
    for n in range(1, min(options.longest_echo, options.max_words // 2, (length + 1) // 2) + 1):
        echoes = (said[:, length - n + 1 :] == said[:, length - 2 * n + 1 : length - n]).all(1)
        scores.scatter_(1, (said[:, -n] * echoes)[:, None], NEVER)
    return scores


def beam_search(model: Model, video: Any, options: Any) -> tuple[Tensor, Tensor]:
    """Ids [videos, beam, max_words], padded on the left, and their scores, best first."""
    beam, device = options.beam, model.device
    context, states = model.start(video, beam)
    videos = len(states[0]) // beam
    first = beam * torch.arange(videos, device=device)[:, None]
    said = torch.zeros((videos * beam, 0), dtype=torch.long, device=device)
    word = torch.full((videos * beam, 1), START, device=device)
    sums = torch.tensor([0] + [NEVER] * (beam - 1), device=device).repeat(videos)
    ended = torch.zeros((videos, beam, options.max_words), dtype=torch.long, device=device)
    scores = torch.full((videos, beam), NEVER, device=device)
    done = torch.zeros(videos, dtype=torch.bool, device=device)
    for position in range(options.max_words + 1):
        outputs, states = model.read(context, word, states)
        log_p = allowed(model.logits(context, outputs[:, 0]).log_softmax(-1), said, options)
        totals, norm = sums[:, None] + log_p, (position + 1) ** options.length_penalty
        ending = totals[:, END].reshape(videos, beam).clone()
        totals[:, END] = 4 * NEVER
        best, choice = totals.reshape(videos, -1).topk(beam)
        bar = torch.cat([best, ending], 1).topk(beam).values[:, -1:]
        ends = (ending >= bar) & (ending > NEVER / 2) & ~done[:, None]
        scores, kept = torch.cat([scores, torch.where(ends, ending / norm, 2 * NEVER)], 1).topk(
            beam
        )
        live = torch.nn.functional.pad(said, (options.max_words - position, 0))
        both = torch.cat([ended, live.reshape(ended.shape)], 1)
        ended = both.take_along_dim(kept[..., None], 1)
        done |= best[:, 0] / norm <= scores[:, -1]
        if done.all():
            break
        parents, word = (
            (first + choice // log_p.shape[1]).ravel(),
            choice.reshape(-1, 1) % log_p.shape[1],
        )
        said, sums = torch.cat([said[parents], word], 1), best.ravel()
        states = [state[parents] for state in states]
    return ended, scores
