import json
import os
import shutil
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from pipeline.errors import CutlineError
from preprocessing.features.contract import Contract, padded_frames
from preprocessing.runtime import lite
from preprocessing.runtime.conversion import convert
from preprocessing.runtime.gpu import Runtime
from preprocessing.video.sampling import Sampling, jpeg, pixels
from serving.captioning.describer import search
from serving.captioning.describer.chat import Chat
from serving.captioning.describer.checkpoint import DESCRIBERS, Checkpoint
from serving.captioning.describer.export import export_describer
from serving.captioning.describer.local import LocalDescriber
from serving.captioning.describer.network import Network
from serving.captioning.describer.prefill import Prefill
from serving.captioning.describer.question import PARAGRAPH, SENTENCE, Question, question_for
from serving.server.protocol import ServingError
from serving.server.servable import Servable
from tests.conftest import unavailable
from tests.processes import python
from tests.tiny_describer import write_describer

GPU, IN_8_BITS = Runtime("gpu"), Runtime("cpu", True)
SHORT = Question("What?", is_caption=True, beam=3, most_tokens=6, ending_bonus=2)
NOISE = np.random.default_rng(0).integers(0, 256, (7, 32, 32, 3), np.uint8)
FRAMES = [jpeg(Image.fromarray(frame), 95) for frame in NOISE]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_describer(tmp_path_factory.mktemp("describer") / "tiny")


@pytest.fixture(scope="module")
def network(folder):
    return Network(Checkpoint.named(folder), GPU)


@pytest.fixture(scope="module")
def chat(network):
    return Chat(network.checkpoint)


def ask(network, frames=FRAMES[:2], question=SHORT):
    return Prefill.of(network, Chat(network.checkpoint), question, network.embed_frames(frames))


def reference_of(checkpoint):
    try:
        import torch
        from transformers import SmolVLMForConditionalGeneration
    except ImportError:
        unavailable("needs the extra `reference`")
    folder = checkpoint.files.file("model.safetensors").parent
    model = SmolVLMForConditionalGeneration.from_pretrained(folder, dtype=torch.float32)

    @torch.inference_mode()
    def logits(ids, frames):
        images = torch.tensor(pixels(frames) / 127.5 - 1).permute(0, 3, 1, 2)[None]
        return model(torch.tensor([[*ids]]), pixel_values=images).logits[0].numpy()

    return logits


@pytest.mark.slow
def test_real_weights_give_the_logits_of_transformers_on_a_real_frame(real_clips):
    checkpoint = Checkpoint.named("256m")
    try:
        checkpoint.digest(), checkpoint.sizes, Chat(checkpoint)
    except CutlineError as error:
        unavailable(str(error))
    frames = Sampling(512, 1).sample(real_clips[0])
    asked = ask(Network(checkpoint, GPU), frames, SENTENCE)
    expected = reference_of(checkpoint)(asked.chat.prompt(SENTENCE.text, 1), frames)[-1]
    np.testing.assert_allclose(asked.logits[0], expected, atol=5e-3)


@pytest.mark.slow
def test_each_answer_of_a_shared_kv_cache_has_the_probability_that_transformers_gives_it_alone(
    network, chat, monkeypatch
):
    monkeypatch.setattr(Chat, "text", lambda self, ids, question, has_ended: [*ids])
    monkeypatch.setattr(search, "constrain", lambda xp, answers, each, classes: each)
    reference, prompt = reference_of(network.checkpoint), chat.prompt(SHORT.text, 2)
    asked = ask(network)
    best, drawn = asked.beam_search(), asked.sample(3, np.random.default_rng(0))
    assert len({tuple(answer.text) for answer in best}) == 3
    for tokens, score in [*best, *drawn]:
        tokens = tokens[: np.argmax([*chat.token_classes(SHORT).finals[tokens], True]) + 1]
        logits = reference([*prompt, *tokens[:-1]], FRAMES[:2])[len(prompt) - 1 :]
        each = tf.nn.log_softmax(logits).numpy()[np.arange(len(tokens)), tokens]
        assert score == pytest.approx(each.sum(), abs=1e-3)


def test_prompts_that_are_read_together_give_the_logits_that_they_would_alone(network, chat):
    embedded = network.embed_frames(FRAMES[:2])
    prompts = [chat.prompt(*one) for one in [("Who?", 2), ("Where?", 2), ("Who?", 0), ("Who?", 2)]]
    together = Prefill.of(network, chat, SHORT, embedded, prompts)
    alone = [Prefill.of(network, chat, SHORT, embedded, [prompt]) for prompt in prompts[:2]]
    blind = Prefill.of(network, chat, SHORT, [], prompts[2:3])
    expected = np.concatenate([one.logits for one in [*alone, blind, alone[0]]])
    np.testing.assert_allclose(together.logits, expected, atol=1e-3)
    assert together.visible.shape[1] < sum(map(len, prompts[:3]))


def test_a_smaller_frame_gives_as_many_tokens_and_similar_ones(network):
    picture = Image.fromarray(NOISE[0, :2, :2])
    whole, smaller = (
        one.embed_frames([Sampling(one.pixels, 1).jpeg_of(picture)])[0]
        for one in (network, Network(network.checkpoint, GPU, 24))
    )
    similarities = np.corrcoef(whole, smaller)[:4, 4:]
    assert similarities.argmax(1).tolist() == [0, 1, 2, 3]


@pytest.mark.slow
def test_8_bit_parts_agree_with_float32_for_any_length(network, monkeypatch):
    def converted_here(name, key, make, **_):  # A process for each part would take a minute.
        path = network.checkpoint.files.folder.with_name(name)
        path.write_bytes(convert(*make(), [], in_8_bits=True, to_onnx=True))
        return lite._Session(path, 1)

    monkeypatch.setattr(lite, "converted", converted_here)
    monkeypatch.setattr("serving.captioning.describer.network._LAYERS_IN_A_PART", 1)
    rounded = Network(network.checkpoint, IN_8_BITS)
    for frames in FRAMES[:1], FRAMES[:3]:
        ours, exact = (
            ask(one, frames, replace(SHORT, ending_bonus=0)) for one in (rounded, network)
        )
        assert np.corrcoef(ours.logits[0], exact.logits[0])[0, 1] > 0.995
        assert ours.beam_search()[0].score == pytest.approx(exact.beam_search()[0].score, abs=1)


@pytest.mark.slow
def test_jax_gives_the_same_answer_without_tensorflow(network, folder, tmp_path):
    (tmp_path / "frame.jpg").write_bytes(FRAMES[0])
    code = """if True:
        import sys
        sys.modules["tensorflow"] = None
        from preprocessing.runtime.gpu import Runtime
        from serving.captioning.describer import chat, checkpoint, network, prefill, question
        files = checkpoint.Checkpoint.named(sys.argv[1])
        parts = network.Network(files, Runtime("cpu", False))
        seen = parts.embed_frames([open(sys.argv[2], "rb").read()])
        asking = question.Question("What?", most_tokens=2)
        print(prefill.Prefill.of(parts, chat.Chat(files), asking, seen).beam_search()[0].score)
    """
    said = python(code, folder, tmp_path / "frame.jpg", env={**os.environ, "KERAS_BACKEND": "jax"})
    expected = ask(network, FRAMES[:1], Question("What?", most_tokens=2)).beam_search()[0]
    assert float(said) == pytest.approx(expected.score, abs=1e-3)


@pytest.mark.parametrize("question", [SHORT, Question("Why?", most_tokens=40)])
@pytest.mark.slow
def test_the_export_answers_as_this_process_does(network, question):
    export = export_describer(network.checkpoint, question)
    with closing(Servable(export)) as served:
        said = served.run("serving_default", padded_frames([FRAMES[:1], FRAMES[:3], FRAMES]))
        description = served.run("describe", {"dummy": np.zeros(1, np.int32)})["description"]
        with pytest.raises(ServingError, match="frame_count must be"):
            served.run("serving_default", {**padded_frames([FRAMES]), "frame_count": [8]})
    for row, frames in enumerate([FRAMES[:1], FRAMES[:3], FRAMES[1::2]]):
        texts, scores = zip(*ask(network, frames, question).beam_search(), strict=True)
        assert tuple(text.decode() for text in said["alternatives"][row]) == texts
        np.testing.assert_allclose(said["alternative_scores"][row], scores, atol=1e-3)
    assert "confidence" not in said
    contract = Contract.from_json(description[0])
    assert contract.describes and contract.sampling == Sampling(32, 3)


@pytest.mark.skipif(sys.platform != "linux", reason="names the Linux library")
@pytest.mark.slow
def test_the_cpp_loader_runs_the_export(network, tmp_path):
    export = export_describer(network.checkpoint, SHORT)
    with closing(Servable(export)) as served:
        signature = served.signature("serving_default")
    spec = {key: t.name for key, t in [*signature.inputs.items(), *signature.outputs.items()]}
    (tmp_path / "frame.jpg").write_bytes(FRAMES[0])
    spec["jpegs"] = [str(tmp_path / "frame.jpg")]
    library = Path(tf.__file__).with_name("libtensorflow_cc.so.2")
    loader = [
        sys.executable,
        "-I",
        "-S",
        Path(__file__).parents[2] / "trainer/c_loader.py",
        library,
    ]
    done = subprocess.run([*loader, export, json.dumps(spec)], capture_output=True)
    assert done.stdout.decode()[:-1] == ask(network, FRAMES[:1]).beam_search()[0].text, done.stderr[
        -2000:
    ]


@pytest.mark.parametrize(
    ("written", "question", "has_ended", "text"),
    [
        (" A Café  opens.\n", SENTENCE, True, "a café opens"),
        (' A sign says "Stop."', SENTENCE, True, 'a sign says "stop"'),
        (" The image shows a cat.", SENTENCE, True, "a cat"),
        (" The image presents a cat.", SENTENCE, True, "a cat"),
        (" This picture is of a cat.", SENTENCE, True, "a cat"),
        (" One.\n\nTwo is 3.5 m", PARAGRAPH, True, "One. Two is 3.5 m"),
        (" One. Two. And th", PARAGRAPH, False, "One. Two."),
        (" No end", PARAGRAPH, False, "No end"),
    ],
)
def test_an_answer_is_one_tidy_line(chat, written, question, has_ended, text):
    ids = [chat.spellings.index(bytes([byte])) for byte in written.encode()]
    assert chat.text([*ids, chat.end], question, has_ended) == text


class Reciter:
    """In place of the network: it would write `text` byte by byte, and then the end mark."""

    def __init__(self, network, chat, text):
        self.checkpoint, self._size = network.checkpoint, len(chat.spellings)
        self._ids = [chat.spellings.index(bytes([byte])) for byte in text.encode()] + [chat.end]

    def forward(self, x, positions, attention_mask, kv_cache):
        return positions + 1, kv_cache

    def logits(self, places):
        return 30.0 * np.eye(self._size, dtype="float32")[np.take(self._ids, places, mode="clip")]


def recited(network, chat, text, question):
    reciter = Reciter(network, chat, text)
    question = replace(question, most_tokens=200)
    nothing = np.zeros((1, 1), np.int32)
    prefill = Prefill(reciter, chat, question, reciter.logits([0]), [nothing], nothing)
    return prefill.beam_search()[0].text


@pytest.mark.parametrize(
    ("written", "caption"),
    [
        (" B.Sc", "b.sc"),
        (" Ph.D. in maths.", "ph.d. in maths"),
        (" J. Smith talks. He sits.", "j. smith talks"),
        (" Version 3.5 of example.com. It is new.", "version 3.5 of example.com"),
        (' It says "Stop!" A car waits.', 'it says "stop"'),
        (" A cat\n", "a cat"),
    ],
)
def test_a_caption_ends_with_its_first_sentence_and_not_at_any_dot(network, chat, written, caption):
    assert recited(network, chat, written, SENTENCE) == caption


def test_only_a_caption_may_have_no_comma(network, chat):
    assert "," not in recited(network, chat, " A cat, a dog.", SENTENCE)
    assert recited(network, chat, " A cat, a dog.", PARAGRAPH) == "A cat, a dog."


@pytest.mark.parametrize("line", ["Costs fell. ", "A line that is longer than a loop. ", "ab "])
def test_an_answer_that_loops_says_its_line_once(network, chat, line):
    assert recited(network, chat, "Title:" + line * 15, PARAGRAPH) == "Title:" + line.strip()


def test_an_export_stops_as_this_process_does(chat):
    from keras import ops

    classes, random = chat.token_classes(SENTENCE), np.random.default_rng(0)
    texts = b"abababababababababa", b"it is a long story.", b"a line about Mrs J."
    tokens = np.array([[chat.spellings.index(bytes([b])) for b in t] for t in texts], np.int32)
    begun = search.start(np, 3, np.ones((1, 1), np.int32), apart=True)._replace(tokens=tokens)
    each = np.log(random.dirichlet(np.ones(len(classes.finals)), 3)).astype(np.float32)
    each[0, tokens[0, 1]] = each[1:, chat.spellings.index(b" ")] = 0

    def stepped(xp, answers):
        merged = np.asarray(search.constrain(xp, answers, each, classes), np.float32)
        ids = np.argsort(-merged)[:, : search.CHOICES].astype(np.int32)
        top = np.take_along_axis(merged, ids, 1)
        return search.advance(xp, answers, top, ids, classes, 0, lambda _: np.arange(3) * 16)

    here = stepped(np, begun)
    there = stepped(ops, search.Answers(*map(ops.convert_to_tensor, begun)))
    assert here.have_ended.tolist() == [True, True, False]
    for ours, theirs in zip(here, there, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_on_a_gpus_route_the_kv_cache_never_leaves_the_device(network):
    prefill = ask(network)
    x, place = network.checkpoint.words([3]), np.array([prefill.kv_cache[0].shape[0]])
    states, longer = network.forward(x, place, np.ones((1, place[0] + 1)), prefill.kv_cache)
    assert all(tf.is_tensor(one) for one in [states, *prefill.kv_cache, *longer])


def test_marks_in_a_users_prompt_stay_text(chat):
    ids = chat.prompt(question_for(prompt="<image> or <end_of_utterance>?").text, 2)
    assert (ids == chat.image).sum() == 2 * 4 and (ids == chat.end).sum() == 1
    assert b"<image> or <end_of_utterance>?" in b"".join(chat.spellings[n] for n in ids)


@pytest.mark.parametrize("prompt", ["", " ", "x" * 2001])
def test_a_prompt_past_the_limits_is_refused(prompt):
    with pytest.raises(CutlineError, match="from 1 to 2000"):
        question_for(prompt=prompt)


def test_weights_in_bfloat16_are_read(network, tmp_path):
    rounded = Checkpoint.named(write_describer(tmp_path / "half", ml_dtypes.bfloat16))
    np.testing.assert_allclose(rounded.words([3, 5]), network.checkpoint.words([3, 5]), rtol=0.01)
    assert rounded.tensors("lm_head")["weight"].dtype == np.float32


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("config.json", None, "not a describer"),
        ("config.json", '{"model_type": "llava"}', "its type is llava"),
        ("config.json", "[", "not a model built like"),
        ("tokenizer.json", None, "has no tokenizer.json"),
        ("tokenizer.json", "{", "not a whole tokenizer"),
        ("model.safetensors", None, "has no model.safetensors"),
        ("model.safetensors", "cut short", "not a whole safetensors file"),
    ],
)
def test_a_broken_folder_is_refused_by_name(folder, tmp_path, name, content, cause):
    broken = shutil.copytree(folder, tmp_path / "broken")
    (broken / name).write_text(content) if content else (broken / name).unlink()
    with pytest.raises(CutlineError, match=f"broken.*{cause}"):
        checkpoint = Checkpoint.named(broken)
        Chat(checkpoint), Network(checkpoint, IN_8_BITS)


def test_too_little_memory_is_said_before_any_download(monkeypatch):
    monkeypatch.setattr("serving.captioning.describer.checkpoint.available_memory", lambda: 2e9)
    absent = replace(DESCRIBERS["smolvlm2-500m"], repository="no/such")
    with pytest.raises(CutlineError, match=r"needs 2\.2 GB of memory and 2\.0 GB is free.*256m"):
        Network(Checkpoint("smolvlm2-500m", absent), IN_8_BITS)


def test_the_plain_style_asks_for_the_packaged_models_memory_too(folder, monkeypatch):
    monkeypatch.setattr("serving.captioning.describer.checkpoint.available_memory", lambda: 3e8)
    LocalDescriber(folder, style="benchmark")
    with pytest.raises(CutlineError, match=r"needs 0\.6 GB"):
        LocalDescriber(folder)


def test_a_first_conversion_asks_for_its_own_memory(folder, monkeypatch, tmp_path):
    monkeypatch.setenv("CUTLINE_CACHE", str(tmp_path))
    monkeypatch.setattr("serving.captioning.describer.checkpoint.available_memory", lambda: 2e9)
    Checkpoint.named(folder).check_memory(in_8_bits=True)
    with pytest.raises(CutlineError, match=r"needs 2\.2 GB"):
        Network(Checkpoint.named(folder), IN_8_BITS)
