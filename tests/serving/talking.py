"""Small videos with sound and subtitle tracks, and a voice to speak in them."""

import functools
import io
from fractions import Fraction

import av
import numpy as np

from pipeline.errors import MissingError
from tests.conftest import unavailable
from tracks.narration.voice import DEFAULT_VOICE, Voice

RATE = 22_050


@functools.cache
def voice():
    try:
        return Voice(DEFAULT_VOICE)
    except MissingError as error:
        unavailable(str(error))


@functools.cache
def spoken(text):
    return 0.5 * voice().say(text)


def soundtrack(seconds, lines=(), hum=0.0):
    """Samples in which each (second, text) of `lines` is spoken, over a tone of amplitude `hum`."""
    samples = hum * np.sin(np.arange(round(seconds * RATE)) * 2 * np.pi * 100 / RATE)
    for start, text in lines:
        samples[round(start * RATE) :][: len(spoken(text))] += spoken(text)
    return samples.astype(np.float32)


def srt(*cues):
    """SubRip of (start, end, text), within the first minute."""
    return "".join(
        f"{n}\n00:00:{start:06.3f} --> 00:00:{end:06.3f}\n".replace(".", ",") + f"{text}\n\n"
        for n, (start, end, text) in enumerate(cues, 1)
    )


def write(path, seconds, sounds=(), subtitles=(), sound_from=0.0):
    """A video with B-frames, 5 a second. `subtitles` are (SubRip, language, disposition)."""
    sources = [av.open(io.BytesIO(text.encode()), "r", "srt") for text, _, _ in subtitles]
    with av.open(str(path), "w") as output:
        if seconds:
            pictures = output.add_stream("libx264", 5, {"bf": "2", "b_strategy": "0", "g": "20"})
            pictures.width = pictures.height = 32
        codec = "pcm_s16le" if path.suffix == ".wav" else "aac"
        tracks = [output.add_stream(codec, RATE, layout="mono") for _ in sounds]
        texts = [output.add_stream_from_template(source.streams[0], True) for source in sources]
        for text, (_, language, disposition) in zip(texts, subtitles, strict=True):
            text.metadata["language"], text.disposition = language, disposition
        for n in range(round(seconds * 5)):
            picture = np.full((32, 32, 3), 3 * n % 256, np.uint8)
            output.mux(pictures.encode(av.VideoFrame.from_ndarray(picture)))
        if seconds:
            output.mux(pictures.encode())
        for track, samples in zip(tracks, sounds, strict=True):
            frame = av.AudioFrame.from_ndarray(samples[None], "fltp", "mono")
            frame.sample_rate, frame.time_base = RATE, Fraction(1, RATE)
            frame.pts = round(sound_from * RATE)
            output.mux([*track.encode(frame), *track.encode()])
        for text, source in zip(texts, sources, strict=True):
            for packet in (packet for packet in source.demux() if packet.size):
                packet.stream = text
                output.mux(packet)
    return path
