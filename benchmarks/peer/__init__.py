"""The same models in PyTorch, on our stored weights. Nothing here imports Keras."""

import multiprocessing
import pkgutil
from concurrent.futures import ProcessPoolExecutor
from typing import Any


def in_pytorch(function: str, *arguments: Any) -> Any:
    """Calls "module:function" of this package in a process of its own, with its own threads."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_call, function, arguments).result()


def _call(function: str, arguments: tuple[Any, ...]) -> Any:
    return pkgutil.resolve_name(f"{__name__}.{function}")(*arguments)
