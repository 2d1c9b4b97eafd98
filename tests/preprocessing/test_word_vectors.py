import gzip
import importlib.util
import json
import subprocess
import sys

import numpy as np
import pytest

from pipeline.errors import CutlineError
from preprocessing.text.word_vectors import read_word_vectors
from tests.conftest import unavailable

SEEN = ["a", "dog", "café", "猫", "</s>"]
UNSEEN = ["dogs", "x", "naïveté", "собака", "🙂", "<unk>"]
# With fewer than eleven threads the library leaves part of a new matrix uninitialised.
TRAIN = """
import json, sys, fasttext
words = json.loads(sys.argv[1])
small = dict(dim=8, epoch=2, minCount=1, thread=12, verbose=0)
models = {
    "usual": fasttext.train_unsupervised("text", bucket=997, **small),
    "letters": fasttext.train_unsupervised("text", "cbow", bucket=500, minn=1, maxn=2, **small),
    "whole": fasttext.train_supervised("text", **small),
    "labelled": fasttext.train_supervised("text", bucket=300, minn=2, maxn=4, **small),
}
for name, model in models.items():
    model.save_model(name + ".bin")
    with open(name + ".json", "w") as file:
        json.dump({word: model.get_word_vector(word).tolist() for word in words}, file)
model.quantize()
model.save_model("small.ftz")
"""


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    if not importlib.util.find_spec("fasttext"):
        unavailable("needs the fasttext library to write a model")
    folder = tmp_path_factory.mktemp("fasttext")
    text = "__label__in a dog naps in the café\n__label__out the 猫 follows a kite\n"
    (folder / "text").write_text(text * 200, encoding="utf-8")
    subprocess.run([sys.executable, "-c", TRAIN, json.dumps(SEEN + UNSEEN)], cwd=folder, check=True)
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("name", ["usual", "letters", "whole", "labelled"])
def test_a_model_gives_the_librarys_vectors(models, name):
    expected = json.loads((models / f"{name}.json").read_text())
    found = read_word_vectors(models / f"{name}.bin", SEEN + UNSEEN)
    assert list(found) == (SEEN if name == "whole" else SEEN + UNSEEN)
    for word, vector in found.items():
        assert vector.dtype == np.float32 and type(vector) is np.ndarray and vector.any()
        np.testing.assert_allclose(vector, expected[word], rtol=1e-5, atol=1e-8)


def test_a_quantised_model_is_refused(models):
    with pytest.raises(CutlineError, match=r"small\.ftz: a quantised model"):
        read_word_vectors(models / "small.ftz", SEEN)


@pytest.mark.parametrize("size", [4, 92, 120, 260, 5000])
def test_a_model_cut_short_is_refused(models, tmp_path, size):
    (tmp_path / "cut.bin").write_bytes((models / "usual.bin").read_bytes()[:size])
    with pytest.raises(CutlineError, match="cut short"):
        read_word_vectors(tmp_path / "cut.bin", SEEN)


BODY = "dog 1 -2.5 \n\u00a0 0 0 \n. . . 7 7\n. 3 4\ncafé 1e-1 2\ndog 9 9\n".encode()


@pytest.mark.parametrize(
    "data",
    [BODY, b"6 2\n" + BODY, b"\xef\xbb\xbf" + BODY.replace(b"\n", b"\r\n"), gzip.compress(BODY)],
    ids=["bare", "header", "windows", "gzip"],
)
def test_text_gives_only_the_words_it_has(tmp_path, data):
    (tmp_path / "words.vec").write_bytes(data)
    found = read_word_vectors(tmp_path / "words.vec", ["café", "dog", ".", "dogs"])
    assert {word: vector.tolist() for word, vector in found.items()} == {
        "dog": [1, -2.5],
        ".": [3, 4],
        "café": [np.float32(0.1), 2],
    }


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "holds no word vectors"),
        (b"3 2\na 1 2\ndog 1 2\n", "promises 3 words but 2 follow"),
        (b"a 1 2\ndog 1\nb 1 2\n", "line 2: expected a word and 2 finite"),
        (b"a 1 2\ndog 1 2 3\nb 1 2\n", "line 2"),
        (b"a 1 2\ndog 1 nan\nb 1 2\n", "line 2"),
        (b"a 1 2\ndog 1 2\nb 1", "line 3"),
        (b"a,1,2\n", "line 1"),
        (b"1 2\nthe \x9a\x99\x19?\x00\x00\x80?\n", "line 2"),
        ("a 1 2".encode("utf-16"), "neither UTF-8"),
        (b"PK\x03\x04", "unpack it"),
        (gzip.compress(BODY, mtime=0)[:-9], "cut short"),
        (gzip.compress(b"\xba\x16\x4f\x2f\x0c", mtime=0), "gunzip"),
    ],
)
def test_unusable_text_is_refused(tmp_path, data, message):
    (tmp_path / "words.vec").write_bytes(data)
    with pytest.raises(CutlineError, match=f"words.vec: .*{message}"):
        read_word_vectors(tmp_path / "words.vec", ["dog"])
