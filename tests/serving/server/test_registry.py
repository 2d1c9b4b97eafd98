import asyncio
import json
from unittest import mock

import pytest
import tensorflow as tf
from tensorflow_serving.apis import model_pb2

from preprocessing.backbones.picture_text import PictureText
from preprocessing.backbones.weights import SIGLIP2
from preprocessing.features.contract import Contract
from preprocessing.video.sampling import Sampling
from serving.server import core as module
from serving.server.core import Registry
from serving.server.options import ServerOptions
from serving.server.servable import NoMemoryError, Servable, _TunedTower


@pytest.fixture
def registry(tmp_path, monkeypatch):
    monkeypatch.setattr(module, "_return_memory", mock.Mock())
    monkeypatch.setattr(module, "Servable", mock.Mock())
    (tmp_path / "1").mkdir()
    registry = Registry(ServerOptions(tmp_path))
    asyncio.run(registry.refresh())
    (tmp_path / "2").mkdir()
    return registry


def test_a_version_that_is_withdrawn_while_it_loads_is_never_served(registry):
    first, second = registry.loaded[1], mock.Mock()
    module.Servable.side_effect = lambda folder: folder.rmdir() or second
    asyncio.run(registry.refresh())
    assert registry.loaded == {1: first} and second.close.called


def test_a_version_that_found_no_memory_is_tried_again(registry, monkeypatch):
    monkeypatch.setattr(module, "_SECONDS_UNTIL_RETRY", 0)
    module.Servable.side_effect = [NoMemoryError("full"), mock.Mock()]
    asyncio.run(registry.refresh())
    assert list(registry.loaded) == [1]
    asyncio.run(registry.refresh())
    assert list(registry.loaded) == [2]


def test_memory_is_returned_once_after_each_spell_of_requests(registry, tmp_path):
    (tmp_path / "2").rmdir()
    with registry.use(model_pb2.ModelSpec(name="cutline")):
        asyncio.run(registry.refresh())
        assert not module._return_memory.called
    for _ in range(2):
        asyncio.run(registry.refresh())
    assert module._return_memory.call_count == 1


def test_a_full_gpu_is_not_a_corrupt_model(job, monkeypatch):
    full = tf.errors.ResourceExhaustedError(None, None, "OOM when allocating tensor")
    monkeypatch.setattr(tf.compat.v1.saved_model, "load", mock.Mock(side_effect=full))
    with pytest.raises(NoMemoryError, match="not enough"):
        Servable(job() / "export/1")


@pytest.mark.parametrize(
    ("status", "exported_with", "is_tuned"),
    [
        ("/weights", "these", True),
        ("/weights", "others", False),
        ("missing: fetched on first use", "these", False),
        ("/weights", None, False),  # An older export does not say.
    ],
)
def test_frames_leave_the_graph_only_for_the_exports_own_weights(
    status, exported_with, is_tuned, monkeypatch
):
    monkeypatch.setattr("serving.server.servable.has_gpu", lambda: False)
    monkeypatch.setattr(type(SIGLIP2), "status", lambda _: status)
    monkeypatch.setattr(type(SIGLIP2), "digest", lambda _: "these")
    monkeypatch.setattr(PictureText, "pictures", mock.Mock())
    contract = json.loads(Contract("grounded", "siglip2", 768, Sampling(224, 8), 2, 5).to_json())
    described = {**contract, "backbone_weights": exported_with, "key_frames": True}
    assert bool(_TunedTower.of(json.dumps(described))) == is_tuned
