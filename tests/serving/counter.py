"""A model with no network, for the videos of `tests.filming`."""

import numpy as np

from preprocessing.features.contract import Contract
from preprocessing.video.sampling import Sampling, pixels
from serving.captioning.engine import TrainedModel
from tests.filming import number_of
from tracks.cues import Caption
from tracks.scenes.samples import WINDOW


class Counter(TrainedModel):
    """Sees a cut where the number in the picture changes, and names the numbers that it saw.

    It is unsure of the number 0, and notes the work that it is given.
    """

    contract = Contract("counter", "eyes", 1, Sampling(32, 8), 2.0, 1)
    identity = "counter"

    def __init__(self):
        self.windows, self.batches, self.captioned, self.interrupt_after = [], [], 0, None

    def see(self, frames):
        return np.array([[number_of(frame)] for frame in pixels(frames)])

    def segment(self, frames):
        assert len(frames) <= WINDOW
        self.windows.append(frames)
        seen = self.see(frames)
        return seen, np.diff(seen[:, 0], prepend=seen[0, 0]) != 0

    def from_frames(self, videos):
        return self.from_features([self.see(video["frames"]) for video in videos])

    def from_features(self, videos):
        if self.captioned == self.interrupt_after:
            raise KeyboardInterrupt
        self.captioned += len(videos)
        self.batches.append(len(videos))
        texts = [" ".join(map(str, np.unique(video).astype(int))) for video in videos]
        return [Caption.best_of([t, "other"], [-0.5, -2], 0.1 if t == "0" else 0.9) for t in texts]
