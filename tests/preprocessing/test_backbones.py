import io

import numpy as np
import pytest
from PIL import Image

from pipeline.errors import CutlineError
from preprocessing.backbones import load_backbone
from preprocessing.backbones.picture_text import picture_text
from preprocessing.backbones.weights import RESNET50, SIGLIP, SIGLIP2, HubModel
from preprocessing.features.extraction import FeatureSpec, activations
from preprocessing.video.sampling import pixels


def cosines(a, b):
    return (a * b).sum(1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)


@pytest.fixture
def transformers():
    torch = pytest.importorskip("torch", reason="needs the `reference` extra")
    with torch.inference_mode():
        yield pytest.importorskip("transformers", reason="needs the `reference` extra")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "model", "processor", "hub"),
    [
        ("siglip2", "SiglipVisionModel", "SiglipImageProcessorPil", SIGLIP2),
        ("resnet50", "ResNetModel", "ConvNextImageProcessorPil", RESNET50),
    ],
)
def test_a_backbone_matches_its_reference(name, model, processor, hub, real_clips, transformers):
    spec = FeatureSpec(name, max_frames=1)
    jpegs = [spec.sampling.jpegs(clip)[0] for clip in real_clips]
    prepare, network = (
        getattr(transformers, kind).from_pretrained(hub.repository) for kind in (processor, model)
    )
    images = [Image.open(io.BytesIO(jpeg)) for jpeg in jpegs]
    inputs = prepare(images, do_resize=False, return_tensors="pt")
    expected = network(**inputs).pooler_output.flatten(1).numpy()
    found = np.asarray(load_backbone(name)(pixels(jpegs)))
    in_8_bits = cosines(found, activations(spec, jpegs)).min()
    assert in_8_bits > (0.97 if name == "siglip2" else 0.99)
    assert cosines(found, expected).min() > 0.99999
    assert cosines(found, expected[::-1]).min() < 0.95


def test_the_text_tower_matches_its_reference(siglip, transformers):
    from preprocessing.text.sentences import embed_sentences

    sentences = ["two dogs swim in a pool", "a chef's knife, on a café table!"]
    words = transformers.AutoTokenizer.from_pretrained(SIGLIP2.repository)
    ids = words(sentences, padding="max_length", max_length=64, return_tensors="pt").input_ids
    tower = transformers.SiglipTextModel.from_pretrained(SIGLIP2.repository)
    expected = tower(ids).pooler_output.numpy()
    assert cosines(embed_sentences(sentences, "siglip2"), expected).min() > 0.997
    assert cosines(expected, expected[::-1]).max() < 0.9


def test_the_first_siglip_reads_text_as_it_was_trained_to():
    tokens = picture_text("siglip").tokens
    assert tokens("A chef's knife!") == tokens("a chefs knife")
    assert len(tokens("word " * 99)) == 64 and tokens("a dog")[-1] == 1
    assert SIGLIP.revision and SIGLIP2.revision


def test_offline_it_says_how_to_name_a_folder(monkeypatch):
    def offline(*_, **__):
        raise ConnectionError

    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    with pytest.raises(CutlineError, match="set WEIGHTS_DIR to that folder"):
        HubModel("not/cached", "WEIGHTS_DIR").file("model.safetensors")


def test_a_named_folder_is_used_and_checked(monkeypatch, tmp_path):
    monkeypatch.setenv(SIGLIP.variable, str(tmp_path))
    with pytest.raises(CutlineError, match=r"has no model\.safetensors"):
        SIGLIP.tensors("vision_model")
    (tmp_path / "model.safetensors").write_text("<html>")
    with pytest.raises(CutlineError, match="not a whole safetensors file"):
        SIGLIP.tensors("vision_model")
