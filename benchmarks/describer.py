"""The describer's captions beside the packaged model's. Results are kept in WORK, for reruns.

scores: FOLDER has MSR-VTT's annotations and videos. The first 100 development videos are scored.
teaching: FOLDER has videos or pictures of one subject. The packaged model is fine-tuned on
    `cutline label`'s captions of half of them, and compared with the describer on the rest.
"""

import argparse
import json
import shutil
from collections.abc import Iterable
from pathlib import Path

from benchmarks.real_clips import IDS, RealClips
from cutline import cli
from preprocessing.datasets import load_dataset
from tracks.cues import Caption
from trainer.metrics.coco import describe


def cutline(*arguments: object) -> None:
    assert cli.main([str(argument) for argument in arguments]) == 0


def captions(videos: Iterable[Path], output: Path, *flags: object) -> dict[str, Caption]:
    cutline("caption", *videos, "--output", output, *flags)
    lines = map(json.loads, output.read_text().splitlines())
    return {Path(e["video"]).stem: Caption(e["caption"], confidence=e["confidence"]) for e in lines}


def three_systems(videos: list[Path], work: Path) -> dict[str, dict[str, Caption]]:
    """The third is put together from the other two, as the flag would, to save the time."""
    fast = captions(videos, work / "packaged.jsonl")
    slow = captions(videos, work / "describer.jsonl", "--describer")
    asked = {clip: slow[clip] for clip, said in fast.items() if said.is_unsure}
    print(f"--describer-if-unsure asks the describer about {len(asked)} of {len(fast)}")
    return {"packaged": fast, "--describer": slow, "--describer-if-unsure": fast | asked}


def scores(folder: Path, work: Path) -> None:
    ids = (IDS / "msrvtt-development.txt").read_text().split()[:100]
    clips = RealClips(load_dataset("msrvtt", folder), set(ids))
    systems = three_systems(list(clips.videos.values()), work)
    clips.compare(systems)
    for system, said in systems.items():
        print(system, describe(clips.scorer.scores(said, clips.references)))


def teaching(folder: Path, work: Path) -> None:
    videos = sorted(path for path in folder.iterdir() if path.is_file())
    for part, own in {"held-out": videos[1::2], "taught": videos[::2]}.items():
        (work / part / "videos").mkdir(parents=True, exist_ok=True)
        for video in own:
            shutil.copy2(video, work / part / "videos")
        cutline("label", work / part / "videos", "--output", work / part / "captions.csv")
    data, job = f"--data-dir={work / 'taught'}", f"--job-dir={work / 'job'}"
    cutline("train", "--dataset=folder", data, job, "--init-from=packaged", "--no-export")

    held_out = load_dataset("folder", work / "held-out")
    clips = RealClips(held_out, {clip.id for clip in held_out.clips})
    paths = list(clips.videos.values())
    print(
        f"Taught on {len(videos) - len(paths)} videos; against the teacher on {len(paths)} others"
    )
    systems = {
        "packaged": captions(paths, work / "before.jsonl", "--style=benchmark"),
        "fine-tuned": captions(paths, work / "after.jsonl", job),
    }
    clips.compare(systems)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (scores, teaching)}
    flags = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    flags.add_argument("part", choices=parts)
    flags.add_argument("folder", type=Path, metavar="FOLDER")
    flags.add_argument("work", type=Path, metavar="WORK")
    given = flags.parse_args()
    parts[given.part](given.folder, given.work / given.part)
