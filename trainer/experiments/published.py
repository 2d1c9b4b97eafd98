"""The papers' tables: which recipes make their rows, and the scores that the papers give."""

DEFAULTS = "defaults"
"""The one table that is no paper's: the recipes that `--model` picks."""
TABLES = {
    # The first row of each is the full model, with which the others are compared.
    "boundary": ("boundary", "lstm", "double-lstm", "boundary-shots", "boundary-chunks"),
    "gru-eve": (
        "gru-eve",
        *(f"{model}-{s}" for model in ("gru-mp", "gru-eve-hft") for s in ("c3d", "irv2", "ci")),
    ),
    "gru-eve-sizes": (
        "gru-eve",
        *(f"gru-eve-{size}" for size in ("layers-1", "layers-3", 512, 1024, 4096)),
    ),
    "plurals": ("gru-eve-uncounted", "gru-eve-hft-ci-uncounted"),
    DEFAULTS: ("boundary", "gru-eve"),
}

# By dataset and row: BLEU-4, METEOR, ROUGE-L and CIDEr on the whole test split.
SCORES: dict[str, dict[str, tuple[float | None, ...]]] = {
    "mvad": {
        "boundary": (0.9, 7.3, 17.1, 10.4),
        "lstm": (None, 6.7, None, None),
        "double-lstm": (None, 6.7, None, None),
        "boundary-shots": (None, 7.1, None, None),
        "boundary-chunks": (None, 7.1, None, None),  # Given as 0.2 below the full model.
    },
    "mpii-md": {
        "boundary": (0.8, 7.0, 16.7, 10.8),
        "lstm": (0.7, 6.4, 16.1, 10.5),
        "double-lstm": (0.6, 6.7, 16.5, 10.6),
        "boundary-shots": (0.7, 6.6, 16.3, 10.3),
        "boundary-chunks": (None, 6.5, None, None),  # Given as 0.5 below.
    },
    "msvd": {
        "boundary": (42.5, 32.4, None, 63.5),
        "gru-mp-c3d": (28.8, 27.7, 61.6, 42.6),
        "gru-mp-irv2": (41.4, 32.3, 67.6, 68.2),
        "gru-mp-ci": (41.0, 31.3, 67.6, 61.9),
        "gru-eve-hft-c3d": (40.6, 31.0, 67.4, 55.7),
        "gru-eve-hft-irv2": (45.6, 33.7, 69.8, 74.2),
        "gru-eve-hft-ci": (47.8, 34.7, 71.1, 75.8),
        "gru-eve": (47.9, 35.0, 71.5, 78.1),
    },
    "msrvtt": {
        "gru-eve-hft-irv2": (32.9, 26.4, 57.2, 39.2),
        "gru-eve-hft-ci": (36.1, 27.7, 59.9, 45.2),
        "gru-eve": (38.3, 28.4, 60.7, 48.1),
    },
}
