"""Writes a describer's folder whose network is tiny and random."""

import json

import numpy as np
from safetensors.numpy import save_file
from tokenizers import Tokenizer, models, pre_tokenizers

MARKS = ["<|im_start|>", "<fake_token_around_image>", "<global-img>", "<image>"]
MARKS += ["<end_of_utterance>"]
VOCABULARY, TOWER, WIDTH, DEPTH = 256 + len(MARKS), 64, 48, 2
CONFIG = {
    "model_type": "smolvlm",
    "scale_factor": 2,
    "image_token_id": 256 + MARKS.index("<image>"),
    "pad_token_id": 0,
    "tie_word_embeddings": False,
    "vision_config": {
        "hidden_size": TOWER,
        "intermediate_size": TOWER,
        "num_attention_heads": 1,
        "num_hidden_layers": 1,
        "image_size": 32,
        "patch_size": 8,
    },
    "text_config": {
        "model_type": "llama",
        "hidden_size": WIDTH,
        "intermediate_size": WIDTH,
        "num_attention_heads": 6,
        "num_key_value_heads": 2,
        "head_dim": 8,
        "num_hidden_layers": DEPTH,
        "rope_theta": 100.0,
        "rms_norm_eps": 1e-5,
        "vocab_size": VOCABULARY,
    },
}


def write_describer(folder, dtype=np.float32):
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(CONFIG))
    letters = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({letter: n for n, letter in enumerate(letters)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.add_special_tokens(MARKS)
    tokenizer.save(str(folder / "tokenizer.json"))

    random, weights = np.random.default_rng(0), {}
    for name, shape in _shapes().items():
        noise = random.normal(size=shape)
        is_gain = len(shape) == 1 and name.endswith("weight")
        weights[name] = 1 + noise / 5 if is_gain else noise / np.prod(shape[1:] or 25) ** 0.5
    weights["lm_head.weight"] *= 4  # Clear favourites, so that rounding changes no choice.
    save_file({name: w.astype(dtype) for name, w in weights.items()}, folder / "model.safetensors")
    return folder


def _shapes():
    square = (TOWER, TOWER)
    tower = {"embeddings.patch_embedding": (TOWER, 3, 8, 8), "post_layernorm": (TOWER,)}
    tower |= {f"encoder.layers.0.layer_norm{n}": (TOWER,) for n in (1, 2)}
    tower |= {f"encoder.layers.0.mlp.fc{n}": square for n in (1, 2)}
    tower |= {f"encoder.layers.0.self_attn.{n}_proj": square for n in ("q", "k", "v", "out")}
    layer = {"input_layernorm": (WIDTH,), "post_attention_layernorm": (WIDTH,)}
    layer |= {f"self_attn.{n}_proj": (WIDTH if n in "qo" else 16, WIDTH) for n in "qkvo"}
    layer |= {f"mlp.{n}_proj": (WIDTH, WIDTH) for n in ("gate", "up", "down")}
    shapes = {
        "model.vision_model.embeddings.position_embedding.weight": (16, TOWER),
        "model.connector.modality_projection.proj.weight": (WIDTH, 4 * TOWER),
        "model.text_model.embed_tokens.weight": (VOCABULARY, WIDTH),
        "model.text_model.norm.weight": (WIDTH,),
        "lm_head.weight": (VOCABULARY, WIDTH),
    }
    for name, shape in tower.items():
        shapes[f"model.vision_model.{name}.weight"] = shape
        shapes[f"model.vision_model.{name}.bias"] = shape[:1]
    for n in range(DEPTH):
        shapes |= {f"model.text_model.layers.{n}.{name}.weight": s for name, s in layer.items()}
    return shapes
