import json
import os
import shutil
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from pipeline.errors import CutlineError
from preprocessing.runtime import lite
from preprocessing.video.sampling import Sampling, jpeg, pixels
from serving.protocol.status import ServingError
from serving.server.servable import Servable
from tests.conftest import unavailable
from tests.processes import python
from tests.tiny_describer import write_describer
from trainer.export.contract import Contract
from trainer.export.describer import export_describer
from trainer.export.padding import padded_frames
from trainer.models.describer.answering import Asked
from trainer.models.describer.chat import Chat
from trainer.models.describer.checkpoint import DESCRIBERS, Checkpoint
from trainer.models.describer.parts import Parts
from trainer.models.describer.question import PARAGRAPH, SENTENCE, Question, question_for

SHORT = Question("What?", is_caption=True, beam=3, most_tokens=6, ending_bonus=2)
NOISE = np.random.default_rng(0).integers(0, 256, (7, 32, 32, 3), np.uint8)
FRAMES = [jpeg(Image.fromarray(frame), 95) for frame in NOISE]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_describer(tmp_path_factory.mktemp("describer") / "tiny")


@pytest.fixture(scope="module")
def parts(folder):
    return Parts(Checkpoint.named(folder), in_8_bits=False)


@pytest.fixture(scope="module")
def chat(parts):
    return Chat(parts.checkpoint)


def ask(parts, frames=FRAMES[:2], question=SHORT):
    return Asked.about(parts, Chat(parts.checkpoint), question, parts.see(frames))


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


def test_real_weights_give_the_logits_of_transformers_on_a_real_frame(real_clips):
    checkpoint = Checkpoint.named("256m")
    try:
        checkpoint.digest(), checkpoint.sizes, Chat(checkpoint)
    except CutlineError as error:
        unavailable(str(error))
    frames = Sampling(512, 1).sample(real_clips[0])
    asked = ask(Parts(checkpoint, in_8_bits=False), frames, SENTENCE)
    expected = reference_of(checkpoint)(asked.chat.prompt(SENTENCE, 1), frames)[-1]
    np.testing.assert_allclose(asked.logits[0], expected, atol=5e-3)


def test_each_answer_of_a_shared_memory_has_the_probability_that_transformers_gives_it_alone(
    parts, chat, monkeypatch
):
    monkeypatch.setattr(Chat, "text", lambda self, ids, question, has_ended: [*ids])
    reference, prompt = reference_of(parts.checkpoint), chat.prompt(SHORT, 2)
    asked = ask(parts)
    best, drawn = asked.best(), asked.drawn(3, np.random.default_rng(0))
    assert len({tuple(answer.text) for answer in best}) == 3
    for tokens, score, confidence in [*best, *drawn]:
        tokens = tokens[: np.argmax([*chat.endings(SHORT)[tokens], True]) + 1]
        logits = reference([*prompt, *tokens[:-1]], FRAMES[:2])[len(prompt) - 1 :]
        each = tf.nn.log_softmax(logits).numpy()[np.arange(len(tokens)), tokens]
        assert score == pytest.approx(each.sum(), abs=1e-3)
        assert confidence == pytest.approx(np.exp(each.mean() / 3), abs=1e-3)


def test_8_bit_parts_agree_with_float32_for_any_length(parts, monkeypatch):
    def converted_here(name, key, make, threads):  # A process for each part would take a minute.
        function, inputs = make()
        specs = [tf.TensorSpec(*one, f"input_{n}") for n, one in enumerate(inputs)]
        traced = tf.function(lambda *x: function(*x), specs, autograph=False)
        converter = tf.lite.TFLiteConverter.from_concrete_functions(
            [traced.get_concrete_function()]
        )
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        path = parts.checkpoint.files.folder.with_name(name)
        path.write_bytes(converter.convert())
        return lite._Network(path, 1)

    monkeypatch.setattr(lite, "converted", converted_here)
    monkeypatch.setattr("trainer.models.describer.parts._LAYERS_IN_A_PART", 1)
    rounded = Parts(parts.checkpoint, in_8_bits=True)
    for frames in FRAMES[:1], FRAMES[:3]:
        ours, exact = ask(rounded, frames), ask(parts, frames)
        assert np.corrcoef(ours.logits[0], exact.logits[0])[0, 1] > 0.995
        assert ours.best()[0].score == pytest.approx(exact.best()[0].score, abs=1)


def test_jax_gives_the_same_answer_without_tensorflow(parts, folder, tmp_path):
    (tmp_path / "frame.jpg").write_bytes(FRAMES[0])
    code = """if True:
        import sys
        sys.modules["tensorflow"] = None
        from trainer.models.describer import answering, chat, checkpoint, parts, question
        files = checkpoint.Checkpoint.named(sys.argv[1])
        network, asking = parts.Parts(files, False), question.Question("What?", most_tokens=2)
        seen = network.see([open(sys.argv[2], "rb").read()])
        print(answering.Asked.about(network, chat.Chat(files), asking, seen).best()[0].score)
    """
    said = python(code, folder, tmp_path / "frame.jpg", env={**os.environ, "KERAS_BACKEND": "jax"})
    expected = ask(parts, FRAMES[:1], Question("What?", most_tokens=2)).best()[0]
    assert float(said) == pytest.approx(expected.score, abs=1e-3)


@pytest.mark.parametrize("question", [SHORT, Question("Why?", most_tokens=40)])
def test_the_export_answers_as_this_process_does(parts, question):
    export = export_describer(parts.checkpoint, question)
    with closing(Servable(export)) as served:
        said = served.run("serving_default", padded_frames([FRAMES[:1], FRAMES[:3], FRAMES]))
        description = served.run("describe", {"dummy": np.zeros(1, np.int32)})["description"]
        with pytest.raises(ServingError, match="frame_count must be"):
            served.run("serving_default", {**padded_frames([FRAMES]), "frame_count": [8]})
    for row, frames in enumerate([FRAMES[:1], FRAMES[:3], FRAMES[1::2]]):
        texts, scores, confidences = zip(*ask(parts, frames, question).best(), strict=True)
        assert tuple(text.decode() for text in said["alternatives"][row]) == texts
        np.testing.assert_allclose(said["alternative_scores"][row], scores, atol=1e-3)
        assert said["confidence"][row] == pytest.approx(confidences[0], abs=1e-3)
    contract = Contract.from_json(description[0])
    assert contract.describes and contract.sampling == Sampling(32, 3)


@pytest.mark.skipif(sys.platform != "linux", reason="names the Linux library")
def test_the_cpp_loader_runs_the_export(parts, tmp_path):
    export = export_describer(parts.checkpoint, SHORT)
    with closing(Servable(export)) as served:
        signature = served.signature("serving_default")
    spec = {key: t.name for key, t in [*signature.inputs.items(), *signature.outputs.items()]}
    (tmp_path / "frame.jpg").write_bytes(FRAMES[0])
    spec["jpegs"] = [str(tmp_path / "frame.jpg")]
    library = Path(tf.__file__).with_name("libtensorflow_cc.so.2")
    loader = [sys.executable, "-I", "-S", Path(__file__).with_name("c_loader.py"), library]
    done = subprocess.run([*loader, export, json.dumps(spec)], capture_output=True)
    assert done.stdout.decode()[:-1] == ask(parts, FRAMES[:1]).best()[0].text, done.stderr[-2000:]


@pytest.mark.parametrize(
    ("written", "question", "has_ended", "text"),
    [
        (" A Café  opens.\n", SENTENCE, True, "a café opens"),
        (' A sign says "Stop."', SENTENCE, True, 'a sign says "stop"'),
        (" The image shows a cat.", SENTENCE, True, "a cat"),
        (" One.\n\nTwo is 3.5 m", PARAGRAPH, True, "One. Two is 3.5 m"),
        (" One. Two. And th", PARAGRAPH, False, "One. Two."),
        (" No end", PARAGRAPH, False, "No end"),
    ],
)
def test_an_answer_is_one_tidy_line(chat, written, question, has_ended, text):
    ids = [chat.spellings.index(bytes([byte])) for byte in written.encode()]
    assert chat.text([*ids, chat.end], question, has_ended) == text


def test_marks_in_a_users_prompt_stay_text(chat):
    ids = chat.prompt(question_for(prompt="<image> or <end_of_utterance>?"), 2)
    assert (ids == chat.image).sum() == 2 * 4 and (ids == chat.end).sum() == 1
    assert b"<image> or <end_of_utterance>?" in b"".join(chat.spellings[n] for n in ids)


@pytest.mark.parametrize("prompt", ["", " ", "x" * 2001])
def test_a_prompt_past_the_limits_is_refused(prompt):
    with pytest.raises(CutlineError, match="from 1 to 2000"):
        question_for(prompt=prompt)


def test_weights_in_bfloat16_are_read(parts, tmp_path):
    rounded = Checkpoint.named(write_describer(tmp_path / "half", ml_dtypes.bfloat16))
    np.testing.assert_allclose(rounded.words([3, 5]), parts.checkpoint.words([3, 5]), rtol=0.01)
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
        Chat(checkpoint), Parts(checkpoint, in_8_bits=True)


def test_too_little_memory_is_said_before_any_download(monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=1e9))
    absent = replace(DESCRIBERS["smolvlm2-500m"], repository="no/such")
    with pytest.raises(CutlineError, match=r"needs .* GB of memory and 1\.0 GB is free.*256m"):
        Parts(Checkpoint("smolvlm2-500m", absent), in_8_bits=True)
