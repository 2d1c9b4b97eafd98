"""How a recipe differs from its paper."""

from trainer.config import Recipe
from trainer.models import KINDS, WITH_FIXED_ENCODER
from trainer.recipes import paper

_ROWS = {recipe.name.removeprefix("paper/"): recipe for recipe in paper.RECIPES[:-2]}


def departures(recipe: Recipe) -> list[str]:
    model = recipe.architecture.model
    if not KINDS[model].from_a_paper:
        return [f"the {model} model joins both papers and is neither"]
    is_eve = model in WITH_FIXED_ENCODER
    full = paper.FULL_GRU_EVE if is_eve else paper.FULL_BOUNDARY
    theirs = _facts(_ROWS.get(recipe.name.rpartition("/")[2], full))
    theirs["objects"] = theirs["objects"].replace("detr", "yolo")
    found = [
        f"{topic}: {mine}, where the paper has {theirs[topic]}"
        for topic, mine in _facts(recipe).items()
        if mine != theirs[topic]
    ]
    if (shared := recipe.training.captions_per_video) > 1:
        found.append(f"up to {shared} captions of a video share a batch")
    if recipe.training.head_start:
        found.append("the decoder starts with common words likely, and larger word vectors")
        found.append(
            "each stream is scaled as a whole"
            if is_eve
            else "frames are embedded by their principal components, which change slowly"
        )
    if most := recipe.training.commonest:
        found.append(f"the vocabulary is the {most} commonest words")
    if samples := recipe.decoding.consensus:
        found.append(f"{samples} sampled sentences vote among the beam's")
    if recipe.training.buckets:
        found.append("a batch holds captions and videos of like length")
    if recipe.features.cuts:
        found.append("the shot detector is PySceneDetect")
    return [*found, "standardised inputs" + (", and a sparse fixed projection" if is_eve else "")]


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
    return {
        **{stream: source or "none" for stream, source in sources.items()},
        "frames": f"one in {features.stride}" if features.stride else str(features.max_frames),
        "units": str(sizes.units),
        "decoder layers": str(sizes.layers),
        "embeddings": str(sizes.embedding),
        "word vectors": "fastText" if recipe.word_vectors else "learned from scratch",
        "dropout": f"{sizes.dropout:g}",
        "optimiser": f"{training.optimizer} at {training.learning_rate:g}",
        "batch": str(training.batch),
        "epochs": str(training.epochs),
        "beam": str(recipe.decoding.beam),
    }
