"""Minimum Bayes risk: prefer the candidate that agrees most with the model's own samples."""

from typing import Any

from keras import ops

from preprocessing.text.vocabulary import PAD


def agreement(candidates: Any, samples: Any, rarity: Any) -> Any:
    """Each candidate's mean similarity to the samples, [batch, candidates], from 0 to 1.

    The similarity is CIDEr's: the cosine of weighted n-gram counts, averaged over n from 1 to 4.
    The model holds no table of phrases, so an n-gram's weight is estimated from its words'.

    Args:
        candidates: [batch, candidates, length] ids, right-aligned.
        samples: [batch, samples, length].
        rarity: [words], inverse document frequencies.
    """

    def products(a: Any, b: Any, weights: list[Any]) -> Any:
        """[n, ...]: the dot products of `a`'s and `b`'s weighted n-gram counts."""
        same = ops.cast(a[..., :, None] == b[..., None, :], "float32")
        run, found = same, []
        for n, weight in enumerate(weights):
            if n:
                run = run[..., :-1, :-1] * same[..., n:, n:]
            found.append(ops.sum(ops.sum(run, -1) * weight * weight, -1))
        return ops.stack(found)

    a, b = candidates[:, :, None], samples[:, None]
    a_weights, b_weights = _weights(a, rarity), _weights(b, rarity)
    norms = ops.sqrt(products(a, a, a_weights) * products(b, b, b_weights))
    return ops.mean(products(a, b, a_weights) / ops.maximum(norms, 1e-6), axis=(0, 3))


def _weights(sentences: Any, rarity: Any) -> list[Any]:
    """For each n, the weight of the n-gram that starts at each place; 0 at padding."""
    word, real = ops.take(rarity, sentences), ops.cast(sentences != PAD, "float32")
    total, weights = word, [word * real]
    for n in range(1, min(4, sentences.shape[-1])):
        total = total[..., :-1] + word[..., n:]
        weights.append(ops.minimum(total + 0.3 * n, ops.max(rarity)) * real[..., :-n])
    return weights
