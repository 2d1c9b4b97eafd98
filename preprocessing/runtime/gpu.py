"""Whether there is a GPU to use."""

import shutil


def has_gpu() -> bool:
    return bool(shutil.which("nvidia-smi"))
