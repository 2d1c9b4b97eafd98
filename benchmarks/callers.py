"""Makes one call of the Python API or of a new server's route, for `benchmarks.commands` to time.

python -m benchmarks.callers {caption,describe,/ROUTE} VIDEO
"""

import sys
from pathlib import Path

import cutline
from benchmarks.cancel import call
from serving.server.background import BackgroundServer

if __name__ == "__main__":
    what, video = sys.argv[1], Path(sys.argv[2])
    if what == "caption":
        print(cutline.load().caption(video))
    elif what == "describe":
        print(cutline.describe(video, fast=True))
    else:
        with BackgroundServer() as server:
            print(call("POST", server.url + what, video.read_bytes()))
