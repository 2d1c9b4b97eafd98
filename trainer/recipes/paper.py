"""The papers' sizes and settings, on ResNet-50 alone. They want a GPU for a full dataset.

python -m trainer.task --dataset=msvd --recipe=paper/boundary-resnet50
"""

from preprocessing.features import FeatureSpec
from trainer.config import Architecture, Decoding, Recipe, Training
from trainer.inference.contract import MAX_FRAMES

_FEATURES = FeatureSpec("resnet50", max_frames=MAX_FRAMES, stride=5)

BOUNDARY = Recipe(
    "paper/boundary-resnet50",
    _FEATURES,
    Architecture("boundary", embedding=512, units=1024, dropout=0.5),
    Training(100, 128, 8, "adadelta", 1.0, decay=False, min_count=5, monitor="loss"),
    Decoding(beam=1, max_words=30, timeline_rate=5.0),
)
GRU_EVE = Recipe(
    "paper/gru-eve-resnet50",
    _FEATURES,
    Architecture("gru-eve", embedding=300, units=2048, layers=2, dropout=0.5),
    Training(50, 60, 1, "rmsprop", 2e-4, decay=False, patience=50),
    Decoding(beam=1, max_words=30),
)
RECIPES = [BOUNDARY, GRU_EVE]

_ALWAYS = {
    "boundary": ["no C3D motion features", "standardised inputs"],
    "gru-eve": [
        "no C3D motion features",
        "no object or action codes",
        "word vectors learned from scratch, not from fastText",
        "a sparse fixed projection of standardised inputs",
    ],
}


def departures(recipe: Recipe) -> list[str]:
    """How a recipe differs from its model's paper."""
    model = recipe.architecture.model
    if model == "hybrid":
        return ["the hybrid model joins both papers and is neither"]
    paper = BOUNDARY if model == "boundary" else GRU_EVE
    backbone = "resnet50" if model == "boundary" else "InceptionResNetV2"

    def facts(of: Recipe) -> list[str]:
        features, training = of.features, of.training
        frames = f"every {features.stride}th frame" if features.stride else None
        return [
            frames or f"{features.max_frames} frames",
            f"{of.architecture.units} units",
            f"embeddings of {of.architecture.embedding}",
            f"dropout {of.architecture.dropout:g}",
            f"{training.optimizer} at {training.learning_rate:g}",
            f"batches of {training.batch}",
            f"{training.epochs} epochs",
            f"beam {of.decoding.beam}",
        ]

    ours = [f"{recipe.features.backbone} features", *facts(recipe)]
    pairs = zip(ours, [f"{backbone} features", *facts(paper)], strict=True)
    found = [f"{mine}, not {theirs}" for mine, theirs in pairs if mine != theirs]
    if (shared := recipe.training.captions_per_video) > 1:
        found.append(f"up to {shared} captions of a video share a batch")
    return found + _ALWAYS[paper.architecture.model]
