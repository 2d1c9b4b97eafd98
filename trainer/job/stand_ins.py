"""Trains a hybrid model from captions alone: --captions-only --model=hybrid.

A stand-in takes a video's place. It is a noisy sequence made from the vectors of a clip's captions.
"""

import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from safetensors import safe_open

from pipeline.errors import CutlineError
from preprocessing.backbones import NETWORKS
from preprocessing.datasets import Dataset
from preprocessing.records.shards import Records, parse
from preprocessing.text.sentences import embed_sentences, representative, typicality
from preprocessing.text.vocabulary import END, UNKNOWN, normalise
from preprocessing.vectors import unit
from trainer import storage
from trainer.config import Recipe
from trainer.job.prepare import Prepared, new_model
from trainer.layers.alignment import Alignment
from trainer.layers.nearest_clips import KEYWORDS
from trainer.mixture.footage import SPLICED_FRAMES, SPLICED_SHOTS, blend, noise, shots, splice
from trainer.models.captioner import Captioner
from trainer.training.batches import Batch, trimmed
from trainer.training.loop import MIN_VALIDATION_CLIPS

Clips = Sequence[Sequence[str]]
_SPLICED_VIDEOS = 8  # In each batch, to teach the boundary detector.
_MIN_STEPS = 20  # In an epoch.
_VALIDATION_DRAWS = 4  # Stand-ins for each validation clip.
_VIDEOS_FOR_A_CENTRE = 20  # With fewer, the centre that was measured on MSVD is better.
_SENTENCES_FOR_AXES = 1000  # The same for the axes.
# In training no clip recalls itself. Among a few, the model would learn to name the one missing.
_CLIPS_FOR_RECALL = 200


@dataclass(frozen=True)
class Corpus:
    """`vectors[n]` [embedded, width] belongs to `embedded[n]`, some of `captions[n]`.

    The first `main` clips are the main dataset's, whose style the model will write in.
    """

    captions: list[list[str]]
    embedded: list[list[str]]
    vectors: list[np.ndarray]
    main: int


def embed_corpus(main: Clips, others: Sequence[Clips], counts: tuple[int, int]) -> Corpus:
    """`counts` says how many captions to embed for a clip of `main`, and of `others`."""
    captions, chosen = [], []
    for n, clips in enumerate([main, *others]):
        normalised = [[normalise(caption) for caption in clip] for clip in clips]
        captions += normalised
        chosen += representative(normalised, counts[bool(n)])
    if not captions:
        return Corpus([], [], [], 0)
    vectors = embed_sentences([sentence for clip in chosen for sentence in clip])
    edges = list(itertools.accumulate(map(len, chosen)))[:-1]
    return Corpus(captions, chosen, np.split(vectors, edges), len(main))


class StandInData:
    """Training data with no video in it. Validation data are made the same way from other clips.

    Args:
        first_memory: Where these clips begin in the model's recall, if they are in it.
    """

    def __init__(
        self,
        corpus: Corpus,
        model: Captioner,
        recipe: Recipe,
        first_memory: int | None = None,
    ) -> None:
        assert recipe.stand_ins is not None
        self.references = corpus.captions
        self._corpus, self._model, self._options = corpus, model, recipe.stand_ins
        self._first_memory = first_memory
        alignment = model.encoder.alignment
        centre, axes = alignment.sentence_centre.numpy(), alignment.axes.numpy()
        self._vectors = [unit((vectors - centre) @ axes) for vectors in corpus.vectors]
        self._means = np.array([unit(vectors.mean(0)) for vectors in self._vectors])
        most = max(map(len, corpus.captions), default=1)
        self._captions = min(recipe.training.captions_per_video, most)
        self._videos = max(1, recipe.training.batch // self._captions)
        if first_memory is None:
            self.steps = -(-corpus.main // self._videos)
        else:
            self.steps = max(_MIN_STEPS, corpus.main * self._options.per_epoch // self._videos)

    def epoch(self, seed: Sequence[int]) -> Iterator[Batch]:
        rng = np.random.default_rng(seed)
        main, others = self._corpus.main, len(self.references) - self._corpus.main
        for _ in range(self.steps):
            clips = rng.integers(main, size=self._videos)
            if others:
                foreign = rng.random(self._videos) < self._options.others_share
                clips = np.where(foreign, main + rng.integers(others, size=self._videos), clips)
            batch, used = self._stand_ins(rng, clips)
            tokens = np.stack([self._targets(rng, *pair) for pair in zip(clips, used, strict=True)])
            yield {**batch, **self._spliced(rng), "tokens": trimmed(tokens)}

    def videos(self) -> Iterator[Batch]:
        rng = np.random.default_rng(0)
        clips = np.tile(np.arange(self._corpus.main), _VALIDATION_DRAWS)
        for start in range(0, len(clips), 128):
            yield self._stand_ins(rng, clips[start : start + 128])[0]

    def memories(self) -> dict[str, np.ndarray]:
        """These clips as the rows of a NearestClips layer."""
        vocabulary, rarity = self._model.vocabulary, self._model.rarity.numpy()
        keywords, shares = np.zeros((2, len(self.references), KEYWORDS))
        for clip, captions in enumerate(self.references):
            said = np.concatenate([np.unique(ids) for ids in vocabulary.encode(captions, 50)])
            words, counts = np.unique(said[said > UNKNOWN], return_counts=True)
            top = np.argsort(-counts * np.sqrt(rarity[words]), kind="stable")[:KEYWORDS]
            top.sort()  # In the vocabulary's order, so that no sentence can be read from them.
            keywords[clip, : len(top)] = words[top]
            shares[clip, : len(top)] = counts[top] / len(captions)
        foreign = np.arange(len(self.references)) >= self._corpus.main
        return {"vectors": self._means, "foreign": foreign, "keywords": keywords, "shares": shares}

    def _stand_ins(
        self, rng: np.random.Generator, clips: np.ndarray
    ) -> tuple[Batch, list[np.ndarray]]:
        """The batch, and for each clip the places of the embedded captions that went into it."""
        frames = self._model.features.max_frames
        sizes = [len(self._vectors[clip]) for clip in clips]
        used = [rng.permutation(size)[: rng.integers(1, size + 1)] for size in sizes]
        meant = [self._vectors[clip][rows].mean(0) for clip, rows in zip(clips, used, strict=True)]
        video = shots(rng, self._looks(rng, unit(np.array(meant))), frames)
        # A quarter of videos open or close on a shot of something that no caption mentions.
        aside = shots(rng, self._looks(rng, rng.choice(self._means, len(clips))), frames)
        extent = rng.integers(1, frames // 3 + 2, len(clips)) * (rng.random(len(clips)) < 0.25)
        video = np.where((np.arange(frames) < extent[:, None])[..., None], aside, video)
        video = np.where(rng.random((len(clips), 1, 1)) < 0.5, video, video[:, ::-1])
        count = np.where(rng.random(len(clips)) < 0.1, rng.integers(1, frames + 1), frames)
        batch = {
            "aligned": video,
            "appearance_count": np.where(extent > 0, frames, count).astype(np.int32),
            "clip": clips.astype(np.int32),
            "foreign": (clips >= self._corpus.main).astype(np.float32),
        }
        if self._first_memory is not None:
            batch["memory"] = batch["clip"] + np.int32(self._first_memory)
        return batch, used

    def _looks(self, rng: np.random.Generator, meant: np.ndarray) -> np.ndarray:
        """What frames of each meaning might look like: it, other things in view, and noise."""
        count, width = meant.shape
        others = rng.choice(self._means, count)
        rest = blend(others, noise(rng, count, width), rng.uniform(0, 0.3, (count, 1)))
        return blend(meant, rest, rng.uniform(*self._options.likeness, (count, 1)))

    def _spliced(self, rng: np.random.Generator) -> Batch:
        looks = self._looks(rng, rng.choice(self._means, _SPLICED_VIDEOS * SPLICED_SHOTS))
        videos = [splice(rng, some, SPLICED_FRAMES) for some in np.split(looks, _SPLICED_VIDEOS)]
        spliced, cuts = map(np.stack, zip(*videos, strict=True))
        return {"spliced": spliced, "cuts": cuts}

    def _targets(self, rng: np.random.Generator, clip: int, used: np.ndarray) -> np.ndarray:
        """Captions to predict: mostly the clip's other ones, the typical more often."""
        tokens, weights, embedded = self._choices[clip]
        is_used = np.zeros(len(tokens), bool)
        is_used[embedded[used]] = True
        chances = np.zeros(len(tokens))
        for chosen, share in (
            (is_used, self._options.own_caption),
            (~is_used, 1 - self._options.own_caption),
        ):
            chances[chosen] = share * weights[chosen] / max(weights[chosen].sum(), 0.01) + 1e-9
        return tokens[rng.choice(len(tokens), self._captions, p=chances / chances.sum())]

    @functools.cached_property
    def _choices(self) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """For each clip: its captions' ids, their weights, and which are the embedded ones."""
        max_words, choices = self._model.decoding.max_words, []
        clips = zip(
            self.references, self._corpus.embedded, typicality(self.references), strict=True
        )
        for captions, embedded, typical in clips:
            tokens = self._model.vocabulary.encode(captions, max_words)
            # A caption that is cut short, or has an unknown word, teaches a bad habit.
            flawed = (tokens == UNKNOWN).any(1) | (tokens[:, -1] == END)
            weights = np.where(flawed, 1e-5, typical**2 / np.sum(typical**2))
            choices.append((tokens, weights, np.array([captions.index(c) for c in embedded])))
        return choices


def from_captions(
    dataset: Dataset,
    others: Sequence[Dataset],
    records: Records,
    recipe: Recipe,
    start: Path | None,
) -> Prepared:
    """Of the training videos in `records`, only the mean frame is used."""
    assert recipe.stand_ins is not None
    counts = recipe.stand_ins.vectors
    main, *rest = ([clip.captions for clip in d.split("train")] for d in (dataset, *others))
    corpus = embed_corpus(main, rest, counts)
    parent = storage.load_model(*storage.locate(start)) if start else None
    if parent and not parent.encoder.alignment.sentence_centre.numpy().any():
        raise CutlineError(f"{start}: learned from videos, so it cannot go on from captions alone")
    known = recipe.architecture.memories
    if (
        "recall" in recipe.architecture.parts
        and (known or not parent)
        and known + len(corpus.captions) >= _CLIPS_FOR_RECALL
    ):
        sizes = replace(recipe.architecture, memories=known + len(corpus.captions))
        recipe = replace(recipe, architecture=sizes)
    model = new_model(
        recipe, corpus.captions[: corpus.main], corpus.captions[corpus.main :], parent
    )

    if not parent:
        _align(model.encoder.alignment, corpus, records)
    train = StandInData(corpus, model, recipe, first_memory=known)
    if recall := model.encoder.recall:
        recall.remember(known, **train.memories())
    # Validation clips whose video is here are left to judge the finished model.
    held_out = [clip.captions for clip in dataset.split("val") if not clip.video]
    if len(held_out) < MIN_VALIDATION_CLIPS:
        held_out = [clip.captions for clip in dataset.split("val")]
    val = StandInData(embed_corpus(held_out, [], counts), model, recipe)
    return Prepared(model, train, val)


def _align(alignment: Alignment, corpus: Corpus, records: Records) -> None:
    """Measures what there are enough sentences or videos for; the rest was measured on MSVD."""
    borrowed = []
    vectors = np.concatenate(corpus.vectors)
    if len(vectors) < _SENTENCES_FOR_AXES:
        borrowed += ["axes", "sentence_centre"]
    else:
        alignment.adapt(vectors)
        alignment.sentence_centre.assign(np.concatenate(corpus.vectors[: corpus.main]).mean(0))
    if len(records.clips["train"]) < _VIDEOS_FOR_A_CENTRE:
        borrowed.append("centre")
    else:
        videos = records.serialized("train").batch(1).map(lambda one: parse(one, records.spec))
        means = [unit(video["appearance"][0]).mean(0) for video in videos.as_numpy_iterator()]
        alignment.centre.assign(np.mean(means, axis=0))
    with safe_open(storage.MSVD_ALIGNMENT, "numpy") as stored:
        if borrowed and stored.metadata()["backbone_sha256"] != NETWORKS["siglip"].digest():
            raise CutlineError(
                f"with other weights than SigLIP's own, aligning frames with sentences takes "
                f"{_SENTENCES_FOR_AXES} captions and {_VIDEOS_FOR_A_CENTRE} videos"
            )
        for name in borrowed:
            getattr(alignment, name).assign(stored.get_tensor(name).astype(np.float32))
