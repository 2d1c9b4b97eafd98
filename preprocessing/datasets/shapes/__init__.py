"""The embedded dataset: generated clips of coloured shapes, in one to three shots."""

import random
from collections.abc import Mapping
from pathlib import Path

from pipeline.atomic import atomic_path
from pipeline.cache import cache_home
from pipeline.errors import CutlineError
from pipeline.locks import locked
from pipeline.manifest import Format
from pipeline.progress import track
from preprocessing.datasets.dataset import Clip, Dataset
from preprocessing.datasets.shapes.story import SOUNDS, captions, draw_story

SIZES = {"train": 4000, "val": 150, "test": 300}
_INDEX = "shapes.json"
_FORMAT = Format("shapes dataset", 1)


def load(data_dir: Path | None, sound: bool = False) -> Dataset:
    name = "shapes-sound" if sound else "shapes"
    folder = data_dir or cache_home() / "datasets" / name
    if not (folder / _INDEX).exists():
        generate(folder, sound=sound)
    index, clips = _FORMAT.read_file(folder / _INDEX), []
    if index.get("sound", False) != sound:
        raise CutlineError(f"{folder}: holds the other kind of shapes; give {name} its own folder")
    for entry in index["clips"]:
        video = folder / "videos" / f"{entry['id']}.mp4"
        own, cuts = tuple(entry["captions"]), tuple(entry["cuts"])
        clips.append(
            Clip(entry["id"], entry["split"], own, video if video.exists() else None, cuts)
        )
    return Dataset(name, tuple(clips))


def generate(
    folder: Path, sizes: Mapping[str, int] = SIZES, seed: int = 0, sound: bool = False
) -> None:
    """Writes `videos/` and an index of captions and cuts. A seed always gives the same clips."""
    from preprocessing.datasets.shapes.film import film

    names = [(split, f"{split}-{n:04d}") for split, size in sizes.items() for n in range(size)]
    with locked(folder, wait=True):
        if (folder / _INDEX).exists():
            return
        videos = folder / "videos"
        if videos.exists() and {path.stem for path in videos.iterdir()} != {n for _, n in names}:
            raise CutlineError(f"{videos}: holds other videos; give shapes a folder of its own")
        clips = []
        with atomic_path(videos) as draft:
            draft.mkdir()
            for split, name in track(names, "Generating shapes", "clips"):
                rng = random.Random(f"{seed}/{name}")
                story = draw_story(rng, test=split == "test")
                heard = rng.choice(SOUNDS) if sound else None
                cuts = film(story, rng, draft / f"{name}.mp4", heard)
                said = captions(story, heard)
                clips.append({"id": name, "split": split, "captions": said, "cuts": cuts})
        _FORMAT.write_file(folder / _INDEX, {"seed": seed, "sound": sound, "clips": clips})
