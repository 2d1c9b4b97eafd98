"""Fills a grounded model's memories, and lets it rehearse them while it learns something new.

A memory holds keywords and hashed phrases of a clip's captions, but no sentence.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from PIL import Image
from scipy import sparse

from preprocessing.runtime.graphs import compiled
from preprocessing.text.vocabulary import END, UNKNOWN
from preprocessing.vectors import unit
from preprocessing.video.sampling import Sampling
from trainer.layers.nearest_clips import KEYWORDS, PHRASES, SLOTS, phrase_slots
from trainer.mixture.examples import Example
from trainer.mixture.maps import Maps
from trainer.models.captioner import Captioner

# In a new memory's vector, beside 1 for its captions: the backbone may not know a user's terms.
_PICTURE_SHARE = 0.6
# A real picture's cosine with another of its subject is this many times that with a caption's.
_TYPICAL_LOOK = 1.5
_LONGEST_CAPTION = 30  # Words.
_WORDS_FITTED = 6000  # The commonest. The fit takes the cube of this in time.
_WORD_RIDGE = 0.3
_REHEARSED = 1024  # Memories.
_SAMPLES = 4  # Sentences for each of them.
_AT_ONCE = 128
_GREYS = (0, 8, 16, 32, 64, 96, 128, 160, 192, 235, 255)
_GRAINS = (1, 2, 4)  # Pixels.


def remember(model: Captioner, examples: Sequence[Example], maps: Maps, first: int) -> None:
    """Makes `examples` the memories from `first` on. Earlier ones keep their phrases' rarity."""
    book = model.encoder.phrasebook
    clips = [model.vocabulary.encode(example.captions, _LONGEST_CAPTION) for example in examples]
    if not first:
        book.rarity.assign(phrase_rarity(clips))
    rarity = book.rarity.numpy()
    found = zip(*(phrases(clip, rarity) for clip in clips), strict=True)
    for weight, rows in zip((book.slots, book.shares), found, strict=True):
        weight.assign(np.concatenate([weight.numpy()[:first], rows]).astype(weight.dtype))
    words, shares = map(np.stack, zip(*(keywords(c, rarity) for c in clips), strict=True))
    model.encoder.nearest.remember(
        first,
        vectors=np.stack([_vector(example, maps, is_added=first > 0) for example in examples]),
        foreign=np.array([example.foreign for example in examples]),
        keywords=words,
        shares=shares,
    )
    if model.architecture.taught:
        earlier = model.encoder.looks.numpy()[: -len(examples)]
        model.encoder.looks.assign(
            np.concatenate([earlier, [_look(one, maps) for one in examples]])
        )


def learn_word_meanings(
    model: Captioner, examples: Sequence[Example], maps: Maps, first: int
) -> None:
    """Fits the words from `first` on, so that a sentence's words sum to about its meaning."""
    said = [sentence for example in examples for sentence in example.embedded]
    ids = model.vocabulary.encode(said, _LONGEST_CAPTION)
    rows, places = np.nonzero(ids > END)
    shape, scales = (len(said), len(model.vocabulary)), (ids > END).sum(1)[rows] ** -0.5
    bags = sparse.csr_array((scales, (rows, ids[rows, places])), shape)
    vectors = np.concatenate([e.sentences for e in examples if e.sentences is not None])
    meanings = unit((vectors - maps.sentence_centre) @ maps.from_sentence)

    words, new = model.encoder.word_meanings.numpy().copy(), slice(first, first + _WORDS_FITTED)
    products = (bags[:, new].T @ bags[:, new]).toarray()
    products[np.diag_indices_from(products)] += _WORD_RIDGE
    words[new] = np.linalg.solve(products, bags[:, new].T @ (meanings - bags @ words))
    model.encoder.word_meanings.assign(words)


def rehearsal(model: Captioner, maps: Maps, weight: float) -> list[Example]:
    """Some of the model's memories, with what it would say of each. Their weights sum to `weight`.

    It holds none of the sentences that it learned from, so its own take their place.
    """
    rng, vectors = np.random.default_rng(0), model.encoder.nearest.vectors.numpy()
    chosen = rng.permutation(len(vectors))[:_REHEARSED]
    options = replace(model.decoding, temperature=1.0)
    sample = compiled(lambda inputs, uniform: model.sample(inputs, uniform, options), model)
    examples = []
    for some in np.split(chosen, range(_AT_ONCE, len(chosen), _AT_ONCE)):
        pictures = maps.imagined(rng, vectors[some], 1)
        inputs = {"appearance": pictures, "appearance_count": np.ones(len(some), np.int32)}
        uniform = rng.uniform(1e-6, 1 - 1e-6, (len(some), _SAMPLES, options.max_words))
        said = sample(inputs, uniform.astype(np.float32))
        examples += [
            Example(
                [model.vocabulary.decode(ids) for ids in samples],
                frames,
                meaning=vectors[memory],
                rehearsed=True,
                weight=weight / len(chosen),
            )
            for memory, frames, samples in zip(some, pictures, said, strict=True)
        ]
    return examples


def _vector(example: Example, maps: Maps, is_added: bool) -> np.ndarray:
    assert example.sentences is not None
    vector = maps.of_sentences(example.sentences)
    if example.frames is None or not is_added:
        return vector
    return unit(vector + _PICTURE_SHARE * maps.of_frames(example.frames))


def _look(example: Example, maps: Maps) -> np.ndarray:
    """How the clip's picture differs from the usual one. Captions stand in for a missing one."""
    if example.frames is not None:
        return unit(unit(example.frames).mean(0) - maps.picture_centre)
    assert example.sentences is not None
    typical = unit(maps.of_sentences(example.sentences) @ maps.to_picture)
    return np.asarray(_TYPICAL_LOOK * typical)


def phrase_rarity(clips: Sequence[np.ndarray]) -> np.ndarray:
    """Each slot's inverse document frequency, given each clip's captions as ids."""
    used = np.concatenate([np.unique(np.concatenate(_slots(clip), 1)) for clip in clips])
    rarity = np.log((len(clips) + 1) / np.maximum(np.bincount(used, minlength=SLOTS), 1))
    rarity[0] = 0  # No phrase.
    return rarity.astype(np.float32)


def phrases(captions: np.ndarray, rarity: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The clip's weightiest slots, and their mean weight in its captions: [PHRASES] each."""
    slots, weights = _weighted(captions, rarity)
    slots, places, uses = np.unique(slots, return_inverse=True, return_counts=True)
    shares = np.bincount(places.ravel(), weights.ravel()) / len(captions)
    # What one caption alone says, in rare words, is unlikely to be said of another clip.
    return _top(slots, shares, shares * uses / (rarity[slots] + 1) ** 2, PHRASES)


def keywords(captions: np.ndarray, rarity: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The clip's most telling words, and the share of its captions that use each."""
    said = np.concatenate([np.unique(caption) for caption in captions])
    words, counts = np.unique(said[said > UNKNOWN], return_counts=True)
    return _top(words, counts / len(captions), counts * np.sqrt(rarity[words]), KEYWORDS)


def agreement(captions: np.ndarray, rarity: np.ndarray) -> np.ndarray:
    """Each caption's mean cosine with all the clip's captions, as CIDEr weighs their phrases."""
    slots, weights = _weighted(captions, rarity)
    places = np.unique(slots, return_inverse=True)[1].reshape(slots.shape)
    mean = np.bincount(places.ravel(), weights.ravel()) / len(captions)
    agreed: np.ndarray = (weights * mean[places]).sum(1) / 4
    return agreed


def _slots(captions: np.ndarray) -> list[np.ndarray]:
    return phrase_slots(captions, (captions > END).astype(np.int32))


def _weighted(captions: np.ndarray, rarity: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Slots and weights, [captions, phrases] each. A caption has unit weights for each n."""
    slots = _slots(captions)
    weights = [rarity[s] / (np.linalg.norm(rarity[s], axis=1, keepdims=True) + 1e-6) for s in slots]
    return np.concatenate(slots, 1), np.concatenate(weights, 1)


def _top(
    names: np.ndarray, values: np.ndarray, merits: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """The best `count`, padded with zeros, in an order from which no sentence can be read."""
    kept = np.sort(np.argsort(-merits, kind="stable")[:count])
    spare = (0, count - len(kept))
    return np.pad(names[kept], spare), np.pad(values[kept], spare)


def blank_frames(sampling: Sampling, count: int) -> list[bytes]:
    """JPEGs of plain greys and colours, and then of noise, from faint to strong."""
    rng, size = np.random.default_rng(0), sampling.size
    colours = [(grey,) * 3 for grey in _GREYS]
    colours += [(255 * (n & 1), 255 * (n >> 1 & 1), 255 * (n >> 2)) for n in range(1, 7)]
    pictures = [Image.new("RGB", (size, size), colour) for colour in colours]
    for n, strength in enumerate(np.geomspace(3, 160, count - len(pictures))):
        side, channels = size // _GRAINS[n % 3], 1 + 2 * (n % 2)
        level = 16 if strength < 20 and n % 4 < 2 else 128
        noise = np.broadcast_to(
            rng.normal(level, strength, (side, side, channels)), (side, side, 3)
        )
        pictures.append(Image.fromarray(noise.clip(0, 255).astype(np.uint8)))
    return [sampling.jpeg_of(picture) for picture in pictures]
