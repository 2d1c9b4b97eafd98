import gzip
import hashlib
import http.server
import io
import os
import shutil
import subprocess
import sys
import tarfile
import threading
from dataclasses import replace

import pytest

from pipeline.errors import CutlineError
from preprocessing.backbones import weights
from preprocessing.datasets import load_dataset, msvd
from preprocessing.download import unpack
from preprocessing.text.word_vectors import read_word_vectors
from tests.processes import kill_when
from tests.weight_files import write_c3d
from trainer.job.plan import plan
from trainer.job.request import Request

CAPTIONS = b"# Descriptions\n\nAa_1_2 a dog runs\nzz_3_4 a cat, asleep\n"
VIDEO = os.urandom(200_000)


def archive(*names):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        for name in names:
            member = tarfile.TarInfo(name)
            member.size = len(VIDEO)
            tar.addfile(member, io.BytesIO(VIDEO))
    return buffer.getvalue()


ARCHIVE = archive("YouTubeClips/Aa_1_2.avi", "YouTubeClips/zz_3_4.avi")
MD5 = hashlib.md5(ARCHIVE).hexdigest()


class Site(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        site = self.server
        body = site.archive if self.path.endswith(".tar") else CAPTIONS
        start = int(self.headers.get("Range", "bytes=0-")[6:-1]) if site.ranges else 0
        site.starts.append(start)
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", len(body) - start)
        self.end_headers()
        if site.breaks and body is site.archive:
            site.breaks -= 1
            self.wfile.write(body[start : start + 100_000])
            site.may_close.wait(60)
        else:
            self.wfile.write(body[start:])

    def log_message(self, *_):
        pass


@pytest.fixture
def site():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Site) as server:
        vars(server).update(archive=ARCHIVE, ranges=True, breaks=0, starts=[])
        server.url, server.may_close = f"http://127.0.0.1:{server.server_port}", threading.Event()
        server.may_close.set()
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.may_close.set()
        server.shutdown()


def assert_whole(folder):
    clips = load_dataset("msvd", folder).clips
    assert [(clip.split, clip.captions, clip.video.read_bytes()) for clip in clips] == [
        ("train", ("a dog runs",), VIDEO),
        ("test", ("a cat, asleep",), VIDEO),
    ]


@pytest.mark.parametrize(("ranges", "starts"), [(True, [0, 0, 100_000, 200_000]), (False, [0] * 4)])
def test_a_broken_connection_is_resumed_and_nothing_is_fetched_twice(
    site, tmp_path, ranges, starts
):
    site.breaks, site.ranges = 2, ranges
    for _ in range(2):
        assert_whole(msvd.fetch(tmp_path, site.url, MD5))
    assert site.starts == starts


def test_a_killed_download_goes_on(site, tmp_path):
    site.breaks = 1
    site.may_close.clear()
    code = "import sys, pathlib; from preprocessing.datasets.msvd import fetch; "
    code += "fetch(pathlib.Path(sys.argv[1]), *sys.argv[2:])"
    part = tmp_path / f"{msvd.ARCHIVE}.part"
    process = subprocess.Popen([sys.executable, "-c", code, tmp_path, site.url, MD5])
    kill_when(process, lambda: part.exists() and part.stat().st_size > 0)
    assert_whole(msvd.fetch(tmp_path, site.url, MD5))
    assert site.starts[-1] > 0


@pytest.mark.parametrize(
    ("body", "cause"), [(ARCHIVE[:-1] + b"x", "MD5"), (b"<html>", "HTML")], ids=["bit", "page"]
)
def test_a_wrong_download_is_discarded(site, tmp_path, body, cause):
    site.archive = body
    with pytest.raises(CutlineError, match=cause):
        msvd.fetch(tmp_path, site.url, MD5)
    site.archive = ARCHIVE
    assert_whole(msvd.fetch(tmp_path, site.url, MD5))


@pytest.mark.parametrize(
    ("content", "cause"),
    [(archive("../escaped"), "refused"), (b"<html>", "HTML")],
    ids=["path", "page"],
)
def test_a_bad_archive_unpacks_nothing(tmp_path, content, cause):
    (tmp_path / "a.tar").write_bytes(content)
    with pytest.raises(CutlineError, match=cause):
        unpack(tmp_path / "a.tar", tmp_path / "out")
    assert [path.name for path in tmp_path.iterdir()] == ["a.tar"]


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CUTLINE_CACHE", str(tmp_path / "cache"))


def test_c3d_is_fetched_once_and_checked(publisher, empty_cache, monkeypatch):
    write_c3d(publisher)
    with pytest.raises(CutlineError, match=r"sports1M_weights_tf\.h5: its MD5 is not b7a93"):
        weights.C3D.files()
    for name in weights.C3D_MD5:
        digest = hashlib.md5((publisher / name).read_bytes()).hexdigest()
        monkeypatch.setitem(weights.C3D_MD5, name, digest)
    assert weights.C3D.status().startswith("missing: fetched from")
    fetched = weights.C3D.digest()
    monkeypatch.setenv("CUTLINE_C3D_DIR", str(publisher))
    assert weights.C3D.digest() == fetched  # So a job that began with a user's copy goes on.
    monkeypatch.delenv("CUTLINE_C3D_DIR")
    shutil.rmtree(publisher)
    assert weights.C3D.labels()[4] == "sport 4"


def test_a_papers_recipe_fetches_its_word_vectors(publisher, empty_cache, tiny_shapes, tmp_path):
    request = Request("shapes", tiny_shapes, tmp_path / "job", recipe="paper/gru-mp-irv2")
    request = replace(request, backbone="statistics")
    packed = gzip.compress(b"2 2\nred 1 2\nyak 3 4\n")
    (publisher / "model.bin.gz").write_bytes(packed[:-4])
    with pytest.raises(CutlineError, match=r"damaged .* add --word-vectors=none"):
        plan(request)
    (publisher / "model.bin.gz").write_bytes(packed)
    planned = plan(request)
    assert planned.settings["word_vectors"] == "cc.en.300.bin"
    assert read_word_vectors(planned.request.vectors_file, ["red"])["red"].tolist() == [1, 2]
    assert not list(planned.request.vectors_file.parent.glob("*.gz"))
