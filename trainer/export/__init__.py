"""A SavedModel that takes frames and returns words, with no need of our code."""
