"""One frame to one sentence: the describer against llama.cpp, in processor time.

`pip install llama-cpp-python` compiles llama.cpp for this processor. benchmarks/llama_server.py
says how to make MODEL and PROJECTOR, of the same weights. llama.cpp searches greedily, and runs
with flash attention or without, whichever is faster. Cutline runs with the same search, and then
as it does by default, with two sentences and the choice among their drafts. All sides are warm.
"""

import argparse
import base64
import time
from collections.abc import Callable
from pathlib import Path

from llama_cpp import Llama, mtmd_cpp
from llama_cpp.llama_chat_format import MTMDChatHandler

import cutline
from pipeline.parallel import usable_cores
from preprocessing.video.sampling import Sampling
from serving.captioning.describer.question import SENTENCE

Captioner = Callable[[bytes], str]


def llama_cpp(model: Path, projector: Path, flash_attention: bool) -> Captioner:
    llama = Llama(
        str(model),
        chat_handler=MTMDChatHandler(str(projector), verbose=False),
        n_threads=usable_cores(),
        n_threads_batch=usable_cores(),
        flash_attn=flash_attention,
        verbose=False,
    )

    def caption(jpeg: bytes) -> str:
        url = f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"
        picture = {"type": "image_url", "image_url": {"url": url}}
        message = {"role": "user", "content": [picture, {"type": "text", "text": SENTENCE.text}]}
        reply = llama.create_chat_completion(
            [message], temperature=0, max_tokens=SENTENCE.most_tokens, stop=["."]
        )
        return str(reply["choices"][0]["message"]["content"])

    return caption


def skip_the_tile() -> None:
    """llama.cpp would read a frame twice: as its only tile, which is chunk 1, and then whole."""
    chunk = mtmd_cpp.mtmd_input_chunks_get
    mtmd_cpp.mtmd_input_chunks_get = lambda chunks, n: None if n == 1 else chunk(chunks, n)


def seconds(caption: Captioner, jpeg: bytes) -> float:
    began = time.process_time()
    said = caption(jpeg)
    taken = time.process_time() - began
    print(f"  {taken:.2f} s  {said.strip()}", flush=True)
    return taken


def main(model: Path, projector: Path, videos: list[Path]) -> None:
    skip_the_tile()
    first, *frames = (Sampling(512, 1).sample(video)[0] for video in videos)
    peers = [llama_cpp(model, projector, flash_attention) for flash_attention in (True, False)]
    sides = {
        "llama.cpp": min(peers, key=lambda peer: seconds(peer, first)),
        "one sentence": cutline.load(describer=True, beam=1, style="benchmark").caption,
        "by default": cutline.load(describer=True).caption,
    }
    for name in "one sentence", "by default":
        seconds(sides[name], first)
    totals = dict.fromkeys(sides, 0.0)
    for frame in frames:  # They take turns, so that a busy moment slows them alike.
        for name, caption in sides.items():
            totals[name] += seconds(caption, frame)
    for name, total in totals.items():
        print(f"{name}: {total / len(frames):.2f} s a frame, {totals['llama.cpp'] / total:.2f}x")


if __name__ == "__main__":
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("model", type=Path, metavar="MODEL")
    flags.add_argument("projector", type=Path, metavar="PROJECTOR")
    flags.add_argument("videos", nargs="+", type=Path, help="about six; the first is a warm-up")
    main(**vars(flags.parse_args()))
