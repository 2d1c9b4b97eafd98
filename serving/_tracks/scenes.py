"""The `scenes` track: a sentence for each part of a video, with the vectors it was found by."""

import base64
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from preprocessing.backbones import NETWORKS
from preprocessing.video import open_video
from serving._tracks.cues import Cue, Track
from serving.captioning.engine import Engine
from serving.captioning.local import LocalModel
from serving.captioning.results import Caption
from tracks.scenes.finder import ALGORITHM, OnProgress, Scene

_CAPTIONING = 1  # Raise it when the same model comes to say something else of the same frames.


class SceneMaker:
    """Finds and captions the scenes in one pass. See `finder.scenes` for the options.

    Args:
        engine: The packaged model by default. For a describer, that model finds the scenes.
    """

    name = "scenes"
    needs: tuple[str, ...] = ()

    def __init__(
        self,
        engine: Engine | None = None,
        *,
        rate: float | None = None,
        longest: float | None = None,
        on_progress: OnProgress = lambda *_: None,
    ) -> None:
        self._engine, self.on_progress = engine or LocalModel(), on_progress
        self._rate, self._longest = rate, longest

    def provenance(self, video: Path) -> Mapping[str, Any]:
        """Its "backbone" is the one whose vectors the cues hold."""
        finder = self._engine._scene_captioner().segmenter
        return {
            **model_provenance(self._engine),
            "finder": getattr(finder, "identity", None),
            "backbone": finder.contract.backbone,
            "rate": self._rate,
            "longest": self._longest,
            "algorithm": ALGORITHM,
        }

    def make(self, video: Path, tracks: Mapping[str, Track], done: Sequence[Cue]) -> Iterator[Cue]:
        after, model = done[-1].end if done else 0.0, self._engine._scene_captioner()
        found = model.scenes(open_video(video), self.on_progress, self._longest, self._rate, after)
        with closing(found):
            for scene, caption in found:
                vectors = base64.b64encode(scene.frames.astype("<f2").tobytes()).decode()
                seen = {"shots": scene.shots, "times": scene.times.tolist(), "vectors": vectors}
                yield cue_of(caption, scene.start, scene.end, **seen)


def model_provenance(engine: Engine) -> dict[str, Any]:
    """All that decides which sentence `engine` gives for some frames."""
    networks = (NETWORKS.get(stream.backbone) for stream in engine.contract.streams)
    revisions = [network.revision if network else 0 for network in networks]
    return {"model": engine.identity, "revisions": [_CAPTIONING, *revisions]}


def cue_of(caption: Caption, start: float, end: float, **details: Any) -> Cue:
    alternatives = [[str(other), other.score] for other in caption.alternatives]
    ranking = {"score": caption.score, "alternatives": alternatives}
    return Cue(start, end, str(caption), caption.confidence, {**ranking, **details})


def caption_of(cue: Cue) -> Caption:
    """The inverse of `cue_of`."""
    alternatives = [Caption(*other) for other in cue.details["alternatives"]]
    return Caption(cue.text, cue.details["score"], alternatives, cue.confidence)


def scene_of(cue: Cue) -> Scene:
    """The scene as the finder gave it, but for its vectors' rounding to 16 bits."""
    times = np.array(cue.details["times"])
    vectors = np.frombuffer(base64.b64decode(cue.details["vectors"]), "<f2").astype(np.float32)
    shots = tuple(cue.details["shots"])
    return Scene(cue.start, cue.end, times, vectors.reshape(len(times), -1), shots)
