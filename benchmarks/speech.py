"""The speech track's word error rate beside faster-whisper's own, and its words on music and noise.

    python -m benchmarks.speech WORK READERS --seconds 600 --wordless MUSIC...

READERS is a part of LibriSpeech. The manual's are the three readers of train-clean-100 in the
GitHub repository Walleclipse/Deep_Speaker-speaker_recognition_system.

Each recording joins one reader's sentences, in order. What each system heard is kept in WORK, so
a second run goes on from there. The first readers are for reporting; choose settings on others,
with --skip.
"""

import argparse
import functools
import json
import re
import time
import wave
from collections.abc import Callable, Iterator
from pathlib import Path

import faster_whisper
import jiwer
import numpy as np

from tracks.speech.checkpoints import DEFAULT_MODEL, Checkpoint

RATE = 16_000
# LibriSpeech spells these out. Numbers are left as they are, and count against both systems.
_SPELLED = {"mr": "mister", "mrs": "missus", "dr": "doctor", "st": "saint"}


def words_of(text: str) -> str:
    words = re.findall(r"[\w']+", text.lower().replace("\u2019", "'"))
    return " ".join(_SPELLED.get(word, word.strip("'")) for word in words)


def write_wav(path: Path, samples: np.ndarray) -> Path:
    if path.exists():
        return path
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
        file.writeframes((np.clip(samples, -1, 1) * 32767).astype("<i2").tobytes())
    return path


def recording(reader: Path, seconds: float, work: Path) -> tuple[Path, str]:
    """At least `seconds` of one reader, and people's transcript of it."""
    parts, said = [], []
    for transcript in sorted(reader.glob("*/*.trans.txt")):
        for line in transcript.read_text().splitlines():
            if sum(map(len, parts)) < seconds * RATE:
                name, text = line.split(" ", 1)
                parts.append(faster_whisper.decode_audio(str(transcript.parent / f"{name}.flac")))
                said.append(text)
    return write_wav(work / f"{reader.name}.wav", np.concatenate(parts)), " ".join(said)


def noises(work: Path) -> Iterator[Path]:
    """Half a minute each of silence, of white, pink and brown noise, and of mains hum."""
    count = 30 * RATE
    spectrum = np.fft.rfft(np.random.default_rng(0).normal(size=count))
    for name, slope in {"white": 0, "pink": 0.5, "brown": 1}.items():
        noise = np.fft.irfft(spectrum / np.arange(20, len(spectrum) + 20) ** slope)
        yield write_wav(work / f"{name}.wav", 0.1 * noise / noise.std())
    phase = 2 * np.pi * 50 * np.arange(count) / RATE
    yield write_wav(work / "hum.wav", sum(0.1 / n * np.sin(n * phase) for n in range(1, 9)))
    yield write_wav(work / "silence.wav", np.zeros(count))


def cutline(model: str) -> Callable[[Path], str]:
    from tracks.speech.maker import SpeechMaker

    maker = SpeechMaker(model, subtitles=False)
    return lambda path: " ".join(cue.text for cue in maker.make(path, {}, ()))


def peer(model: str) -> Callable[[Path], str]:
    """With its defaults: five beams, the text so far as a prompt, and no times of words."""
    whisper = faster_whisper.WhisperModel(str(Checkpoint(model).folder()), "cpu")
    return lambda path: "".join(segment.text for segment in whisper.transcribe(str(path))[0])


SYSTEMS = {"cutline": cutline, "faster-whisper": peer}


@functools.cache
def loaded(system: str, model: str) -> Callable[[Path], str]:
    return SYSTEMS[system](model)


def heard(system: str, path: Path, flags: argparse.Namespace) -> dict:
    kept = flags.work / f"{path.stem}.{system}.{flags.model}.json"
    if not kept.exists():
        listen, began = loaded(system, flags.model), time.process_time()
        found = {"text": listen(path), "cpu": time.process_time() - began}
        seconds = len(faster_whisper.decode_audio(str(path))) / RATE
        kept.write_text(json.dumps({**found, "seconds": seconds}))
    return json.loads(kept.read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("librispeech", type=Path)
    parser.add_argument("--wordless", type=Path, nargs="+", default=[], help="files without speech")
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--readers", type=int, default=15)
    parser.add_argument("--skip", type=int, default=0, help="readers to pass over")
    parser.add_argument("--seconds", type=float, default=120, help="of each reader")
    parser.add_argument("--systems", nargs="+", choices=SYSTEMS, default=list(SYSTEMS))
    flags = parser.parse_args()
    flags.work.mkdir(parents=True, exist_ok=True)
    readers = sorted(flags.librispeech.iterdir())[flags.skip :][: flags.readers]
    recordings = dict(recording(reader, flags.seconds, flags.work) for reader in readers)
    said = [words_of(text) for text in recordings.values()]
    for system in flags.systems if readers else []:
        runs = [heard(system, path, flags) for path in recordings]
        rate = jiwer.wer(said, [words_of(run["text"]) for run in runs])
        minutes, cpu = sum(run["seconds"] for run in runs) / 60, sum(run["cpu"] for run in runs)
        print(
            f"{system}: {rate:.2%} of {len(' '.join(said).split()):,} words wrong in "
            f"{minutes:.1f} minutes; {cpu / minutes:.1f} CPU seconds a minute"
        )
    for path in [*flags.wordless, *noises(flags.work)] if flags.wordless else []:
        run = heard("cutline", path, flags)
        print(f"{path.name}: {run['seconds']:.0f} s, {len(run['text'].split())} words", run["text"])


if __name__ == "__main__":
    main()
