"""From frames to streams of activations, and from those to the papers' codes."""

from pipeline._moved import old_names

__getattr__ = old_names(__name__)
