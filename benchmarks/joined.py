"""Tests the boundary paper's claim on MSVD clips that are joined to pieces of other clips.

The paper's gains are on film clips, whose ends belong to other shots. Here each clip lies between
pieces of two others from its split, and keeps its own captions. Training draws new pieces for every
batch. Only the rows `shots` and `oracle` are told the joins.

The models have the paper's sizes and want a GPU; KERAS_BACKEND=jax works too. Each run's result is
a file under --job-dir, so the same command goes on where it stopped, and several processes can
share the work by --rows and --seeds.
"""

import itertools
import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.real_clips import parser
from pipeline.atomic import write_json
from preprocessing.datasets import Dataset, load_dataset
from preprocessing.features.extraction import extract_streams
from preprocessing.features.specification import FeatureSpec
from preprocessing.text.vocabulary import PAD, Vocabulary
from trainer.config import Decoding, Recipe
from trainer.metrics.bootstrap import Interval, interval
from trainer.metrics.coco import Scorer
from trainer.recipes import paper
from trainer.training.batches import Batch, Batches, Share

RECIPE = replace(
    paper.BOUNDARY,
    features=FeatureSpec("resnet50", max_frames=12, cuts=True),
    decoding=Decoding(beam=1, max_words=20),
)
ROWS = {
    "lstm": "lstm",
    "boundary": "boundary",
    "chunks": "boundary-chunks",
    "shots": "boundary-shots",  # Cut at the joins, and where PySceneDetect cuts within the parts.
    "oracle": "boundary-shots",  # Cut at the joins alone.
    "change": "boundary",  # Its detector is told how much each frame changes.
    "unjoined": "lstm",  # It sees the clip without the pieces, which shows what they cost.
}
COMPARISONS = [
    *(("boundary", row) for row in ("chunks", "shots", "oracle")),
    *((row, "chunks") for row in ("oracle", "change")),
]
_BATCHES_MEASURED = 60  # Of training clips, for what the detector could learn.
Result = dict[str, Any]


@dataclass(frozen=True)
class Clip:
    """`frames` is [frames, width], and `cuts` is 1 at each frame that begins a shot."""

    id: str
    captions: Sequence[str]
    frames: np.ndarray
    cuts: np.ndarray


Splits = dict[str, list[Clip]]


class JoinedData:
    """One split's joined clips. All batches have one shape, since JAX compiles each shape."""

    def __init__(self, clips: Sequence[Clip], row: str, vocabulary: Vocabulary, recipe: Recipe):
        self.references = [clip.captions for clip in clips]
        self._clips, self._row, self._length = clips, row, recipe.decoding.max_words + 1
        self._longest_piece = recipe.features.max_frames - 1  # So the clip is the longest part.
        self._most_frames = recipe.features.max_frames + 2 * self._longest_piece
        tokens = [vocabulary.encode(clip.captions, self._length - 1) for clip in clips]
        self._batches = Batches(tokens, recipe.training, None)
        self.steps = self._batches.steps

    def epoch(self, seed: Sequence[int]) -> Iterator[Batch]:
        rng, steps = np.random.default_rng(seed), self._batches.epoch(seed, Share())
        videos = len(steps[0].clips)
        for step in steps:
            spare = videos - len(step.clips)  # Rows without words count for nothing.
            padding = [(0, spare), (0, 0), (0, self._length - step.tokens.shape[-1])]
            yield self._batch(rng, np.pad(step.clips, (0, spare))) | {
                "tokens": np.pad(step.tokens, padding),
                "divisor": np.full(videos, step.words, np.float32),
            }

    def videos(self) -> Iterator[Batch]:
        yield self._batch(np.random.default_rng(0), np.arange(len(self._clips)))

    def _batch(self, rng: np.random.Generator, clips: np.ndarray) -> Batch:
        shape = (len(clips), self._most_frames)
        frames = np.zeros((*shape, self._clips[0].frames.shape[1]), np.float32)
        joins, cuts = np.zeros((2, *shape), np.float32)
        counts = np.zeros(len(clips), np.int32)
        for n, clip in enumerate(clips):
            parts = [self._clips[clip]]
            if self._row != "unjoined":
                parts = [self._piece(rng, clip), *parts, self._piece(rng, clip)]
            *starts, counts[n] = np.cumsum([len(part.frames) for part in parts])
            frames[n, : counts[n]] = np.concatenate([part.frames for part in parts])
            cuts[n, : counts[n]] = np.concatenate([part.cuts for part in parts])
            joins[n, starts] = 1
        batch = {"appearance": frames, "appearance_count": counts, "clip": clips.astype(np.int32)}
        given = {"shots": np.maximum(joins, cuts), "oracle": joins}
        if self._row in given:
            batch["cuts"] = given[self._row][..., None]
        return batch | {"joins": joins}  # For the measurements: no model reads it.

    def _piece(self, rng: np.random.Generator, clip: int) -> Clip:
        """Returns some consecutive frames of any clip but `clip`."""
        other = self._clips[(clip + rng.integers(1, len(self._clips))) % len(self._clips)]
        length = rng.integers(1, min(self._longest_piece, len(other.frames)) + 1)
        first = rng.integers(len(other.frames) - length + 1)
        taken = slice(first, first + length)
        return replace(other, frames=other.frames[taken], cuts=other.cuts[taken])


def read_clips(dataset: Dataset, features: FeatureSpec) -> Splits:
    splits: Splits = {"train": [], "val": [], "test": []}
    for clip in dataset.clips:
        if clip.video:
            streams = extract_streams(features, clip.video)
            frames, cuts = streams["appearance"], streams["cuts"][:, 0]
            splits[clip.split].append(Clip(clip.id, clip.captions, frames, cuts))
    return splits


def recipe_for(row: str, base: Recipe) -> Recipe:
    parts = base.architecture.parts + (("change",) if row == "change" else ())
    return replace(
        base,
        features=replace(base.features, cuts=ROWS[row] == "boundary-shots"),
        architecture=replace(base.architecture, model=ROWS[row], parts=parts),
    )


def run(row: str, seed: int, splits: Splits, base: Recipe, jobs: Path) -> Result:
    """Trains one model and measures its best epoch on the test clips."""
    import keras

    from trainer import storage
    from trainer.job.prepare import adapt_encoder, new_model
    from trainer.training.loop import fit
    from trainer.training.validation import Predictor

    keras.utils.set_random_seed(seed)
    recipe, teacher = recipe_for(row, base), jobs / f"boundary-{seed}.npz"
    model = new_model(recipe, [clip.captions for clip in splits["train"]], [], None)
    train, val, test = (JoinedData(c, row, model.vocabulary, recipe) for c in splits.values())
    adapt_encoder(model, train, recipe)
    if row == "chunks":  # As many as the boundary model of that seed finds segments.
        storage.set_weights(model.encoder.teacher, dict(np.load(teacher)))
    # Only a chief writes checkpoints, which would take longer than the epochs.
    history = fit(model, train, val, recipe.training, jobs, seed, is_chief=False)
    if row == "boundary":
        np.savez(teacher, **storage.get_weights(model.encoder))
    return {
        "epoch": history.best(),
        "history": history.epochs,
        "captions": [caption for _, caption in Predictor(model, model.decoding)(test)],
        "losses": _losses(model, test).tolist(),
        **(_detector(model, train, test) if model.finds_boundaries else {}),
    }


def _losses(model: Any, data: JoinedData) -> np.ndarray:
    """Returns each clip's negative log likelihood for a word."""
    from preprocessing.runtime.graphs import compiled
    from trainer.training.objective import log_likelihoods

    likelihoods = compiled(
        lambda batch: log_likelihoods(model.decoder, model.encoder(batch), batch["tokens"], False),
        model,
    )
    sums, words = np.zeros((2, len(data.references)))
    for batch in data.epoch([0]):
        is_word = batch["tokens"] != PAD
        np.add.at(sums, batch["clip"], -(likelihoods(batch) * is_word).sum((1, 2)))
        np.add.at(words, batch["clip"], is_word.sum((1, 2)))
    return sums / words


def _detector(model: Any, train: JoinedData, test: JoinedData) -> Result:
    """Returns where the detector fires, where it could at best, and where its gradient points."""
    from preprocessing.runtime.graphs import compiled

    encode = compiled(lambda x: (model.encoder.embedded(x, False), model.encoder(x)), model)

    def detector_inputs(batch: Batch) -> np.ndarray:
        """Eq. 1's x(t), h(t-1) and a constant, [videos, steps, any]."""
        x, encoding = encode(batch)
        return np.concatenate([x, np.roll(encoding["hidden"], 1, 1), np.ones_like(x[..., :1])], -1)

    # The best that a linear detector can do with those inputs: least squares on the true joins.
    batches = list(itertools.islice(train.epoch([0]), _BATCHES_MEASURED))
    x = np.concatenate([detector_inputs(batch)[_may_fire(batch)] for batch in batches])
    y = np.concatenate([batch["joins"][_may_fire(batch)] for batch in batches])
    weights = np.linalg.solve(x.T @ x + 0.01 * len(x) * np.eye(x.shape[1]), x.T @ y)

    (batch,) = test.videos()
    scores = np.where(_may_fire(batch), detector_inputs(batch) @ weights, -np.inf)
    return {
        "fired": _hits(encode(batch)[1]["boundaries"] > 0, batch),
        "fitted": _hits(scores >= np.sort(scores)[:, -2:-1], batch),
        "gradient": _gradient_signs(model, batches),
    }


def _may_fire(batch: Batch) -> np.ndarray:
    steps = np.arange(batch["joins"].shape[1])
    return (steps > 0) & (steps < batch["appearance_count"][:, None])


def _hits(fired: np.ndarray, batch: Batch) -> list[list[float]]:
    """Returns each clip's boundaries, those on a join, and those that would be by chance.

    Joins are commoner at some steps, so chance is how often other clips have one at that step.
    """
    joins = batch["joins"]
    chance = (joins.sum(0) - joins) / np.maximum(_may_fire(batch).sum(0) - 1, 1)
    return [(fired * marks).sum(1).tolist() for marks in (1, joins, chance)]


def _gradient_signs(model: Any, batches: Sequence[Batch]) -> list[float]:
    """Returns how often Eq. 12's gradient asks for a boundary: at joins, and at other frames."""
    from keras import ops

    from preprocessing.runtime.graphs import compiled
    from trainer.training.objective import log_likelihoods

    encoder = model.encoder

    def likelihood(nudge: Any, z: Any, batch: Batch) -> Any:
        x, count, tokens = (
            encoder.embedded(batch, False),
            batch["appearance_count"],
            batch["tokens"],
        )
        prior = nudge + (encoder.change(batch["appearance"]) if encoder.change else 0)
        cut = encoder.frames(x, count, z=z, training=True, prior=prior)
        encoding = {"video": encoder.segments(cut["hidden"], cut["ends"])}
        log_p = log_likelihoods(model.decoder, encoding, tokens, False)
        return ops.sum(ops.where(tokens != PAD, log_p, 0.0))

    gradient, rng = compiled(_differentiated(likelihood), model), np.random.default_rng(0)
    asks, is_join = [], []
    for batch in batches:
        z = rng.random(batch["joins"].shape, np.float32)
        counted = _may_fire(batch) & batch["tokens"].any((1, 2))[:, None]
        asks.extend(gradient(0 * z, z, batch)[counted] > 0)
        is_join.extend(batch["joins"][counted] > 0)
    return [float(np.mean(asks, where=np.equal(is_join, wanted))) for wanted in (True, False)]


def _differentiated(function: Callable[..., Any]) -> Callable[..., Any]:
    """Returns the gradient of `function` in its first argument."""
    import keras

    if keras.backend.backend() == "jax":
        import jax

        return jax.grad(function)
    import tensorflow as tf

    return lambda x, *others: tf.gradients(function(x, *others), x)[0]


def report(results: dict[str, list[Result]], clips: Sequence[Clip], dataset: Dataset) -> None:
    """Prints the tables. A clip's score is its mean over the seeds; intervals are over clips."""
    scorer, references, ids = Scorer(), dataset.references("test"), [clip.id for clip in clips]

    def ciders(result: Result) -> list[float]:
        said = dict(zip(ids, result["captions"], strict=True))
        return list(scorer.cider_by_clip(said, references).values())

    cider = {row: np.array([ciders(one) for one in runs]) for row, runs in results.items()}
    loss = {row: np.array([one["losses"] for one in runs]) for row, runs in results.items()}

    def differences(row: str, other: str) -> str:
        in_loss, in_cider = (interval(x[row].mean(0) - x[other].mean(0)) for x in (loss, cider))
        return f"{_precisely(in_loss)} | {in_cider}"

    print(f"| {len(ids)} clips | loss | by seed | CIDEr | loss less lstm's | CIDEr less | epochs |")
    for row, runs in results.items():
        by_seed, epochs = loss[row].mean(1).round(3), [one["epoch"] for one in runs]
        cells = f"{loss[row].mean():.3f} | {by_seed} | {cider[row].mean():.1f}"
        print(f"| {row} | {cells} | {differences(row, 'lstm')} | {epochs} |")
    for row, other in COMPARISONS:
        print(f"{row} less {other}: {differences(row, other)}")
    for row in ("boundary", "change"):
        for name in ("fired", "fitted"):
            fired, hits, chance = np.mean([one[name] for one in results[row]], 0)
            each = max(fired.mean(), 1e-9)
            print(
                f"{row}, {name}: {each:.1f} boundaries a clip, {hits.mean() / each:.1%} on a join, "
                f"by chance {chance.mean() / each:.1%}; {interval(100 * (hits - chance) / each)}"
            )
        at_joins, elsewhere = np.mean([one["gradient"] for one in results[row]], 0)
        print(f"{row}: the gradient asks for one at {at_joins:.1%} of joins, {elsewhere:.1%} else")


def _precisely(found: Interval) -> str:
    return f"{found.mean:.3f} [{found.low:.3f}, {found.high:.3f}]"


def run_missing(
    rows: Sequence[str], seeds: Sequence[int], splits: Splits, base: Recipe, jobs: Path
) -> dict[str, list[Result]]:
    """Returns each row's results by seed, from their files where there are any."""
    jobs.mkdir(parents=True, exist_ok=True)
    results: dict[str, list[Result]] = {row: [] for row in rows}
    for row in rows:
        for seed in seeds:
            if not (path := jobs / f"{row}-{seed}.json").exists():
                write_json(path, run(row, seed, splits, base, jobs))
            results[row].append(json.loads(path.read_text()))
    return results


if __name__ == "__main__":
    flags = parser(__doc__)
    flags.add_argument("--job-dir", type=Path, default=Path("jobs/joined"))
    flags.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    flags.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    given = flags.parse_args()
    msvd = load_dataset("msvd", given.data / "msvd")
    by_split = read_clips(msvd, RECIPE.features)
    found = run_missing(given.rows, given.seeds, by_split, RECIPE, given.job_dir)
    if found.keys() == ROWS.keys():
        report(found, by_split["test"], msvd)
