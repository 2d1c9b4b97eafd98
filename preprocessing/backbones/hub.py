"""Weights on huggingface.co, or in a copy of the repository that the user names."""

import errno
import json
import logging
import os
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from pipeline.errors import CutlineError
from pipeline.manifest import joint_digest, remembered_digest

log = logging.getLogger("cutline")
_LONGEST_CAUSE = 200
# The client names each attempt's file anew, so it never resumes from one of these.
_ATTEMPT = re.compile(r"([0-9a-f]+)\.[0-9a-f]{8}\.incomplete")


@dataclass(frozen=True)
class HubModel:
    """A repository on huggingface.co, and the variable that names a local copy of it.

    Attributes:
        revision: The commit to download, so that a later upload changes nothing here.
        megabytes: The size of its weights, which the user is told before they are fetched.
        companions: Small files that are fetched with the weights, so that they are there offline.
    """

    repository: str
    variable: str
    revision: str | None = None
    megabytes: int | None = None
    companions: tuple[str, ...] = ()

    def local(self, name: str) -> Path | None:
        """The file if it is on this disk already."""
        if folder := os.environ.get(self.variable):
            path = Path(folder) / name
            return path if path.is_file() else None
        from huggingface_hub import try_to_load_from_cache

        cached = try_to_load_from_cache(self.repository, name, revision=self.revision)
        return Path(cached) if isinstance(cached, str) else None

    def file(self, name: str) -> Path:
        """The file, downloaded on first use."""
        if not os.environ.get(self.variable):
            remove_abandoned_downloads(self.repository)
        if path := self.local(name):
            return path
        source = f"https://huggingface.co/{self.repository}"
        if folder := os.environ.get(self.variable):
            raise CutlineError(f"{folder} ({self.variable}) has no {name}; get it from {source}")
        from huggingface_hub import hf_hub_download

        for companion in self.companions if name == "model.safetensors" else ():
            self.file(companion)
        size = f" ({self.megabytes:,} MB)" if self.megabytes and name.endswith("tensors") else ""
        log.info("Downloading %s%s from %s, once", name, size, source)
        try:
            return Path(hf_hub_download(self.repository, name, revision=self.revision))
        except Exception as error:  # Each release of the client has its own network errors.
            raise CutlineError(
                f"cannot download {name} from {source} ({cause_of(error)}); "
                f"put it in a folder and set {self.variable} to that folder"
            ) from error

    def digest(self) -> str:
        """The weights' SHA-256, so that features made with other weights are never mixed in."""
        path = self.file("model.safetensors")
        return blob_digest(path) or remembered_digest(path)

    def status(self, weights: str = "model.safetensors") -> str:
        if path := self.local(weights):
            lacking = [name for name in self.companions if not self.local(name)]
            if not lacking:
                return str(path)
            return f"missing: {path} lacks {' and '.join(lacking)}, from {self.repository}"
        if folder := os.environ.get(self.variable):
            return f"missing: put the files of {self.repository} in {folder} ({self.variable})"
        return f"missing: fetched from {self.repository} on first use, or set {self.variable}"

    def fetch_companions(self) -> None:
        """For weights that came without them. Offline, work that needs none of them goes on."""
        try:
            for name in self.companions:
                self.file(name)
        except CutlineError as error:
            log.warning("warning: %s", error)

    def labels(self) -> tuple[str, ...]:
        return ()

    def tensors(self, prefix: str) -> "Tensors":
        from safetensors import SafetensorError, safe_open

        path = self.file("model.safetensors")
        try:
            opened = safe_open(path, framework="numpy")
        except SafetensorError as error:
            raise CutlineError(f"{path}: not a whole safetensors file; fetch it again") from error
        if not any(name.startswith(prefix) for name in opened.keys()):  # noqa: SIM118
            raise CutlineError(f"{path}: these are not the weights of {self.repository}")
        return Tensors(opened, prefix)


class HubDetector(HubModel):
    """A model on the hub whose config.json names its classes."""

    def classes(self) -> dict[int, str]:
        """Each name under the index of its logit, without the placeholders."""
        path = self.file("config.json")
        try:
            names = {int(n): name for n, name in json.loads(path.read_bytes())["id2label"].items()}
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise CutlineError(f"{path}: has no table of labels; fetch it again") from error
        return {n: names[n] for n in sorted(names) if names[n] != "N/A"}

    def labels(self) -> tuple[str, ...]:
        return tuple(self.classes().values())

    def digest(self) -> str:
        return joint_digest([super().digest(), self.classes()])


@dataclass(frozen=True)
class Tensors:
    """The tensors under one prefix of a checkpoint: `tensors.within("head")["weight"]`."""

    checkpoint: Any
    prefix: str

    def within(self, name: str) -> "Tensors":
        return Tensors(self.checkpoint, f"{self.prefix}.{name}")

    def rows(self, name: str) -> Callable[[Iterable[int]], np.ndarray]:
        """Looks rows up in a matrix without reading the rest of it."""
        matrix = self.checkpoint.get_slice(f"{self.prefix}.{name}")
        return lambda places: np.concatenate([matrix[n : n + 1] for n in places])

    def __getitem__(self, name: str) -> Any:
        return self.checkpoint.get_tensor(f"{self.prefix}.{name}")


def blob_digest(path: Path) -> str | None:
    """Returns the SHA-256 by which a repository's `blobs` folder names the file, if it does.

    That blob may be a link into a store that repositories share, whose names are another hash.
    """
    while path.is_symlink():
        path = path.parent.resolve() / path.readlink()
        if path.parent.name == "blobs" and re.fullmatch("[0-9a-f]{64}", path.name):
            return path.name
    return None


def remove_abandoned_downloads(repository: str) -> None:
    """Removes what killed downloads left. One that is running holds its blob's lock."""
    from huggingface_hub import constants

    cache, folder = Path(constants.HF_HUB_CACHE), f"models--{repository.replace('/', '--')}"
    for path in (cache / folder / "blobs").glob("*.incomplete"):
        if found := _ATTEMPT.fullmatch(path.name):
            lock = FileLock(cache / ".locks" / folder / f"{found[1]}.lock", blocking=False)
            with suppress(OSError), lock:
                path.unlink()


def cause_of(error: BaseException) -> str:
    """Returns the words of the error that began it all, and what to do about a full disk."""
    from huggingface_hub import constants

    while error.__cause__:
        error = error.__cause__
    for code in errno.ENOSPC, errno.EDQUOT:
        if os.strerror(code) in str(error):
            return f"{os.strerror(code)}: make room in {constants.HF_HUB_CACHE}, or set HF_HOME"
    # An address's query can hold a signature that grants access.
    words = " ".join(re.sub(r"(https?://\S+?)\?\S+", r"\1", str(error)).split())
    return f"{type(error).__name__}: {words[:_LONGEST_CAUSE]}" if words else type(error).__name__
