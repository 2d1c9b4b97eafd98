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
from torch.nn.functional import normalize, pad
from transformers import SiglipVisionModel, logging

from benchmarks.peer.models import Model
from benchmarks.peer.search import END, NEVER, START, allowed, beam_search

PACKAGED = Path(__file__).parents[2] / "trainer" / "packaged"
logging.set_verbosity_error()  # Or it lists the text tower's weights as unused.


class Hybrid(Model):
    def encode(self, batch: dict[str, Tensor]) -> Any:
        w, seen = self.w, normalize(batch["appearance"], dim=-1)
        aligned = (seen - w["encoder.alignment.centre"]) @ w["encoder.alignment.axes"]
        pooled = normalize(normalize(aligned, dim=-1).mean(0), dim=0)
        memory = {name: w[f"encoder.recall.{name}"] for name in ("vectors", "keywords", "shares")}
        likeness = memory["vectors"] @ (0.6 * pooled) - 0.04 * w["encoder.recall.foreign"]
        likeness, nearest = likeness.topk(64)
        weights = (likeness * w["encoder.recall.sharpness"].exp()[:, None]).softmax(-1)
        recalled = normalize(weights @ memory["vectors"][nearest], dim=-1)
        shares = weights.mean(0)[:, None] * memory["shares"][nearest]
        words = torch.zeros_like(w["rarity"])
        words.index_add_(0, memory["keywords"][nearest].ravel(), shares.ravel())
        code = torch.cat([pooled, recalled.ravel()]) * len(pooled) ** 0.5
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
        self.model = Hybrid({n: w.astype("f") if w.dtype.kind == "f" else w for n, w in stored})
        self.backbone = SiglipVisionModel.from_pretrained("google/siglip-base-patch16-224").eval()
        shape = (self.options.consensus, self.options.max_words)
        ranks = np.argsort(np.random.default_rng(0).random(shape), 0)
        self.draws = torch.tensor((ranks + 0.5) / len(ranks), dtype=torch.float32)

    @torch.inference_mode()
    def __call__(self, path: Path) -> str:
        pixels = torch.from_numpy(np.stack(frames(path))).permute(0, 3, 1, 2) / 127.5 - 1
        video = self.model.encode({"appearance": self.backbone(pixels).pooler_output})
        (candidates,), (scores,) = beam_search(self.model, video, self.options)
        agreed = self._agreement(candidates, self._samples(video))
        best = candidates[torch.where(scores > NEVER / 2, agreed, scores).argmax()]
        return " ".join(self.words[n] for n in best if n > END)

    def _samples(self, video: Any) -> Tensor:
        context, states = self.model.start(video, len(self.draws))
        word, done = torch.full((len(self.draws), 1), START), torch.zeros(len(self.draws)).bool()
        said, aligned = word[:, :0], torch.zeros(self.draws.shape, dtype=torch.long)
        for draw in self.draws.T:
            outputs, states = self.model.read(context, word, states)
            logits = allowed(self.model.logits(context, outputs[:, 0]), said, self.options)
            cumulative = logits.softmax(-1).cumsum(-1)
            word = torch.searchsorted(cumulative, draw[:, None] * cumulative[:, -1:])
            done |= word[:, 0] == END
            if done.all():
                break
            said = torch.cat([said, word], 1)
            aligned = torch.where(done[:, None], aligned, torch.cat([aligned[:, 1:], word], 1))
        return aligned

    def _agreement(self, candidates: Tensor, samples: Tensor) -> Tensor:
        rarity, total = self.model.w["rarity"], torch.zeros(len(candidates))
        for n in range(1, 5):
            grams = torch.cat([candidates, samples]).unfold(1, n, 1)
            weights = (rarity[grams].sum(-1) + 0.3 * (n - 1)).clamp(max=rarity.max())
            ids = grams.flatten(0, 1).unique(dim=0, return_inverse=True)[1].view(weights.shape)
            counts = pad(weights[:, :0], (0, int(ids.max()) + 1))
            vectors = normalize(counts.scatter_add_(1, ids, weights * (grams[..., 0] > 0)))
            total += vectors[: len(candidates)] @ vectors[len(candidates) :].mean(0)
        return total / 4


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
