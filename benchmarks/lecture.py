"""The time and peak memory of `cutline describe` and `cutline index` on a lecture.

    python -m benchmarks.lecture [VIDEO] [--minutes 10 100] [--commands describe fast index]

VIDEO is cut or repeated to each length, without its subtitles. By default it is a generated talk.
`fast` is `describe --fast`, to an HTML page.
Each command starts with no track made, and with its models downloaded and converted.
"""

import argparse
import os
import re
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import av
import numpy as np
import psutil

from benchmarks.talks import make_talk
from benchmarks.topics import topics_for
from pipeline.cache import cache_home
from tracks.media import probe

_TRACK_BEGINS = re.compile(r": (\w+) \(\d of \d\)$", re.MULTILINE)


def repeated(source: Path, target: Path, seconds: float) -> None:
    """Copies the packets, from the start again as often as it takes."""
    length = probe(source).duration + 0.2  # The pause keeps the sound's packets from overlapping.
    with av.open(str(target), "w") as output:
        with av.open(str(source)) as first:
            kept = first.streams.video[0], first.streams.audio[0]
            copies = {stream.index: output.add_stream_from_template(stream) for stream in kept}
        for turn in range(int(seconds // length) + 1):
            with av.open(str(source)) as container:
                for packet in container.demux([container.streams[index] for index in copies]):
                    shift = round(turn * length / packet.time_base)
                    if packet.size and (packet.dts + shift) * packet.time_base < seconds:
                        packet.pts, packet.dts = packet.pts + shift, packet.dts + shift
                        packet.stream = copies[packet.stream.index]
                        output.mux(packet)


def measured(arguments: list[object], home: Path) -> tuple[dict[str, float], float, float]:
    """CPU seconds by stage, seconds on the clock, and the peak gigabytes, children included."""
    home.mkdir()
    for models in cache_home().iterdir():
        if models.name != "tracks":
            (home / models.name).symlink_to(models)
    command = [sys.executable, "-m", "cutline", *map(str, arguments)]
    began, peak, starts = time.perf_counter(), 0, {"start": 0.0}
    with (log := home / "stderr.txt").open("w") as stderr:
        environment = {**os.environ, "CUTLINE_CACHE": str(home)}
        process = psutil.Popen(command, env=environment, stderr=stderr)
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        with suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(member.memory_info().rss for member in family))
            for track in _TRACK_BEGINS.findall(log.read_text()):
                starts.setdefault(track, sum(process.cpu_times()[:4]))
        time.sleep(0.5)
    _, status, usage = ended
    assert status == 0, log.read_text()
    seconds = np.diff([*starts.values(), usage.ru_utime + usage.ru_stime])
    peak = max(peak, usage.ru_maxrss * 1024)
    return dict(zip(starts, seconds, strict=True)), time.perf_counter() - began, peak / 1e9


def report(video: Path, minutes: float, commands: list[str], folder: Path) -> None:
    lecture = folder / "videos" / "lecture.mp4"
    lecture.parent.mkdir(parents=True)
    repeated(video, lecture, 60 * minutes)
    calls = {
        "describe": ["describe", lecture, "--output", folder / "transcript.txt"],
        "fast": ["describe", lecture, "--fast", "--output", folder / "transcript.html"],
        "index": ["index", lecture.parent, "--index", folder / "index"],
    }
    for name in commands:
        stages, wall, gigabytes = measured(calls[name], folder / f"cache-{name}")
        cpu = sum(stages.values())
        print(
            f"{name}, {minutes:g} min: {cpu:.0f} CPU s ({60 * minutes / cpu:.1f} s of video each), "
            f"{wall:.0f} s on the clock ({60 * minutes / wall:.1f} times), {gigabytes:.2f} GB",
            *(
                f"\n  {stage}: {seconds:.0f}"
                for stage, seconds in stages.items()
                if len(stages) > 1
            ),
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", type=Path, nargs="?")
    parser.add_argument("--minutes", type=float, nargs="+", default=[10, 100])
    parser.add_argument("--commands", nargs="+", default=["describe", "index"])
    parser.add_argument("--keep", type=Path, metavar="DIR", help="leave what was made there")
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if flags.video is None:
            flags.video = Path(scratch, "talk.mp4")
            make_talk(flags.video, topics_for(0, 6), rate=25)
        for length in flags.minutes:
            report(flags.video, length, flags.commands, Path(flags.keep or scratch, f"{length:g}"))
