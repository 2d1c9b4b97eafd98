"""Batches in which real pictures stand beside pictures imagined from captions."""

import functools
from collections.abc import Iterator, Sequence

import numpy as np

from preprocessing.text.vocabulary import END, UNKNOWN
from preprocessing.vectors import unit
from trainer.config import Recipe
from trainer.mixture import memories
from trainer.mixture.examples import Example
from trainer.mixture.footage import SPLICED_FRAMES, SPLICED_SHOTS, splice
from trainer.mixture.maps import Maps
from trainer.models import is_grounded
from trainer.models.captioner import Captioner
from trainer.training.batches import Batch, trimmed

_SPLICED_VIDEOS = 4  # In each batch, to teach the boundary detector.
_MIN_STEPS = 20  # In an epoch.
_VIDEOS_AT_ONCE = 128


class MixedData:
    """Training data or, without `varied`, validation data, whose real pictures stay as they are."""

    def __init__(
        self,
        examples: Sequence[Example],
        maps: Maps,
        model: Captioner,
        recipe: Recipe,
        varied: bool = False,
    ) -> None:
        assert recipe.mixture is not None
        self.references = [example.captions for example in examples]
        self._examples, self._maps, self._model = examples, maps, model
        self._options, self._varied = recipe.mixture, varied
        self._learns_cuts = is_grounded(model.architecture)
        most = max(map(len, self.references), default=1)
        self._captions = min(recipe.training.captions_per_video, most)
        self._videos = max(1, recipe.training.batch // self._captions)
        shown = sum(example.weight for example in examples) * self._options.epoch_share
        self.steps = max(_MIN_STEPS, int(shown / recipe.training.batch))

    def epoch(self, seed: Sequence[int]) -> Iterator[Batch]:
        rng, count = np.random.default_rng(seed), len(self._examples)
        if self._varied:
            weights = np.array([example.weight for example in self._examples], float)
            steps = [*rng.choice(count, (self.steps, self._videos), p=weights / weights.sum())]
        else:
            steps = np.array_split(np.arange(count), -(-count // self._videos))
        for clips in steps:
            batch = self._pictures(rng, clips, self._varied)
            batch["tokens"] = trimmed(np.stack([self._targets(rng, clip) for clip in clips]))
            yield batch | (self._spliced(rng, batch) if self._varied and self._learns_cuts else {})

    def videos(self) -> Iterator[Batch]:
        rng, count = np.random.default_rng(0), len(self._examples)
        for clips in np.split(np.arange(count), range(_VIDEOS_AT_ONCE, count, _VIDEOS_AT_ONCE)):
            yield self._pictures(rng, clips, varied=False)

    def _pictures(self, rng: np.random.Generator, clips: np.ndarray, varied: bool) -> Batch:
        examples, maps = [self._examples[clip] for clip in clips], self._maps
        most = self._model.features.max_frames
        meanings = np.stack([self._meaning(example) for example in examples])
        scatter = self._options.scatter if self._varied else 1.0  # Validation is not made easier.
        video = maps.imagined(rng, meanings, most, scatter)
        count = np.full(len(clips), most, np.int32)
        # A few thousand pictures are soon known by heart, unless they differ each time.
        jitter = (
            varied * self._options.jitter * maps.picture_length * maps.residuals(rng, len(clips))
        )
        for n, example in enumerate(examples):
            may_imagine = varied and example.sentences is not None
            if example.frames is None or (may_imagine and rng.random() < self._options.imagined):
                continue
            count[n] = len(example.frames)
            video[n, : count[n]] = example.frames + jitter[n]
        return {
            "appearance": video,
            "appearance_count": count,
            "clip": clips.astype(np.int32),
            "memory": np.array([example.memory for example in examples], np.int32),
        }

    def _meaning(self, example: Example) -> np.ndarray:
        if example.sentences is not None:
            return self._maps.of_sentences(example.sentences)
        if example.meaning is not None:
            return example.meaning
        assert example.frames is not None
        return self._maps.of_frames(example.frames)

    def _spliced(self, rng: np.random.Generator, batch: Batch) -> Batch:
        """Videos whose cuts are known, for the boundary cell."""
        looks = unit(unit(batch["appearance"][:, 0]) - self._maps.picture_centre)
        chosen = (
            rng.choice(looks, SPLICED_SHOTS, replace=len(looks) < SPLICED_SHOTS)
            for _ in range(_SPLICED_VIDEOS)
        )
        videos = [splice(rng, shots, SPLICED_FRAMES) for shots in chosen]
        spliced, cuts = map(np.stack, zip(*videos, strict=True))
        return {"spliced": spliced, "cuts": cuts}

    def _targets(self, rng: np.random.Generator, clip: int) -> np.ndarray:
        tokens, chances = self._choices[clip]
        return tokens[rng.choice(len(tokens), self._captions, p=chances)]

    @functools.cached_property
    def _choices(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each clip's captions as ids, and their chances: higher for those that the rest echo."""
        vocabulary, max_words = self._model.vocabulary, self._model.decoding.max_words
        clips = [vocabulary.encode(captions, max_words) for captions in self.references]
        rarity, choices = memories.phrase_rarity(clips), []
        for tokens, example in zip(clips, self._examples, strict=True):
            # What a model said itself is drawn as its own probabilities have it already.
            power = 0 if example.rehearsed else self._options.typicality
            weights = (memories.agreement(tokens, rarity).astype(float) + 1e-6) ** power
            # A caption that is cut short, or has an unknown word, teaches a bad habit.
            weights[(tokens == UNKNOWN).any(1) | (tokens[:, -1] == END)] *= 0.02
            choices.append((tokens, weights / weights.sum()))
        return choices
