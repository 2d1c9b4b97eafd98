"""Words, the vocabulary, and vectors of words and sentences."""
