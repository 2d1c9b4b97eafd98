"""Weights in huggingface_hub's cache, as users have it, with no network."""

import errno
import hashlib
import os

import pytest
from filelock import FileLock

from pipeline import manifest
from pipeline.errors import CutlineError
from preprocessing.backbones.hub import HubModel
from preprocessing.backbones.picture_text import PICTURE_TEXT

MODEL = HubModel("some/model", "WEIGHTS_DIR", "c" * 40, companions=("tokenizer.model",))
WEIGHTS = b"weights"
SHA256 = hashlib.sha256(WEIGHTS).hexdigest()


@pytest.fixture
def snapshot(tmp_path, monkeypatch):
    """The model's folder in an empty cache. A download writes the file's name into it."""
    folder = tmp_path / "models--some--model" / "snapshots" / MODEL.revision
    folder.mkdir(parents=True)
    (folder.parents[1] / "blobs").mkdir()

    def download(repository, name, revision):
        (folder / name).write_text(name)
        return folder / name

    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    return folder


@pytest.fixture
def hashed(monkeypatch):
    """The files that were read whole."""
    paths, digest = [], manifest.file_digest
    monkeypatch.setattr(manifest, "file_digest", lambda path: paths.append(path) or digest(path))
    monkeypatch.setattr(manifest, "_WORTH_STORING", 0)
    return paths


@pytest.mark.parametrize("is_shared", [False, True])
def test_a_blob_is_not_read_for_its_digest(snapshot, tmp_path, hashed, is_shared):
    blob = snapshot.parents[1] / "blobs" / SHA256
    if is_shared:
        (tmp_path / "blobs/ee").mkdir(parents=True)
        blob.symlink_to(f"../../blobs/ee/{'e' * 64}")
    blob.write_bytes(WEIGHTS)
    (snapshot / "model.safetensors").symlink_to(f"../../blobs/{SHA256}")
    assert MODEL.digest() == SHA256 and not hashed


def test_a_named_folder_is_read_once_until_it_changes(tmp_path, monkeypatch, hashed):
    monkeypatch.setenv(MODEL.variable, str(tmp_path))
    path = tmp_path / "model.safetensors"
    path.write_bytes(WEIGHTS)
    for _ in range(2):
        manifest._digest_as_of.cache_clear()  # As in a new process.
        assert MODEL.digest() == SHA256 and len(hashed) == 1
    before = path.stat()
    while path.stat().st_ctime_ns == before.st_ctime_ns:
        path.write_bytes(WEIGHTS.upper())
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert MODEL.digest() == hashlib.sha256(WEIGHTS.upper()).hexdigest()


def test_the_tokenizer_comes_with_the_weights(snapshot):
    MODEL.file("model.safetensors")
    assert MODEL.status() == str(snapshot / "model.safetensors")
    (snapshot / "tokenizer.model").unlink()
    assert MODEL.status().startswith("missing: ") and "lacks tokenizer.model" in MODEL.status()
    MODEL.fetch_companions()
    assert MODEL.local("tokenizer.model")
    assert all(own.pieces in own.weights.companions for own in PICTURE_TEXT.values())


@pytest.mark.parametrize(
    ("cause", "words"),
    [
        (OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)), "No space left on device.*HF_HOME"),
        (RuntimeError("IO Error: No space left on device (os error 28)"), "No space left on dev"),
        (ValueError("403 for\nhttps://cdn/a?Signature=x"), r"403 for https://cdn/a\)"),
    ],
)
def test_a_failed_download_says_why(snapshot, monkeypatch, cause, words):
    def fail(*_, **__):
        raise LookupError("An error happened") from cause

    monkeypatch.setattr("huggingface_hub.hf_hub_download", fail)
    with pytest.raises(CutlineError, match=words):
        MODEL.file("model.safetensors")


def test_a_killed_download_is_removed_and_a_running_one_is_not(snapshot, tmp_path):
    blobs = snapshot.parents[1] / "blobs"
    for name in "aa.0123abcd.incomplete", "bb.0123abcd.incomplete", "cc":
        (blobs / name).touch()
    with FileLock(tmp_path / ".locks/models--some--model/bb.lock"):
        MODEL.file("model.safetensors")
    assert sorted(os.listdir(blobs)) == ["bb.0123abcd.incomplete", "cc"]
