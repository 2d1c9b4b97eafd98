"""Where a plot is saved. Checking the place needs no matplotlib, so it can come first."""

from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.errors import CutlineError, require
from pipeline.outputs import check_output, output_path

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SUFFIXES = (".png", ".jpg", ".jpeg", ".svg", ".pdf", ".webp", ".tif", ".tiff", ".eps", ".ps")


def check_plot(target: Path, overwrite: bool = False, inputs: Iterable[Path] = ()) -> None:
    """Refuses a plot that could not be saved, or that would take the place of one of `inputs`."""
    if not find_spec("matplotlib"):
        require("matplotlib", "plots")
    if target.exists() and any(path.exists() and target.samefile(path) for path in inputs):
        raise CutlineError(f"{target}: is the input; give the plot another name")
    check_output(target, overwrite)
    if target.suffix.lower() not in _SUFFIXES:
        raise CutlineError(f"{target}: a plot's name ends in .png, .jpg, .svg or .pdf")


def save_plot(figure: "Figure", target: Path, overwrite: bool = False, dpi: int = 100) -> None:
    with output_path(target, overwrite) as draft:
        figure.savefig(draft, format=target.suffix[1:].lower(), dpi=dpi)
