"""How often captions are true, on clips from outside MSVD and MSR-VTT.

FOLDER has the files of truth_clips.tsv. Captions are kept in WORK, so a rerun goes on from there.
Those that truth_judgements.tsv lacks are drawn beside their frames in WORK/sheets, shuffled and
unnamed, and listed in WORK/to-judge.tsv. Fill in that list from the sheets, add it to the
judgements, and run this again for the figures.
"""

import argparse
import csv
import random
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from benchmarks.describer import captions
from preprocessing.video import open_video
from preprocessing.video.sampling import midpoints
from tracks.cues import UNSURE_BELOW, Caption
from trainer.metrics.bootstrap import interval

CLIPS = Path(__file__).with_name("truth_clips.tsv")
JUDGEMENTS = Path(__file__).with_name("truth_judgements.tsv")
SYSTEMS = {
    "plain": (),
    "benchmark": ("--style=benchmark",),
    "describer": ("--describer",),
    "describer-unchecked": ("--style=benchmark", "--describer"),
}
_FRAMES, _FRAME_SIZE, _WORDS_WIDTH, _CLIPS_ON_A_SHEET = 3, (340, 230), 540, 8
_CONFIDENCES = (0, UNSURE_BELOW, 0.7, 0.9, 1.001)
Said = Mapping[str, Caption]
Judged = Mapping[tuple[str, str], Mapping[str, str]]


def ask_for_judgements(waiting: Mapping[Path, Sequence[str]], work: Path) -> None:
    """Draws each video's frames beside its captions, and lists those in the same order."""
    rows = [_row(video, texts) for video, texts in waiting.items()]
    (work / "sheets").mkdir(exist_ok=True)
    for first in range(0, len(rows), _CLIPS_ON_A_SHEET):
        sheet = np.concatenate(rows[first : first + _CLIPS_ON_A_SHEET])
        Image.fromarray(sheet).save(work / "sheets" / f"{first:03d}.png", compress_level=1)
    lines = [f"{_clip(video)}\t{text}\t\t\n" for video, texts in waiting.items() for text in texts]
    (work / "to-judge.tsv").write_text("".join(lines))
    print(f"{len(lines)} captions are still to be judged: see {work / 'to-judge.tsv'}")


def _row(path: Path, texts: Sequence[str]) -> np.ndarray:
    video, (width, height) = open_video(path), _FRAME_SIZE
    row = Image.new("RGB", (_FRAMES * width + _WORDS_WIDTH, height + 6), "white")
    times = midpoints(min(_FRAMES, len(video.timestamps)), video.duration)
    for n, picture in enumerate(video.pictures(times)):
        picture.thumbnail((width - 4, height))
        row.paste(picture, (n * width, 0))
    lines = [_clip(path), *(textwrap.fill(f"{n}. {text}", 54) for n, text in enumerate(texts, 1))]
    font = ImageFont.load_default(19)
    ImageDraw.Draw(row).text((_FRAMES * width + 6, 4), "\n".join(lines), "black", font)
    return np.asarray(row)


def marks(said: Said, judged: Judged, column: str) -> np.ndarray:
    """100 for each caption that has a yes in that column, and otherwise 0."""
    return np.array([100 * (judged[pair][column] == "yes") for pair in said.items()])


def print_shares(systems: Mapping[str, Said], judged: Judged, kinds: Mapping[str, str]) -> None:
    print("| system | clips | nothing false | names the subject | both |\n|---|---|---|---|---|")
    for name, said in systems.items():
        true, named = (marks(said, judged, column) for column in ("nothing_false", "subject"))
        for kind in ("all", *sorted(set(kinds.values()))):
            among = np.array([kind in ("all", kinds[clip]) for clip in said])
            shares = (str(interval(x[among])) for x in (true, named, np.minimum(true, named)))
            print(f"| {name} | {kind}: {among.sum()} | {' | '.join(shares)} |")


def print_calibration(name: str, said: Said, judged: Judged) -> None:
    confidence = np.array([caption.confidence for caption in said.values()])
    true, band = marks(said, judged, "nothing_false"), np.digitize(confidence, _CONFIDENCES)
    print(f"\n| {name}: confidence | captions | mean | nothing false |\n|---|---|---|---|")
    for n in np.unique(band):
        among, span = band == n, f"{_CONFIDENCES[n - 1]:.1f} to {_CONFIDENCES[n]:.1f}"
        means = f"{confidence[among].mean():.2f} | {true[among].mean():.0f}%"
        print(f"| {span} | {among.sum()} | {means} |")


def _clip(video: Path) -> str:
    return video.name.partition(".")[0]


def _table(path: Path) -> list[dict[str, str]]:
    lines = (line for line in path.read_text().splitlines() if not line.startswith("#"))
    return list(csv.DictReader(lines, delimiter="\t", quoting=csv.QUOTE_NONE))


def main(folder: Path, work: Path, use: str) -> None:
    rows = [row for row in _table(CLIPS) if row["use"] == use]
    videos = [folder / row["file"] for row in rows]
    kinds = {_clip(video): row["kind"] for video, row in zip(videos, rows, strict=True)}
    work.mkdir(parents=True, exist_ok=True)
    systems = {}
    for name, flags in SYSTEMS.items():
        said = captions(videos, work / f"{name}.jsonl", *flags)
        systems[name] = {_clip(Path(video)): caption for video, caption in said.items()}
    judged = {(row["clip"], row["caption"]): row for row in _table(JUDGEMENTS)}

    waiting = {}
    for clip, video in zip(kinds, videos, strict=True):
        texts = {said[clip] for said in systems.values() if clip in said}
        new = sorted(text for text in texts if (clip, text) not in judged)
        if new:
            waiting[video] = random.Random(clip).sample(new, len(new))
    if waiting:
        return ask_for_judgements(waiting, work)

    fast, slow = systems["plain"], systems["describer"]
    # Put together from the other two, as the flag would, to save the time.
    asked = {clip: slow[clip] for clip, said in fast.items() if said.is_unsure}
    print(f"--describer-if-unsure asks the describer about {len(asked)} of {len(fast)}")
    checked, unchecked = (
        marks(systems[name], judged, "nothing_false")
        for name in ("describer", "describer-unchecked")
    )
    print(f"Choosing by fit adds {interval(checked - unchecked)} to the describer's true captions")
    print_shares(systems | {"describer-if-unsure": fast | asked}, judged, kinds)
    for name, said in systems.items():
        print(f"\n{name}: {np.mean([len(one.split()) for one in said.values()]):.1f} words")
        if not name.startswith("describer"):  # It has no confidence.
            print_calibration(name, said, judged)


if __name__ == "__main__":
    flags = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    flags.add_argument("folder", type=Path, metavar="FOLDER")
    flags.add_argument("work", type=Path, metavar="WORK")
    flags.add_argument("--use", choices=("report", "tune"), default="report")
    given = flags.parse_args()
    main(given.folder, given.work / given.use, given.use)
