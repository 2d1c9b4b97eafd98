"""Recall and precision of captions, on clips from outside MSVD and MSR-VTT.

Recall is the share of a clip's key facts that its caption tells, and precision the share of stated
facts that are true. FOLDER has the files of truth_clips.tsv. Each WORK/NAME.jsonl is one system's
captions, as `cutline caption --output` writes them, so a release's can be put there too.

Captions that truth_judgements.tsv lacks are listed in WORK/to-judge.txt, shuffled and unnamed, and
their clips are drawn in WORK/sheets. Give those and truth_rules.md to a judge who has not seen the
code, add the answer to the judgements, and run this again for the figures.
"""

import argparse
import csv
import json
import random
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from cutline import cli
from preprocessing.video import open_video
from tracks.cues import UNSURE_BELOW, Caption
from tracks.models import Clip

CLIPS = Path(__file__).with_name("truth_clips.tsv")
JUDGEMENTS = Path(__file__).with_name("truth_judgements.tsv")
_FRAMES, _FRAME_SIZE, _CLIPS_ON_A_SHEET = 4, (384, 240), 5
_CONFIDENCES = (0, UNSURE_BELOW, 0.7, 0.9, 1.001)
Row = Mapping[str, str]
Said = Mapping[str, Caption]


def table(path: Path) -> list[dict[str, str]]:
    lines = (line for line in path.read_text().splitlines() if not line.startswith("#"))
    return list(csv.DictReader(lines, delimiter="\t", quoting=csv.QUOTE_NONE))


def clips_for(use: str) -> dict[str, Row]:
    return {_name(row["file"]): row for row in table(CLIPS) if row["use"] == use}


def caption(folder: Path, clips: Mapping[str, Row], output: Path, *flags: str) -> None:
    """Captions the clips that `output` does not have yet."""
    output.parent.mkdir(parents=True, exist_ok=True)
    if not output.exists() or _read(output).keys() < clips.keys():
        videos = [str(folder / row["file"]) for row in clips.values()]
        assert cli.main(["caption", *videos, "--output", str(output), *flags]) == 0


def report(folder: Path, clips: Mapping[str, Row], work: Path) -> None:
    """Prints the figures of every system in `work`, or else asks for the missing judgements."""
    systems = {path.stem: _read(path) for path in sorted(work.glob("*.jsonl"))}
    texts = {clip: [said[clip] for said in systems.values()] for clip in clips}
    if not (counts := judged(folder, clips, texts, work)):
        return

    kinds = np.array([row["kind"] for row in clips.values()])
    facts = [len(row["facts"].split(";")) for row in clips.values()]
    first = None
    print("| system | clips | recall | precision | nothing false | words |\n" + "|---" * 6 + "|")
    for n, (name, said) in enumerate(systems.items()):
        told, true, false = np.array([counts[clip][n] for clip in clips]).T
        words = np.array([len(said[clip].split()) for clip in clips])
        for kind in dict.fromkeys(["all", *sorted(kinds)]):
            among = (kinds == kind) | (kind == "all")
            shares = (told, np.array(facts)), (true, true + false), (false == 0, among)
            figures = " | ".join(_share(part[among], whole[among]) for part, whole in shares)
            print(f"| {name} | {kind}: {among.sum()} | {figures} | {words[among].mean():.1f} |")
        if first is None:
            first = told
        else:
            gain = _share(told - first, np.array(facts))
            print(f"| | recall less the first system's | {gain} | | | |")
        confidences = [said[clip].confidence for clip in clips]
        if None not in confidences:
            _print_calibration(np.array(confidences), false == 0)


def judged(
    folder: Path, clips: Mapping[str, Row], texts: Mapping[str, Sequence[str]], work: Path
) -> dict[str, np.ndarray] | None:
    """Returns each clip's [texts, 3] of facts told, true and false, or else asks for the rest."""
    known = {
        (row["clip"], row["caption"]): [int(row[n]) for n in ("told", "true", "false")]
        for row in table(JUDGEMENTS)
    }
    new = {clip: sorted({t for t in texts[clip] if (clip, t) not in known}) for clip in clips}
    if any(new.values()):
        _ask_for_judgements(folder, clips, {clip: own for clip, own in new.items() if own}, work)
        return None
    return {clip: np.array([known[clip, text] for text in texts[clip]]) for clip in clips}


def _share(parts: np.ndarray, wholes: np.ndarray) -> str:
    """The ratio of the sums, with its 95% interval over clips."""
    drawn = np.random.default_rng(0).integers(len(parts), size=(5000, len(parts)))
    low, high = np.percentile(parts[drawn].sum(1) / wholes[drawn].sum(1), [2.5, 97.5])
    return f"{parts.sum() / wholes.sum():.1%} [{100 * low:.0f}, {100 * high:.0f}]"


def _print_calibration(confidences: np.ndarray, is_true: np.ndarray) -> None:
    bands = np.digitize(confidences, _CONFIDENCES)
    for n in np.unique(bands):
        among, span = bands == n, f"{_CONFIDENCES[n - 1]:.1f} to {_CONFIDENCES[n]:.1f}"
        print(f"| | confidence {span}: {among.sum()} | | | {is_true[among].mean():.0%} | |")


def _ask_for_judgements(
    folder: Path, clips: Mapping[str, Row], waiting: Mapping[str, Sequence[str]], work: Path
) -> None:
    (work / "sheets").mkdir(exist_ok=True)
    names = list(waiting)
    for first in range(0, len(names), _CLIPS_ON_A_SHEET):
        rows = [_frames(folder / clips[c]["file"]) for c in names[first:][:_CLIPS_ON_A_SHEET]]
        Image.fromarray(np.concatenate(rows)).save(work / "sheets" / f"{names[first]}.png")
    with (work / "to-judge.txt").open("w") as file:
        for clip, texts in waiting.items():
            print(f"{clip}, key facts: {clips[clip]['facts']}", file=file)
            for text in random.Random(clip).sample(texts, len(texts)):
                print(f"    {text}", file=file)
    print(f"Captions of {len(waiting)} clips are still to be judged: see {work / 'to-judge.txt'}")


def _frames(path: Path) -> np.ndarray:
    width, height = _FRAME_SIZE
    row = Image.new("RGB", (_FRAMES * width, height + 6), "white")
    for n, picture in enumerate(open_video(path).pictures(Clip(path).times(_FRAMES), reduced=True)):
        picture.thumbnail((width - 4, height))
        row.paste(picture, (n * width, 0))
    font = ImageFont.load_default(20)
    ImageDraw.Draw(row).text(
        (4, 2), _name(path.name), "yellow", font, stroke_width=2, stroke_fill=0
    )
    return np.asarray(row)


def _name(file: str) -> str:
    return Path(file).name.partition(".")[0]


def _read(path: Path) -> Said:
    lines = map(json.loads, path.read_text().splitlines())
    return {_name(e["video"]): Caption(e["caption"], confidence=e.get("confidence")) for e in lines}


if __name__ == "__main__":
    flags = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    flags.add_argument("folder", type=Path, metavar="FOLDER")
    flags.add_argument("work", type=Path, metavar="WORK")
    flags.add_argument("--use", choices=("report", "tune"), default="report")
    given = flags.parse_args()
    chosen = clips_for(given.use)
    caption(given.folder, chosen, given.work / "packaged.jsonl")
    caption(given.folder, chosen, given.work / "describer.jsonl", "--describer")
    report(given.folder, chosen, given.work)
