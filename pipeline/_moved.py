"""Keeps released names importable after they move, without an import hook.

A package lists a placeholder in `sys.modules` for each module that it used to have. A placeholder
imports nothing until one of its names is asked for.
"""

import importlib
import importlib.machinery
import pkgutil
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from pipeline._moved_names import MOVED


class _Placeholder(ModuleType):
    def __init__(self, name: str) -> None:
        super().__init__(name)
        vars(self)["__spec__"] = importlib.machinery.ModuleSpec(name, None, is_package=True)

    def __getattr__(self, name: str) -> Any:
        if name == "__all__":
            home = _new_home(self.__name__)
            renamed = (
                old.partition(":")[2] for old in MOVED if old.startswith(f"{self.__name__}:")
            )
            return [*getattr(home, name, (n for n in vars(home) if n[0] != "_")), *renamed]
        return old_names(self.__name__)(name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(_new_home(self.__name__), name, value)

    def __delattr__(self, name: str) -> None:
        delattr(_new_home(self.__name__), name)


def keep_old_modules(package: str) -> None:
    """Call it from the `__init__` of a package that modules have left."""
    for old, new in MOVED.items():
        parent, _, child = old.rpartition(".")
        # A module that became a package forwards its old names itself.
        if parent == package and ":" not in old and not new.startswith(f"{old}."):
            vars(sys.modules[package])[child] = sys.modules[old] = _Placeholder(old)
            keep_old_modules(old)


def old_names(module: str) -> Callable[[str], Any]:
    """The `__getattr__` of a module that names have left."""

    def find(name: str) -> Any:
        if new := MOVED.get(f"{module}:{name}"):
            return pkgutil.resolve_name(new)
        if module in MOVED and not name.startswith("__") and not _is_submodule(module, name):
            return getattr(_new_home(module), name)
        raise AttributeError(f"module {module!r} has no attribute {name!r}")

    return find


def _new_home(module: str) -> ModuleType:
    return importlib.import_module(MOVED[module])


def _is_submodule(package: str, name: str) -> bool:
    """`from package import module` asks for the attribute first, and must not be given another."""
    path = vars(sys.modules[package]).get("__path__", ())
    return any(found.name == name for found in pkgutil.iter_modules(path))
