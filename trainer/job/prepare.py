"""A model that is ready to train, with its training and validation data."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from pipeline.errors import CutlineError
from preprocessing.datasets import Dataset
from preprocessing.features.extraction import activations
from preprocessing.records.shards import Records
from preprocessing.runtime.graphs import compiled
from preprocessing.text.vocabulary import SPECIALS, Vocabulary, normalise
from preprocessing.text.word_vectors import read_word_vectors
from preprocessing.vectors import unit
from trainer import storage
from trainer.config import Recipe
from trainer.mixture import memories
from trainer.mixture.data import MixedData
from trainer.mixture.examples import Example, with_sentences, with_word_meanings
from trainer.mixture.maps import Maps
from trainer.mixture.memories import blank_frames
from trainer.models import KINDS, WITH_FIXED_ENCODER, is_grounded
from trainer.models.captioner import Captioner
from trainer.models.grounded import BLANKS, MEANING_WIDTH
from trainer.recipes.departures import is_bridged
from trainer.training.batches import Data, Share
from trainer.training.loop import MIN_VALIDATION_CLIPS
from trainer.training.video_data import VideoData

log = logging.getLogger("cutline")
_OTHERS_RARITY = 3  # A word of another dataset must be this many times commoner to be kept.
_PICTURES_FOR_GOOD_MAPS = 1000  # With fewer, the packaged model's maps are better.
_PICTURES_FOR_ANY_MAPS = 20
_PICTURES_TO_VALIDATE_ON = 50  # With so many real ones, validation imagines none.


@dataclass(frozen=True)
class Prepared:
    model: Captioner
    train: Data
    val: Data


def spelled_as_before(dataset: Dataset, job_dir: Path) -> Dataset:
    """A job that began with "sign-in" as two words, as those of 0.1.0 did, must go on so."""
    _, manifest = next(storage.checkpoints(job_dir), (None, None))
    words = manifest["vocabulary"][len(SPECIALS) :] if manifest else []
    if not words or any(word != normalise(word) for word in words):
        return dataset
    clips = (replace(clip, captions=tuple(map(normalise, clip.captions))) for clip in dataset.clips)
    return replace(dataset, clips=tuple(clips))


def from_videos(
    dataset: Dataset,
    records: Records,
    recipe: Recipe,
    start: Path | None,
    vectors: Path | None = None,
    teacher: Path | None = None,
    share: Share | None = None,
) -> Prepared:
    """`vectors` is a fastText file; `teacher`, the boundary job that counts equal chunks."""
    captions = dataset.references("train")
    clips = [captions[clip] for clip in records.clips["train"]]
    if not clips:
        raise CutlineError(f"{dataset.name}: none of the training videos can be read")
    parent = storage.load_model(*storage.locate(start)) if start else None
    model = new_model(recipe, clips, [], parent, vectors)
    train, val = (
        VideoData(records, split, dataset.references(split), model.vocabulary, recipe, part)
        for split, part in (("train", share), ("val", None))
    )
    if not parent:
        adapt_encoder(model, train, recipe)
    if teacher:
        _copy_teacher(model, teacher)
    if recipe.architecture.model in WITH_FIXED_ENCODER:
        train.encoder = val.encoder = compiled(model.encoder)
    return Prepared(model, train, val)


def new_model(
    recipe: Recipe,
    clips: Sequence[Sequence[str]],
    others: Sequence[Sequence[str]],
    parent: Captioner | None,
    vectors_file: Path | None = None,
) -> Captioner:
    """With `parent`'s weights and words, and the new words of `clips` and `others`."""
    vocabulary, least = parent.vocabulary if parent else Vocabulary(), recipe.training.min_count
    for source, count in (clips, least), (others, _OTHERS_RARITY * least):
        vocabulary = vocabulary.grown((caption for clip in source for caption in clip), count)
    if len(vocabulary) == len(SPECIALS):
        raise CutlineError(f"no word appears {least} times in the training captions")
    if not parent and (most := recipe.training.commonest):
        vocabulary = Vocabulary(vocabulary.words[: len(SPECIALS) + most])
    sizes, words, vectors = recipe.architecture, vocabulary.words[len(SPECIALS) :], {}
    if vectors_file:
        if not (vectors := read_word_vectors(vectors_file, words)):
            raise CutlineError(f"{vectors_file}: has no word of the training captions")
        sizes = replace(sizes, embedding=len(next(iter(vectors.values()))))
        log.info(
            "%d of %d words start from vectors of %d", len(vectors), len(words), sizes.embedding
        )
    model = Captioner(sizes, recipe.features, vocabulary, recipe.decoding)
    if recipe.training.head_start and not parent:
        model.decoder.take_head_start()
    if vectors:
        rows = zip(vocabulary.words, model.decoder.embedding.numpy(), strict=True)
        model.decoder.embedding.assign(np.array([vectors.get(word, row) for word, row in rows]))
    model.measure_rarity(clips)
    if parent:
        storage.set_weights(model, storage.get_weights(model) | storage.get_weights(parent))
    return model


def adapt_encoder(model: Captioner, train: Data, recipe: Recipe) -> None:
    """Has a new model's encoder measure what it needs of the training clips."""
    model.encoder.adapt(train.videos())
    if is_bridged(recipe):
        bridge = Maps.stored(storage.packaged_weights()).from_picture
        model.encoder.take_head_start(train.videos(), bridge)
    elif recipe.training.head_start and KINDS[recipe.architecture.model].from_a_paper:
        model.encoder.take_head_start(train.videos())


def _copy_teacher(model: Captioner, job_dir: Path) -> None:
    teacher = storage.load_model(*storage.locate(job_dir))
    wanted = replace(model.architecture, model="boundary")
    if (teacher.architecture, teacher.features) != (wanted, model.features):
        raise CutlineError(f"{job_dir}: not a boundary model of the same sizes and features")
    storage.set_weights(model.encoder.teacher, storage.get_weights(teacher.encoder))


def from_mixture(
    train: Sequence[Example],
    val: Sequence[Example],
    recipe: Recipe,
    start: Path | None = None,
    vectors: Path | None = None,
) -> Prepared:
    """`start` is a model to go on from; `vectors`, a fastText file."""
    stored = storage.locate(start) if start else None
    parent = storage.load_model(*stored) if stored else None
    grounded, backbone = is_grounded(recipe.architecture), recipe.features.backbone
    train, val = _with_enough_validation(list(train), list(val))
    if recipe.mixture and recipe.mixture.from_words:
        words = Vocabulary(storage.locate(None)[1]["vocabulary"])
        meanings = storage.packaged_weights()["encoder.word_meanings"].astype(np.float32)
        train, val = (with_word_meanings(split, words, meanings) for split in (train, val))
    train, val = with_sentences(train, backbone, grounded), with_sentences(val, backbone, False)
    known = recipe.architecture.memories if parent else 0
    if KINDS[recipe.architecture.model].has_memories:
        train = [replace(example, memory=known + n) for n, example in enumerate(train)]
        sizes = replace(recipe.architecture, memories=known + len(train))
        is_plain = stored and storage.lexicon_manifest(stored[1])
        if is_plain and recipe.mixture and recipe.mixture.plain:
            sizes = replace(sizes, taught=sizes.taught + len(train))
        recipe = replace(recipe, architecture=sizes)
    model = new_model(recipe, [example.captions for example in train], [], parent, vectors)

    maps = Maps.stored(storage.get_weights(parent)) if grounded and parent else _maps(train, recipe)
    if grounded:
        memories.remember(model, train, maps, known)
        memories.learn_word_meanings(model, train, maps, len(parent.vocabulary) if parent else 0)
        if parent:
            train += memories.rehearsal(parent, maps, sum(example.weight for example in train))
        else:
            _start(model, maps)
    data = MixedData(train, maps, model, recipe, varied=True)
    if not parent:
        adapt_encoder(model, data, recipe)
    return Prepared(model, data, MixedData(val, maps, model, recipe))


def _with_enough_validation(
    train: list[Example], val: list[Example]
) -> tuple[list[Example], list[Example]]:
    """Real pictures alone if there are plenty. Too few clips are made up from the training ones."""
    pictured = [example for example in val if example.frames is not None]
    if len(pictured) >= _PICTURES_TO_VALIDATE_ON:
        return train, pictured
    lacking = MIN_VALIDATION_CLIPS - len(val)
    if lacking <= 0 or len(train) < 3 * MIN_VALIDATION_CLIPS:
        return train, val
    log.info("Validating on %d of the training clips too, to know when to stop", lacking)
    held = set(np.linspace(0, len(train) - 1, lacking).astype(int).tolist())
    kept = [example for n, example in enumerate(train) if n not in held]
    return kept, val + [train[n] for n in sorted(held)]


def _maps(train: Sequence[Example], recipe: Recipe) -> Maps:
    """Measured here if there are pictures enough, and otherwise the packaged model's."""
    pairs = sum(e.frames is not None and e.sentences is not None for e in train)
    if pairs < _PICTURES_FOR_GOOD_MAPS and storage.shares_packaged_backbone(recipe.features):
        return Maps.stored(storage.packaged_weights())
    if pairs < _PICTURES_FOR_ANY_MAPS:
        raise CutlineError(
            f"{pairs} captioned pictures are too few to relate {recipe.features.backbone}'s "
            f"pictures to its sentences; add {_PICTURES_FOR_ANY_MAPS - pairs} or drop --backbone"
        )
    return Maps.measured(train, min(recipe.features.width, MEANING_WIDTH))


def _start(model: Captioner, maps: Maps) -> None:
    maps.assign_to(model.encoder.bridge)
    blanks = activations(model.features, blank_frames(model.features.sampling, BLANKS))
    model.encoder.blanks.assign(unit(unit(blanks) - maps.picture_centre))
