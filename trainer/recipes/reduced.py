"""The papers' rows at small sizes, with stand-ins for the networks that do not download.

cutline reproduce gru-eve --dataset=msvd --size=reduced

A run takes about a CPU minute on 500 videos whose features are cached. docs/papers.md says what
stands in for what, and docs/results.md what GRU-EVE's rows score.
"""

from dataclasses import replace

from trainer.config import Architecture, Decoding, Recipe
from trainer.recipes import cpu, shapes
from trainer.recipes.paper import rows

_SEEN = replace(cpu.FEATURES, motion="differences")
_TRAINING = replace(cpu.TRAINING, epochs=3)
_REAL = rows(
    Recipe(
        name="reduced/boundary",
        features=_SEEN,
        architecture=Architecture("boundary", 96, 128, dropout=0.3, parts=("damped",)),
        training=_TRAINING,
        decoding=Decoding(beam=1),
    ),
    Recipe(
        name="reduced/gru-eve",
        features=replace(_SEEN, objects="detr-small", actions="siglip"),
        architecture=Architecture(model="gru-eve", embedding=64, units=256, layers=2, dropout=0.3),
        training=_TRAINING,
        decoding=Decoding(beam=1),
    ),
)

_DRAWN, _GREEDY = shapes.MOVING, replace(shapes.DECODING, beam=1)
_BRIEF = replace(shapes.TRAINING, epochs=4, learning_rate=1e-2, buckets=True)
_SHAPES = rows(
    Recipe(
        "reduced-shapes/boundary",
        _DRAWN,
        Architecture("boundary", embedding=32, units=64),
        replace(_BRIEF, epochs=6),
        _GREEDY,
    ),
    Recipe(
        "reduced-shapes/gru-eve",
        replace(_DRAWN, objects="drawn"),
        Architecture("gru-eve", embedding=32, units=128, layers=2),
        _BRIEF,
        _GREEDY,
    ),
)
# That backbone counts the shapes, which a CNN's pooled activations do not do outright.
_UNCOUNTED = [
    replace(
        recipe,
        name=f"{recipe.name}-uncounted",
        features=replace(recipe.features, backbone="regions-uncounted"),
    )
    for recipe in _SHAPES
    if recipe.name.endswith(("/gru-eve", "/gru-eve-hft-ci"))
]
RECIPES = [*_REAL, *_SHAPES, *_UNCOUNTED]
