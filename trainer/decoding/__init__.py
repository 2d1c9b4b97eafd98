"""From a model's word scores to sentences, inside the graph.

A search sees the model as `step(tokens [rows], states) -> (logits [rows, words], states)`.
Sentences are rows of ids, right-aligned: each step shifts them left by one.
"""

from pipeline._moved import keep_old_modules

keep_old_modules(__name__)
