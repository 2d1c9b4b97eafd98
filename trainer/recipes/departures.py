"""How a recipe differs from its paper."""

from preprocessing.features.streams import networks, precision, streams
from trainer import storage
from trainer.config import WIDEST_TO_ANALYSE, Recipe
from trainer.models import KINDS, WITH_FIXED_ENCODER
from trainer.recipes import paper

_ROWS = {
    recipe.name.removeprefix("paper/"): recipe
    for recipe in paper.rows(paper.FULL_BOUNDARY, paper.FULL_GRU_EVE)
}
_DETECTOR = {
    "damped": "the detector's logit is divided by the root of the units",
    "change": "the detector also reads how far each frame is from the one before",
    "sparing": "in training, a video pays for its boundaries beyond one or two",
    "input-dropout": "dropout is on the frames alone, and not on the LSTMs' outputs",
}


def departures(recipe: Recipe, *, inherited: bool = False, mixes: bool = False) -> list[str]:
    """Returns a line for each difference, for a run on this machine.

    Args:
        inherited: The run starts from a trained model, and so takes no head start.
        mixes: Clips with no picture teach through their captions.
    """
    model, features, training = recipe.architecture.model, recipe.features, recipe.training
    if not KINDS[model].from_a_paper:
        return [f"the {model} model joins both papers and is neither"]
    is_eve = model in WITH_FIXED_ENCODER
    full = paper.FULL_GRU_EVE if is_eve else paper.FULL_BOUNDARY
    theirs = _facts(_ROWS.get(recipe.name.rpartition("/")[2], full))
    theirs["objects"] = theirs["objects"].replace("detr", "yolo")
    theirs["frames"] = "every one" if is_eve else "one in 5"
    theirs["beam"] = "no word on it" if is_eve else "1"
    found = [
        f"{topic}: {mine}, where the paper has {theirs[topic]}"
        for topic, mine in _facts(recipe).items()
        if mine != theirs[topic]
    ]
    if model in ("boundary", "boundary-chunks"):
        found += [_DETECTOR[part] for part in recipe.architecture.parts]
    if inherited:
        found.append("it starts from a trained model")
    elif training.head_start:
        found += _head_start(recipe, is_eve)
    in_8_bits = [name for name in networks(features).values() if precision(name) == "int8"]
    shared, samples = training.captions_per_video, recipe.decoding.consensus
    others = {
        f"up to {shared} captions of a video share a batch": shared > 1,
        "a batch holds captions and videos of like length": training.buckets and not mixes,
        "pictures are imagined from captions, and typical captions are shown more often": mixes,
        f"the vocabulary is the {training.commonest} commonest words": training.commonest,
        "the learning rate warms up and then decays": training.decay,
        f"the epoch that is kept is the best by validation {training.monitor}": is_eve,
        "the weights that are kept are a moving average": training.averaging,
        "self-critical epochs follow": training.self_critical_epochs,
        f"{samples} sampled sentences vote among the beam's": samples,
        "decoding forbids a phrase twice running": recipe.decoding.longest_echo,
        "the shot detector is PySceneDetect": features.cuts,
        f"{' and '.join(in_8_bits)} multiplies in 8-bit integers": in_8_bits,
        "standardised inputs" + (", and a sparse fixed projection" if is_eve else ""): True,
    }
    return [*found, *(line for line, applies in others.items() if applies)]


def is_bridged(recipe: Recipe) -> bool:
    """Whether `Training.bridged` is set, and holds for the recipe's model and features."""
    read = [(s.name, s.input) for s in streams(recipe.features) if s.name != "cuts"]
    return (
        recipe.training.bridged
        and read == [("appearance", "frames")]
        and storage.shares_packaged_backbone(recipe.features)
    )


def _head_start(recipe: Recipe, is_eve: bool) -> list[str]:
    found = ["the decoder starts with common words likely"]
    if not recipe.word_vectors:
        found[0] += ", and larger word vectors"
    if "sparing" in recipe.architecture.parts and recipe.architecture.model == "boundary":
        found.append("both LSTMs start with gates that forget almost nothing")
    if is_eve:
        found.append("each stream is scaled as a whole")
    elif is_bridged(recipe):
        found.append("frames are embedded through the packaged model's map to meanings")
    elif sum(s.width for s in streams(recipe.features) if s.name != "cuts") <= WIDEST_TO_ANALYSE:
        found.append("frames are embedded by their principal components, which change slowly")
    return found


def _facts(recipe: Recipe) -> dict[str, str]:
    features, sizes, training = recipe.features, recipe.architecture, recipe.training
    sources = {
        "appearance": features.appearance and features.backbone,
        "motion": features.motion,
        "objects": features.objects,
        "actions": features.actions,
        "audio": features.audio and "mel bands",
        **{stream: "ready-made features" for stream, _ in features.ready_made},
    }
    most = features.max_frames
    return {
        **{stream: source or "none" for stream, source in sources.items()},
        "frames": f"one in {features.stride}, at most {most}" if features.stride else str(most),
        "units": str(sizes.units),
        "decoder layers": str(sizes.layers),
        "embeddings": str(sizes.embedding),
        "word vectors": "fastText" if recipe.word_vectors else "learned from scratch",
        "dropout": f"{sizes.dropout:g}",
        "optimiser": f"{training.optimizer} at {training.learning_rate:g}",
        "precision": training.precision,
        "batch": str(training.batch),
        "epochs": str(training.epochs),
        "least uses of a word": str(training.min_count),
        "beam": str(recipe.decoding.beam),
    }
