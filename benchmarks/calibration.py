"""Fits the plain style's chances to judged claims: writes trainer/plain/calibration.safetensors.

claim_judgements.tsv has, for each clip or picture, its best supported claims. Each is marked true
(T), partly true (H) or false (F), and the letters after that are the key facts that it tells. The
marks are model-labelled. Each FOLDER is searched for the files: the tuning clips of
truth_clips.tsv, MSR-VTT's development videos and frames of its training clips, and Flickr8k.

Then run `python -m trainer.package packaged`.
"""

import argparse
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf
from safetensors.numpy import load_file, save_file
from scipy.optimize import minimize

from benchmarks.truth import table
from preprocessing.features.contract import Features, padded
from serving.captioning.engine import LocalModel
from trainer import storage
from trainer.plain import evidence

JUDGEMENTS = Path(__file__).with_name("claim_judgements.tsv")
_HIDDEN = 12
_JUDGED_FOR_A_DETECTOR = 25  # Times.
# Of each weight's square, in nats. They were chosen by cross-validation.
_PENALTIES = {"hidden_kernel": 4.0, "output_kernel": 0.8, "offsets": 1.0, "detectors": 0.5}


def judged_claims(videos: Mapping[str, Features], tables: Mapping[str, np.ndarray]) -> dict:
    """Arrays with a row for each judgement, and the `meanings` of the videos."""
    measure = evidence.Evidence(LocalModel().model.encoder, dict(tables)).measure
    measure = tf.function(measure, reduce_retracing=True)
    claims = {name: n for n, name in enumerate(evidence.claim_names())}
    rows, meanings = [], []
    for video, row in enumerate(table(JUDGEMENTS)):
        _, features, meaning = (x.numpy()[0] for x in measure(padded([videos[row["file"]]])))
        meanings.append(meaning)
        for name, _, mark in (one.rpartition("=") for one in row["claims"].split("|")):
            if (claim := claims.get(name if ":" in name else f"claims:{name}")) is not None:
                rows.append((video, claim, features[claim].copy(), mark[0] == "T", len(mark) - 1))
    columns = zip(
        ("video", "claim", "features", "true", "told"), zip(*rows, strict=True), strict=True
    )
    return {"meanings": np.stack(meanings), **{name: np.array(x) for name, x in columns}}


def fit(judged: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Maximises the penalised likelihood. Row 0 of a claim's own weights is for unjudged claims."""
    claims, rows, counts = np.unique(judged["claim"], return_inverse=True, return_counts=True)
    is_common = np.r_[False, counts >= _JUDGED_FOR_A_DETECTOR]
    detector, width = is_common * is_common.cumsum(), judged["features"].shape[1]
    shapes = {
        "hidden_kernel": (width, _HIDDEN),
        "hidden_bias": (_HIDDEN,),
        "output_kernel": (_HIDDEN + width, 2),
        "output_bias": (2,),
        "offsets": (len(claims) + 1, 2),
        "detectors": (detector.max() + 1, judged["meanings"].shape[1]),
    }
    sizes = [int(np.prod(shape)) for shape in shapes.values()]
    targets = np.column_stack([judged["true"], judged["told"] / evidence.MOST_TOLD]).clip(0, 1)

    def named(flat: tf.Tensor) -> dict[str, tf.Tensor]:
        parts = map(tf.reshape, tf.split(flat, sizes), shapes.values())
        weights = dict(zip(shapes, parts, strict=True))
        return weights | {"detectors": tf.pad(weights["detectors"][1:], [[1, 0], [0, 0]])}

    @tf.function
    def loss(flat: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        weights = named(flat)
        detected = tf.matmul(judged["meanings"], weights["detectors"], transpose_b=True)
        detected = tf.gather_nd(detected, np.column_stack([judged["video"], detector[rows + 1]]))
        offsets = tf.gather(weights["offsets"], rows + 1)
        logits = evidence.calibrated(weights, judged["features"], offsets, detected)
        each = tf.nn.sigmoid_cross_entropy_with_logits(targets.astype(np.float32), logits)
        total = tf.reduce_sum(each * [1, evidence.MOST_TOLD])
        total += sum(cost * tf.reduce_sum(weights[name] ** 2) for name, cost in _PENALTIES.items())
        return total, tf.gradients(total, flat)[0]

    def in_float64(flat: np.ndarray) -> tuple[np.ndarray, ...]:
        return tuple(np.array(x, float) for x in loss(flat.astype(np.float32)))

    start = np.zeros(sum(sizes))
    start[: sizes[0]] = np.random.default_rng(0).normal(0, 0.2, sizes[0])
    best = minimize(in_float64, start, jac=True, method="L-BFGS-B", options={"maxiter": 400}).x
    weights = {name: x.numpy() for name, x in named(tf.constant(best, tf.float32)).items()}
    names = "\n".join(np.array(evidence.claim_names())[claims])
    return weights | {
        "detectors": weights["detectors"].astype(np.float16),
        "detector": detector.astype(np.int16),
        "names": np.frombuffer(names.encode(), np.uint8),
    }


def encoded(folders: Sequence[Path]) -> dict[str, Features]:
    """The vectors that `cutline caption` would read."""
    paths = [path for folder in folders for path in folder.rglob("*.*")]
    # A frame of MSR-VTT is videoN/SHOT-FRAME.jpg.
    found = {name: path for path in paths for name in (path.name, "/".join(path.parts[-2:]))}
    model, files = LocalModel(), [row["file"] for row in table(JUDGEMENTS)]
    return dict(
        zip(files, model._encoder.encode_videos(found[file] for file in files), strict=True)
    )


if __name__ == "__main__":
    flags = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    flags.add_argument("folders", type=Path, nargs="+", metavar="FOLDER")
    lexicon = load_file(storage.PACKAGED / storage.LEXICON)
    fitted = fit(judged_claims(encoded(flags.parse_args().folders), lexicon))
    save_file(fitted, evidence.CALIBRATION)
