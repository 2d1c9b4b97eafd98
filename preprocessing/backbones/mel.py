"""The spectrum of a soundtrack in mel bands, by tensorflow-io."""

import sys
import warnings
from typing import Any

import keras
from keras import ops

from pipeline.errors import MissingError, require
from preprocessing.backbones import MEL_BANDS
from preprocessing.video.sampling import Sound


class MelBands(keras.Layer):
    """Steps of samples [steps, 1024] to log energies [steps, 64]. Silence gives zeros."""

    def call(self, samples: Any) -> Any:
        if sys.version_info >= (3, 13):
            raise MissingError("--audio needs tensorflow-io, which needs Python 3.12 or older")
        with warnings.catch_warnings():
            # Its native ops do not load in this TensorFlow; these two are plain tf.signal.
            warnings.simplefilter("ignore")
            audio = require("tensorflow_io", "audio").audio
        sound = Sound()
        spectrum = audio.spectrogram(samples, sound.group, sound.group, sound.group)[:, 0]
        bands = audio.melscale(spectrum, sound.rate, MEL_BANDS, 60, sound.rate / 2)
        return ops.log1p(ops.reshape(bands, (-1, MEL_BANDS)))
