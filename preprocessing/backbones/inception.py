"""InceptionResNetV2 (Szegedy et al. 2017) up to its average pool, with Keras's ImageNet weights."""

from typing import Any

import keras

from pipeline.errors import CutlineError
from preprocessing.backbones.weights import INCEPTION_RESNET_V2


class InceptionResNetV2(keras.Layer):
    """RGB in 0..255, [frames, 299, 299, 3], to the pooled last stage [frames, 1536]."""

    def __init__(self) -> None:
        super().__init__()
        path = INCEPTION_RESNET_V2.file()
        self.network = keras.applications.InceptionResNetV2(
            include_top=False, weights=None, input_shape=(299, 299, 3), pooling="avg"
        )
        try:
            self.network.load_weights(path)
        except (OSError, ValueError, KeyError) as error:
            raise CutlineError(
                f"{path}: not the whole weights of InceptionResNetV2 without its top; "
                f"get it again from {INCEPTION_RESNET_V2.url}"
            ) from error
        self.trainable = False
        self.built = True

    def call(self, frames: Any) -> Any:
        return self.network(frames / 127.5 - 1, training=False)
