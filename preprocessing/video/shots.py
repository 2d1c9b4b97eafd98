"""Where PySceneDetect finds cuts."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pipeline.errors import require
from preprocessing.video import Video, open_video
from preprocessing.video.sampling import Sampling

_WIDEST, _SHORTEST_SHOT = 256, 0.5  # Pixels, as PySceneDetect scales; seconds.


def detect_cuts(video: Video) -> np.ndarray:
    """The time of each shot's first frame, but for the video's."""
    scenedetect = require("scenedetect", "shots")
    rate = len(video.timestamps) / video.duration
    detector = scenedetect.ContentDetector(min_scene_len=max(1, round(_SHORTEST_SHOT * rate)))
    cuts, size = [], None
    for number, picture in enumerate(video.pictures(video.timestamps)):
        size = size or picture.reduce(max(1, picture.width // _WIDEST)).size
        bgr = np.ascontiguousarray(np.asarray(picture.resize(size, 0))[..., ::-1])
        cuts += detector.process_frame(scenedetect.FrameTimecode(number, rate), bgr)
    return np.array([video.timestamps[cut.frame_num] for cut in cuts])


def first_after(cuts: np.ndarray, times: np.ndarray) -> np.ndarray:
    """1 at each of `times` that has a cut between it and the one before."""
    shots = np.searchsorted(cuts, times + 1e-6)
    return np.array(np.diff(shots, prepend=shots[0]) > 0, np.float32)


@dataclass(frozen=True)
class Cuts:
    """A flag for each frame that a Sampling of `max_frames` and `stride` takes."""

    max_frames: int
    stride: int | None = None
    group: int = 1

    def sample(self, path: Path) -> np.ndarray:
        video = open_video(path)
        times = Sampling(0, self.max_frames, self.stride).times(video)
        return first_after(detect_cuts(video), times)
