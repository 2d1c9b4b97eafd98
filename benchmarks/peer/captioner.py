"""The packaged model by PyAV, `transformers` and PyTorch. Run it with a video to caption."""

import functools
import io
import json
import sys
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import av
import numpy as np
import torch
from PIL import Image
from safetensors.numpy import load_file
from torch import Tensor
from torch.nn.functional import normalize
from transformers import SiglipVisionModel, logging

from benchmarks.peer.models import Model
from benchmarks.peer.search import END, beam_search

PACKAGED = Path(__file__).parents[2] / "trainer" / "packaged"
SHARPNESS, FLUENCY, REPETITION = 18.0, 0.2, -0.7
logging.set_verbosity_error()  # Or it lists the text tower's weights as unused.


class Grounded(Model):
    def meaning(self, seen: Tensor) -> Tensor:
        w, seen = self.w, normalize(seen, dim=-1)
        centre = w["encoder.bridge.picture_centre"]
        blankness = (normalize(seen - centre, dim=-1) @ w["encoder.blanks"].T).amax(-1)
        weights = torch.sigmoid(40 * (0.8 - blankness)) + 1e-3
        mean = weights @ seen / weights.sum()
        return normalize((mean - centre) @ w["encoder.bridge.from_picture"], dim=0)

    def nearest(self, meaning: Tensor, kinship: float) -> Any:
        vectors, foreign = (self.w[f"encoder.nearest.{name}"] for name in ("vectors", "foreign"))
        return (vectors @ meaning - kinship * foreign).topk(64)

    def encode(self, batch: dict[str, Tensor]) -> Any:
        w, meaning = self.w, batch["meaning"]
        memory = {name: w[f"encoder.nearest.{name}"] for name in ("vectors", "keywords", "shares")}
        likeness, nearest = self.nearest(meaning, 0.04)
        weights = (likeness * w["encoder.nearest.sharpness"].exp()[:, None]).softmax(-1)
        recalled = normalize(weights @ memory["vectors"][nearest], dim=-1)
        shares = weights.mean(0)[:, None] * memory["shares"][nearest]
        words = torch.zeros_like(w["rarity"])
        words.index_add_(0, memory["keywords"][nearest].ravel(), shares.ravel())
        code = torch.cat([meaning, recalled.ravel()]) * len(meaning) ** 0.5
        return 0.5 * self.dense("encoder.video", code), words

    def start(self, video: Any, copies: int) -> tuple[dict[str, Tensor], list[Tensor]]:
        (vector, words), w = video, self.w
        vector = vector + self.dense("decoder.hints", 2 * words @ w["decoder.embedding"])
        bias = w["decoder.word_bias"] + w["decoder.trust"] * torch.log1p(100 * words)
        context = {"video": self.dense("decoder.video", vector[None]), "bias": bias}
        return context, [vector.expand(copies, -1)] * self.layers

    def embed(self, tokens: Tensor) -> Tensor:
        return super().embed(tokens) * self.w["decoder.embedding"].shape[1] ** 0.5

    def logits(self, context: dict[str, Tensor], outputs: Tensor) -> Tensor:
        narrow = self.dense("decoder.narrow", outputs)
        return torch.addmm(context["bias"], narrow, self.w["decoder.embedding"].T)


class Captioner:
    def __init__(self) -> None:
        manifest = json.loads((PACKAGED / "manifest.json").read_bytes())
        self.words, self.options = manifest["vocabulary"], SimpleNamespace(**manifest["decoding"])
        stored = load_file(PACKAGED / "weights.safetensors").items()
        self.model = Grounded({n: w.astype("f") if w.dtype.kind == "f" else w for n, w in stored})
        self.backbone = SiglipVisionModel.from_pretrained("google/siglip2-base-patch16-224").eval()

    @torch.inference_mode()
    def __call__(self, path: Path) -> str:
        pixels = torch.from_numpy(np.stack(frames(path))).permute(0, 3, 1, 2) / 127.5 - 1
        meaning = self.model.meaning(self.backbone(pixels).pooler_output)
        video = self.model.encode({"meaning": meaning})
        (candidates,), (scores,) = beam_search(self.model, video, self.options)
        said = [[self.words[n] for n in ids if n > END] for ids in candidates]
        counted = [[word for word in own if word not in ("a", "an", "the")] for own in said]
        repeats = torch.tensor([len(own) - len(set(own)) for own in counted])
        expected = (self._expected(meaning, candidates) + 1e-3).log()
        return " ".join(said[(expected + FLUENCY * scores + REPETITION * repeats).argmax()])

    def _expected(self, meaning: Tensor, candidates: Tensor) -> Tensor:
        slots, shares, rarity = (
            self.model.w[f"encoder.phrasebook.{name}"] for name in ("slots", "shares", "rarity")
        )
        likeness, nearest = self.model.nearest(meaning, 0.0)
        weighted = (SHARPNESS * likeness).softmax(0)[:, None] * shares[nearest]
        expected = torch.zeros_like(rarity).index_add_(0, slots[nearest].ravel(), weighted.ravel())
        total = torch.zeros(len(candidates))
        for n in range(1, 5):
            grams = candidates.unfold(1, n, 1)
            hashed = functools.reduce(lambda a, b: (7919 * a + b) % len(rarity), grams.unbind(-1))
            hashed = hashed * (grams[..., 0] > END)
            uses, own = (hashed[..., None] == hashed[:, None]).sum(-1), rarity[hashed]
            length = ((own**2 * uses).sum(-1) + 1e-6).sqrt()
            total += (own * expected[hashed] / uses).sum(-1) / length
        return total


def frames(path: Path, wanted: int = 8) -> list[np.ndarray]:
    """The frames that Cutline takes, in one threaded pass that converts no other."""
    with av.open(str(path)) as container:
        stream = container.streams.video[0]
        stream.thread_type = "AUTO"
        count = stream.frames or sum(1 for packet in container.demux(stream) if packet.size)
        container.seek(0)
        numbers, found = [int((n + 0.5) * count / wanted + 1e-6) for n in range(wanted)], []
        for number, frame in enumerate(container.decode(stream)):
            if number in numbers:
                jpeg, small = io.BytesIO(), frame.to_image().resize((224, 224), Image.BICUBIC)
                small.save(jpeg, "JPEG", quality=95, subsampling=0)
                found.append(np.array(Image.open(jpeg)))
            if number == numbers[-1]:
                break
        return found


@functools.cache
def _loaded() -> Captioner:
    return Captioner()


def caption(video: Path) -> str:
    return _loaded()(video)


if __name__ == "__main__":
    print(caption(Path(sys.argv[1])))
