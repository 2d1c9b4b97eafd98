"""The peer's side of the describer's benchmark: `transformers`' own model and search."""

import time
from pathlib import Path
from typing import Any

import torch
from transformers import SmolVLMForConditionalGeneration

from benchmarks.peer.timing import DEVICE
from preprocessing.video.sampling import Sampling, pixels
from serving.captioning.describer.chat import Chat
from serving.captioning.describer.checkpoint import Checkpoint
from serving.captioning.describer.question import FRAMES, SENTENCE

_started: dict[str, Any] = {}


def start(name: str, video: Path) -> str:
    """Loads the model in whichever type captions a frame of `video` sooner, and returns that."""
    checkpoint = Checkpoint.named(name)
    folder = checkpoint.files.file("model.safetensors").parent
    _started.update(chat=Chat(checkpoint), size=checkpoint.sizes.pixels)
    tried = []
    for kind in torch.float32, torch.bfloat16:
        model = SmolVLMForConditionalGeneration.from_pretrained(folder, dtype=kind)
        _started["model"] = model.to(DEVICE)
        caption(video, frames=1, most_tokens=2)
        began = time.perf_counter()
        caption(video, frames=1, most_tokens=4)
        tried.append((time.perf_counter() - began, model))
    _started["model"] = min(tried, key=lambda pair: pair[0])[1]
    return str(_started["model"].dtype).removeprefix("torch.")


@torch.inference_mode()
def caption(video: Path, frames: int = FRAMES, most_tokens: int = SENTENCE.most_tokens) -> str:
    model, chat = _started["model"], _started["chat"]
    images = torch.from_numpy(pixels(Sampling(_started["size"], frames).sample(video))) / 127.5 - 1
    prompt = torch.from_numpy(chat.prompt(SENTENCE, len(images))).long()[None].to(DEVICE)
    ids = model.generate(
        input_ids=prompt,
        attention_mask=torch.ones_like(prompt),
        pixel_values=images.permute(0, 3, 1, 2)[None].to(DEVICE, model.dtype),
        max_new_tokens=most_tokens,
        eos_token_id=chat.endings(SENTENCE).nonzero()[0].tolist(),
        use_cache=True,
    )
    text: str = chat.text(ids[0, prompt.shape[1] :].tolist(), SENTENCE, True)
    return text
