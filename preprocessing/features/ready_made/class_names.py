"""The names of a detector's classes, from Darknet's or Ultralytics' files."""

from pathlib import Path

from pipeline.errors import CutlineError
from pipeline.text_files import read_text

_PATTERNS = ("classes.txt", "[!.]*.names", "data.yaml", "data.yml", "dataset.yaml")


def read_class_names(folder: Path) -> tuple[str, ...]:
    """In the order of their numbers. They lie in `folder`, or on either side of `labels/`."""
    places = [folder, folder.parent if folder.name == "labels" else folder / "labels"]
    paths = [path for place in places for name in _PATTERNS for path in sorted(place.glob(name))]
    if not paths:
        raise CutlineError(
            f"{folder}: no classes.txt, obj.names or data.yaml; "
            "list the detector's classes in classes.txt, one on each line"
        )
    names = [_from_yaml(p) if p.suffix in (".yaml", ".yml") else _from_lines(p) for p in paths]
    for path, other in zip(paths, names, strict=True):
        if other != names[0]:
            raise CutlineError(f"{paths[0]} and {path} name different classes; keep one")
    return names[0]


def _from_lines(path: Path) -> tuple[str, ...]:
    names = [line.strip() for line in read_text(path).rstrip().split("\n")]
    if "" in names:  # Skipping it or counting it would give the later classes different numbers.
        raise CutlineError(f"{path}: line {names.index('') + 1}: blank; expected a class's name")
    return _tidy(names)


def _from_yaml(path: Path) -> tuple[str, ...]:
    import yaml

    try:
        # This loader builds only text, lists and maps: a class called "no" stays a word.
        document = yaml.load(read_text(path), yaml.BaseLoader)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        place = f"line {mark.line + 1}: " if mark else ""
        raise CutlineError(f"{path}: {place}not valid YAML") from None
    names = document.get("names") if isinstance(document, dict) else None
    if isinstance(names, dict):
        names = [names.get(str(number)) for number in range(len(names))]
    if not (names and isinstance(names, list) and all(n and isinstance(n, str) for n in names)):
        raise CutlineError(f"{path}: expected `names`: a list, or a map from 0, 1, 2... to names")
    return _tidy(names)


def _tidy(names: list[str]) -> tuple[str, ...]:
    return tuple(" ".join(name.split()) for name in names)
