"""Runs every command under strace, and lists each address beyond this machine that it calls.

python -m benchmarks.privacy VIDEO

VIDEO is a short one with speech and writing. The networks must have been downloaded. Each command
has an empty home folder, and any file that it leaves there is listed too. Workers are followed.
"""

import argparse
import ipaddress
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from huggingface_hub.constants import HF_HOME

from cutline.cli import COMMANDS
from pipeline.home import cache_home
from pipeline.telemetry import OPT_OUTS
from preprocessing.datasets import shapes

SHAPES = "--dataset=shapes --data-dir=shapes"
CALLS = (
    "doctor",
    "recipes",
    f"inspect {SHAPES}",
    f"preprocess {SHAPES}",
    f"train {SHAPES} --job-dir=job --epochs=1 --units=8",
    f"reproduce boundary {SHAPES} --job-dir=table --epochs=1 --seeds=1 --rows lstm",
    "evaluate --predictions=said.csv --references=said.csv",
    "report job",
    "boundaries --job-dir=job",
    "export --job-dir=job",
    "push --job-dir=job --model-base-path=models",
    "push --job-dir=job --model-base-path=models",
    "rollback --model-base-path=models",
    "caption videos/a.mp4",
    "label videos --output=labels.csv --captions=1",
    "index videos --workers=2",
    "describe videos/a.mp4 --fast --narrate=narrated.mkv",
    "search ferry",
    "catalogue",
    "ask 'What is said?'",
    "mcp",
)
# The server's worker describes the video, and `query` calls it.
SERVE_AND_QUERY = """
import subprocess, sys, urllib.request
from serving.server.background import BackgroundServer
with BackgroundServer("--model-base-path=models") as server:
    video, kind = open("videos/a.mp4", "rb").read(), {"Content-Type": "application/octet-stream"}
    urllib.request.urlopen(urllib.request.Request(f"{server.url}/describe", video, kind)).read()
    query = [sys.executable, "-m", "cutline", "query", "videos/a.mp4", f"--target={server.target}"]
    subprocess.run(query, check=True)
"""


def watch(arguments: list[str], work: Path) -> list[str]:
    """Returns what Python did with these arguments that it should not have."""
    home, trace = Path(tempfile.mkdtemp(dir=work)), work / "trace"
    env = {k: v for k, v in os.environ.items() if k not in OPT_OUTS and not k.startswith("XDG_")}
    env |= {"HOME": str(home), "HF_HOME": HF_HOME, "CUTLINE_DATA": str(work / "data")}
    env |= {"CUTLINE_CACHE": str(work / "cache")}
    strace = ["strace", "-f", "--seccomp-bpf", "-o", trace, "-e", "connect,sendto,sendmsg,sendmmsg"]
    done = subprocess.run(
        [*strace, sys.executable, *arguments], cwd=work, env=env, input=b"", capture_output=True
    )
    called = re.findall(r'(?:inet_addr\(|AF_INET6, )"([^"]+)"', trace.read_text())
    addresses = {ipaddress.ip_address(one.removeprefix("::ffff:")) for one in called}
    found = [f"called {one}" for one in addresses if not (one.is_loopback or one.is_unspecified)]
    files = (path.relative_to(home) for path in home.rglob("*") if path.is_file())
    settings = "keras.json", "matplotlib", "fontconfig"  # Defaults and lists of fonts.
    found += [f"wrote ~/{path}" for path in files if not set(path.parts) & set(settings)]
    return found + [f"failed: {done.stderr.decode()[-300:]}"] * bool(done.returncode)


def main(video: Path, work: Path) -> int:
    unwatched = COMMANDS.keys() - {call.split()[0] for call in CALLS} - {"serve", "query"}
    assert not unwatched, f"add a call of {unwatched}"
    shapes.generate(work / "shapes", {"train": 16, "val": 5, "test": 3})
    (work / "videos").mkdir()
    shutil.copy(video, work / "videos/a.mp4")
    (work / "said.csv").write_text("video,caption\na,a dog runs\nb,a cat sleeps\n")
    (work / "cache").mkdir()
    (work / "cache/converted").symlink_to(cache_home() / "converted")
    runs = [(call, ["-m", "cutline", *shlex.split(call)]) for call in CALLS]
    faults = 0
    for name, arguments in [*runs, ("serve and query", ["-c", SERVE_AND_QUERY])]:
        found = watch(arguments, work)
        faults += len(found)
        print(f"{name.split(' -')[0]}: {'; '.join(found) or 'nothing'}", flush=True)
    return 1 if faults else 0


if __name__ == "__main__":
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("video", type=Path)
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(flags.parse_args().video, Path(scratch)))
