"""Generated talks with slides, whose words and times are known.

    python -m benchmarks.talks FOLDER [--talks N] [--topics N] [--seed N] [--subtitles]

Beside each `talk-SEED.mp4` it writes `talk-SEED.truth.json`, which `Talk.read` reads.
"""

import argparse
import functools
import json
import math
import random
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from benchmarks.topics import Slide, Topic, topics_for
from tracks.cues import Cue, clock

SIZE, LOGO = (1280, 720), "Northwind Institute"
_SAMPLE_RATE, _WORDS_A_SECOND = 22_050, 2.6
_VOICE = ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")
_THEMES = [("#ffffff", "#202020", "#1f4e8c"), ("#14213d", "#f1f1f1", "#fca311")]


@dataclass
class Talk:
    """The truth about a talk. `written` has its headings and bullets, and not the logo."""

    duration: float = 0.0
    said: list[Cue] = field(default_factory=list)
    written: list[Cue] = field(default_factory=list)
    chapters: list[Cue] = field(default_factory=list)

    @classmethod
    def read(cls, video: Path) -> "Talk":
        truth = json.loads(video.with_suffix(".truth.json").read_text("utf-8"))
        duration = truth.pop("duration")
        return cls(duration, **{name: [Cue(**cue) for cue in truth[name]] for name in truth})


def make_talk(
    path: Path, topics: Sequence[Topic], seed: int = 0, voice: bool = True, rate: int = 5
) -> Talk:
    """Writes the video, at `rate` frames a second, and its truth.

    Without `voice` it has no sound, and subtitles beside it hold the speech.
    """
    talk, frames, samples = Talk(), 0, 0
    with av.open(str(path), "w") as output:
        pictures = output.add_stream("libx264", rate, {"preset": "ultrafast", "g": str(10 * rate)})
        pictures.width, pictures.height = SIZE
        sound = output.add_stream("aac", _SAMPLE_RATE, layout="mono") if voice else None
        for picture, speech in _steps(talk, topics, seed, voice):
            frame = av.VideoFrame.from_image(picture).reformat(format="yuv420p")
            while frames < round(talk.duration * rate):
                frame.pts, frame.time_base, frames = frames, Fraction(1, rate), frames + 1
                output.mux(pictures.encode(frame))
            if sound:
                block = av.AudioFrame.from_ndarray(speech[None], "fltp", "mono")
                block.sample_rate, block.pts, samples = _SAMPLE_RATE, samples, samples + len(speech)
                output.mux(sound.encode(block))
        for stream in output.streams:
            output.mux(stream.encode())
    if not voice:
        spans = (f"{clock(cue.start, ',')} --> {clock(cue.end, ',')}" for cue in talk.said)
        cues = enumerate(zip(spans, talk.said, strict=True), 1)
        subtitles = "".join(f"{n}\n{span}\n{cue.text}\n\n" for n, (span, cue) in cues)
        path.with_suffix(".srt").write_text(subtitles, "utf-8")
    path.with_suffix(".truth.json").write_text(json.dumps(asdict(talk)), "utf-8")
    return talk


def draw_slide(heading: str, bullets: Sequence[str], theme: int = 0) -> Image.Image:
    ground, ink, accent = _THEMES[theme % len(_THEMES)]
    picture = Image.new("RGB", SIZE, ground)
    draw, top = ImageDraw.Draw(picture), 180
    draw.text((80, 56), heading, accent, ImageFont.load_default(56))
    for bullet in bullets:
        draw.ellipse((88, top + 17, 98, top + 27), accent)
        for line in textwrap.wrap(bullet, 60):
            draw.text((120, top), line, ink, ImageFont.load_default(34))
            top += 42
        top += 36
    draw.text((1220, 680), LOGO, accent, ImageFont.load_default(24), "rm")
    return picture


def _steps(
    talk: Talk, topics: Sequence[Topic], seed: int, voice: bool
) -> Iterator[tuple[Image.Image, np.ndarray]]:
    """Each state of the screen and the sound that goes with it. `talk` is filled in meanwhile."""
    chance = random.Random(seed)
    for topic in topics:
        began = talk.duration
        for slide in topic.slides:
            appeared = []
            for shown, sentences in enumerate(_shares(slide)):
                appeared.append(talk.duration)
                sound = [_pause(talk, 0.4)]
                for sentence in sentences:
                    speech = _spoken(sentence) if voice else _as_long_as(sentence)
                    start, talk.duration = talk.duration, talk.duration + len(speech) / _SAMPLE_RATE
                    talk.said.append(Cue(start, talk.duration, sentence))
                    sound += [speech, _pause(talk, chance.uniform(0.3, 1.0))]
                sound.append(_pause(talk, max(0.0, appeared[-1] + 3 - talk.duration)))
                yield draw_slide(slide.heading, slide.bullets[:shown], seed), np.concatenate(sound)
            lines = enumerate(zip(appeared, [slide.heading, *slide.bullets], strict=True))
            talk.written += [
                Cue(start, talk.duration, text, details={"heading": n == 0})
                for n, (start, text) in lines
                if text
            ]
        talk.chapters.append(Cue(began, talk.duration, topic.title))


def _shares(slide: Slide) -> list[Sequence[str]]:
    """What is said under the heading alone, and then after each bullet has appeared."""
    steps, count = len(slide.bullets) + 1, len(slide.speech)
    edges = [math.ceil(n * count / steps) for n in range(steps + 1)]
    return [slide.speech[edges[n] : edges[n + 1]] for n in range(steps)]


def _pause(talk: Talk, seconds: float) -> np.ndarray:
    silence = np.zeros(round(seconds * _SAMPLE_RATE), np.float32)
    talk.duration += len(silence) / _SAMPLE_RATE
    return silence


def _as_long_as(sentence: str) -> np.ndarray:
    return np.zeros(round(len(sentence.split()) / _WORDS_A_SECOND * _SAMPLE_RATE), np.float32)


def _spoken(sentence: str) -> np.ndarray:
    chunks = _voice().synthesize(sentence)
    return np.concatenate([chunk.audio_float_array for chunk in chunks]).astype(np.float32) * 0.7


@functools.cache
def _voice():
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from piper import PiperConfig, PiperVoice

    repository, name = _VOICE
    settings = json.loads(Path(hf_hub_download(repository, f"{name}.json")).read_bytes())
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # On a busy machine, more threads only wait for each other.
    session = onnxruntime.InferenceSession(hf_hub_download(repository, name), options)
    return PiperVoice(session, PiperConfig.from_dict(settings))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--talks", type=int, default=1)
    parser.add_argument("--topics", type=int, default=6, help="each lasts about 100 seconds")
    parser.add_argument("--seed", type=int, default=0, help="that of the first talk")
    parser.add_argument("--rate", type=int, default=5, help="frames a second")
    parser.add_argument("--subtitles", action="store_true", help="in place of a voice")
    flags = parser.parse_args()
    flags.folder.mkdir(parents=True, exist_ok=True)
    for seed in range(flags.seed, flags.seed + flags.talks):
        video = flags.folder / f"talk-{seed}.mp4"
        if not video.with_suffix(".truth.json").exists():
            topics = topics_for(seed, flags.topics)
            made = make_talk(video, topics, seed, not flags.subtitles, flags.rate)
            print(f"{video}: {made.duration:.0f} s")
