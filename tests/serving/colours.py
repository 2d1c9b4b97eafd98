"""A model that sees and names plain colours, and videos for it, so that no network is needed."""

import re

import numpy as np

from preprocessing.features.contract import Contract
from preprocessing.video.sampling import Sampling, pixels
from serving.server.client import SignatureEngine
from tests.filming import write_video

COLOURS = {"red": (220, 30, 30), "green": (30, 200, 30), "blue": (30, 30, 220), "white": (230,) * 3}
WIDTH = 768
_NAMES, _AXES = list(COLOURS), np.eye(WIDTH, dtype=np.float32)


def film(path, seconds_each=4, **options):
    """A video of the colours that its name lists, one after the other: red-blue.mp4."""
    shown = [COLOURS[word] for word in re.findall("|".join(COLOURS), path.name)]
    path.parent.mkdir(parents=True, exist_ok=True)

    def draw(n, width, height):
        return np.full((height, width, 3), shown[n // (8 * seconds_each)], np.uint8)

    return write_video(path, 8 * seconds_each * len(shown), draw=draw, **options)


class Towers:
    """Stands in for SigLIP: each colour, seen or named, has an axis of its own."""

    name = "colours"

    def identity(self):
        return self.name

    def pictures(self, jpegs):
        means = pixels(jpegs).mean((1, 2))
        return _AXES[np.abs(means[:, None] - list(COLOURS.values())).sum(2).argmin(1)]

    def sentences(self, texts):
        return _AXES[[next((n for n, c in enumerate(COLOURS) if c in t), -1) for t in texts]]


class Model(SignatureEngine):
    """Answers an export's signatures. `calls` lists those that were asked for."""

    def __init__(self, backbone="siglip2", timeline_rate=2.0):
        self.described = Contract("hybrid", backbone, WIDTH, Sampling(16, 8), timeline_rate, 1)
        self.calls, self.has_boundaries = [], True

    def predict(self, signature, inputs):
        self.calls.append(signature)
        if signature == "describe":
            return {"description": [self.described.to_json().encode()]}, 1
        if "appearance" in inputs:
            seen = inputs["appearance"]
        else:
            seen = np.stack([Towers().pictures(jpegs) for jpegs in inputs["frames"]])
        changed = np.diff(seen.argmax(2), prepend=seen[:, :1].argmax(2)) != 0
        if signature == "boundaries":
            return {"boundary_probability": changed.astype(np.float32)}, 1
        if signature == "segment":
            outputs = {"appearance": seen, "appearance_count": inputs["frame_count"]}
            return {**outputs, "boundary_probability": changed.astype(np.float32)}, 1
        said = [[f"a {_NAMES[own[0].argmax()]} wall".encode()] for own in seen]
        return {"alternatives": said, "alternative_scores": np.zeros((len(said), 1))}, 1
