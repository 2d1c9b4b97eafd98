"""The CPU time and peak memory of commands on real videos, beside another checkout's.

    python -m benchmarks.commands WORK VIDEO... --other CHECKOUT --commands describe index
    python -m benchmarks.commands WORK VIDEO --minutes 1 10 --commands fast

Each command starts with no track made. Run it once on a short video first, so that the models are
downloaded, converted and exported. WORK keeps what each command wrote, and one that has run is not
run again.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import av

from pipeline.cache import cache_home
from tracks.media import probe

HERE = Path(__file__).parents[1]
COMMANDS = {
    "describe": "-m cutline describe {video} --output {work}/notes.html",
    "fast": "-m cutline describe {video} --fast --output {work}/notes.html",
    "json": "-m cutline describe {video} --fast --output {work}/tracks.json",
    "speech": "-m cutline describe {video} --track speech --output {work}/speech.vtt",
    "shots": "-m cutline describe {video} --track shots --output {work}/shots.csv",
    "index": "-m cutline index {video.parent} --index {work}/index",
    "caption": "-m cutline caption {video}",
    "timeline": "-m cutline caption {video} --timeline",
    "python-caption": "-m benchmarks.callers caption {video}",
    "python-describe": "-m benchmarks.callers describe {video}",
    "http-caption": "-m benchmarks.callers /describe?tracks= {video}",
    "http-tracks": "-m benchmarks.callers /describe {video}",
}


def repeated(source: Path, target: Path, seconds: float) -> None:
    """Copies the packets, from the start again as often as it takes."""
    length = probe(source).duration + 0.2  # The pause keeps the sound's packets from overlapping.
    with av.open(str(target), "w") as output:
        with av.open(str(source)) as first:
            kept = first.streams.video[0], *first.streams.audio[:1]
            copies = {stream.index: output.add_stream_from_template(stream) for stream in kept}
        for turn in range(int(seconds // length) + 1):
            with av.open(str(source)) as container:
                for packet in container.demux([container.streams[index] for index in copies]):
                    shift = round(turn * length / packet.time_base)
                    if packet.size and (packet.dts + shift) * packet.time_base < seconds:
                        packet.pts, packet.dts = packet.pts + shift, packet.dts + shift
                        packet.stream = copies[packet.stream.index]
                        output.mux(packet)


def measured(checkout: Path, command: str, video: Path, work: Path) -> tuple[float, float]:
    """Returns the CPU seconds, children included, and the largest process's peak gigabytes."""
    result, cache, alone = work / "result.json", work / "cache", work / "videos" / video.name
    if not result.exists():
        shutil.rmtree(work, ignore_errors=True)
        for folder in cache, alone.parent:
            folder.mkdir(parents=True)
        shutil.copyfile(video, alone)
        for models in "converted", "exports":
            (cache_home() / models).mkdir(parents=True, exist_ok=True)
            (cache / models).symlink_to(cache_home() / models)
        arguments = [word.format(video=alone, work=work) for word in COMMANDS[command].split()]
        environment = {**os.environ, "CUTLINE_CACHE": str(cache), "PYTHONPATH": str(checkout)}
        with (work / "output.txt").open("w") as log:
            process = subprocess.Popen(
                [sys.executable, "-P", *arguments], env=environment, stdout=log, stderr=log
            )
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0, (work / "output.txt").read_text()
        result.write_text(json.dumps([usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e6]))
    return tuple(json.loads(result.read_text()))


def report(command: str, videos: list[Path], checkouts: dict[str, Path], work: Path) -> None:
    totals = dict.fromkeys(checkouts, 0.0)
    for video in videos:
        for name, checkout in checkouts.items():
            folder = work / name / command / video.name
            seconds, gigabytes = measured(checkout, command, video, folder)
            totals[name] += seconds
            print(
                f"{command}, {video.name} ({probe(video).duration:.0f} s), {name}: "
                f"{seconds:.1f} CPU s, {gigabytes:.2f} GB",
                flush=True,
            )
    if "other" in totals:
        print(f"{command}: {totals['this'] / totals['other']:.3f} of the other's time", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("videos", type=Path, nargs="+")
    parser.add_argument("--commands", nargs="+", choices=COMMANDS, default=["describe", "index"])
    parser.add_argument("--other", type=Path, help="a checkout of the release to compare with")
    parser.add_argument("--minutes", type=float, nargs="+", help="repeat each video to so long")
    flags = parser.parse_args()
    flags.work.mkdir(parents=True, exist_ok=True)
    if flags.minutes:
        lengths = [(video, minutes) for video in flags.videos for minutes in flags.minutes]
        flags.videos = [flags.work / f"{video.stem}-{minutes:g}.mp4" for video, minutes in lengths]
        for (source, minutes), target in zip(lengths, flags.videos, strict=True):
            repeated(source, target, 60 * minutes)
    compared = {"other": flags.other, "this": HERE} if flags.other else {"this": HERE}
    for chosen in flags.commands:
        report(chosen, flags.videos, compared, flags.work.absolute())
