"""A base for layers whose whole configuration is a few plain values."""

from typing import Any

import keras


class Configured(keras.Layer):
    """Keeps `settings` for `get_config`, and registers each subclass for Keras's saving."""

    def __init__(self, settings: dict[str, Any], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._settings = tuple(settings.items())

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        keras.saving.register_keras_serializable("cutline")(cls)

    def build(self, shape: Any) -> None:
        """Parts build themselves on the first call. Without this, Keras would trace it first."""

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), **dict(self._settings)}
