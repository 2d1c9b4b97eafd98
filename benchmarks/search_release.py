"""Search by picture and by exact words, beside another checkout's, with talks in the index.

Both are given the same vectors: of the queries, and of the key frames that the packaged model reads
in each MSR-VTT test video of VIDEOS. A video's query is one of people's captions. SUBTITLES is as
for benchmarks.questions.
"""

import argparse
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np

from benchmarks.questions import SCENE_SECONDS, talks_for
from benchmarks.retrieval import captions_of, print_recalls
from preprocessing.vectors import unit
from serving.captioning.engine import LocalModel
from serving.library import pictures

HERE = Path(__file__).parents[1]
PHRASES = 200
# What each checkout runs. `put` and `Catalogue` are the same in both.
SEARCHER = """
import pickle, sys
from unittest import mock
from preprocessing.backbones.picture_text import PictureText
from serving.library.searching import Catalogue
from tests.serving.indexes import put

index, videos, vectors = pickle.load(sys.stdin.buffer)
present = [video.path.name for video in Catalogue(index).videos()] if index.exists() else []
for name, (shown, seconds, tracks) in videos.items():
    if name not in present:
        put(index, name, shown, seconds, **tracks)
real = PictureText.sentences
given = lambda self, texts: [vectors[t] if t in vectors else real(self, [t])[0] for t in texts]
with mock.patch.object(PictureText, "sentences", given), Catalogue(index) as opened:
    found = {t: [(m.video.name, m.start, m.end) for m in opened.search(t, 30)] for t in vectors}
pickle.dump(found, sys.stdout.buffer)
"""


def frames_of(video: Path, kept: Path) -> np.ndarray:
    if not (file := kept / f"{video.stem}.npy").exists():
        (streams,) = LocalModel()._encoder.encode_videos([video])
        np.save(file, unit(np.unique(streams["appearance"], axis=0)))
    return np.load(file)


def searched(checkout: Path, *job: object) -> dict[str, list[tuple[str, float, float]]]:
    env = {**os.environ, "PYTHONPATH": str(checkout)}
    command = [sys.executable, "-P", "-c", SEARCHER]
    return pickle.loads(subprocess.check_output(command, input=pickle.dumps(job), env=env))


def main(data: Path, videos: Path, subtitles: Path, checkout: Path, folder: Path) -> None:
    (kept := folder / "frames").mkdir(parents=True, exist_ok=True)
    contents = {video.stem: (frames_of(video, kept), 5, {}) for video in sorted(videos.iterdir())}
    captions = {name: own[1] for name, own in captions_of(data, [*contents]).items()}
    lines = []
    for name, cues in talks_for("report", subtitles).items():
        blank = np.zeros((int(cues[-1].end / SCENE_SECONDS) + 1, pictures.WIDTH))
        contents[name] = blank, SCENE_SECONDS, {"speech": [(c.start, c.end, c.text) for c in cues]}
        lines += [(name, cue) for cue in cues if len(cue.text.split()) > 6]
    chosen = (lines[n] for n in np.random.default_rng(0).choice(len(lines), PHRASES, replace=False))
    phrases = [(" ".join(cue.text.split()[1:6]), name, cue.start) for name, cue in chosen]
    texts = [*captions.values(), *(text for text, *_ in phrases)]
    vectors = {text: pictures.text_vector(text) for text in texts}
    places = {}
    for label, code in ("other", checkout), ("this", HERE):
        found = searched(code, folder / label, contents, vectors)
        ranked = ([*dict.fromkeys(name for name, *_ in found[text])] for text in captions.values())
        pairs = zip(ranked, captions, strict=True)
        places[label] = np.array([[*names, *[None] * 30, own].index(own) for names, own in pairs])
        firsts = ((found[text][0], name, time) for text, name, time in phrases)
        right = sum(one[0] == name and one[1] <= time < one[2] for one, name, time in firsts)
        print(f"{label}: {right} of {PHRASES} phrases of five words are first", flush=True)
    print_recalls(places, 1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds MSR-VTT's annotations")
    parser.add_argument("videos", type=Path)
    parser.add_argument("subtitles", type=Path)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("folder", type=Path, help="where vectors and the two indexes are kept")
    main(**vars(parser.parse_args()))
