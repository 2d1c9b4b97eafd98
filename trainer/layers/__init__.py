"""The papers' layers, in `keras.ops`, with equation numbers beside their lines."""

from pipeline._moved import keep_old_modules

keep_old_modules(__name__)
