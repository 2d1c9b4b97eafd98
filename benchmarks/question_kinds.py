"""Fits the weights by which `cutline ask` tells a question about what is seen from any other.

It is a ridge regression on the vectors of question_kinds.txt, and of some questions about talks.
"""

from pathlib import Path

import numpy as np

from benchmarks.questions import questions_for
from serving.library.asking import ABOUT_PICTURES
from serving.library.meanings import vectors_of

RIDGE = 0.1

if __name__ == "__main__":
    text = Path(__file__).with_suffix(".txt").read_text("utf-8")
    seen, said = (
        [one for line in part.splitlines() if line[0] != "#" for one in line.split(" | ")]
        for part in text.split("\n\n")
    )
    said += [*questions_for("tune")][::5]
    x, y = vectors_of(seen + said), np.repeat([1, -1], [len(seen), len(said)])
    fitting = np.linalg.solve(x.T @ x + RIDGE * np.eye(x.shape[1]), x.T)
    np.save(ABOUT_PICTURES, (fitting @ y).astype(np.float32))
    leverage = np.diag(x @ fitting)
    left_out = (x @ fitting @ y - leverage * y) / (1 - leverage)
    print(f"each left out in turn: {np.sum(left_out * y > 0)} of {len(y)} are told rightly")
