"""Words, the vocabulary, and vectors of words and sentences."""

from pipeline._moved import old_names

__getattr__ = old_names(__name__)
