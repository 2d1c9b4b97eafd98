"""The same models in PyTorch, on our stored weights. Nothing here imports Keras."""

import multiprocessing
import pkgutil
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from typing import Any


@contextmanager
def pytorch() -> Iterator[Callable[..., Any]]:
    """Calls "module:function" of this package in a process of its own, with its own threads."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        yield lambda function, *arguments: pool.submit(_call, function, arguments).result()


def _call(function: str, arguments: tuple[Any, ...]) -> Any:
    return pkgutil.resolve_name(f"{__name__}.{function}")(*arguments)
