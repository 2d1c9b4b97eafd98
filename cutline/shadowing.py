"""Importing this says so if a user's own module has the name of one of Cutline's packages.

It imports none of them itself, and so must come before any that does.
"""

from importlib.util import find_spec
from pathlib import Path

_PACKAGES = ("pipeline", "preprocessing", "serving", "tracks", "trainer")


def _check(name: str) -> None:
    ours = Path(__file__).resolve().parents[1] / name
    if not (spec := find_spec(name)):
        return
    found = Path(spec.origin or next(iter(spec.submodule_search_locations or [name])))
    if ours.is_dir() and found.resolve() != ours / "__init__.py":
        raise ImportError(
            f"{found} shadows Cutline's package {name!r} ({ours}); "
            "rename it, or run from another folder",
            name=name,
        )


for _name in _PACKAGES:
    _check(_name)
