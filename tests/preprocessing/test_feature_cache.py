from unittest import mock

import numpy as np
import pytest

from preprocessing.backbones import Backbone
from preprocessing.datasets import Clip, Dataset
from preprocessing.features import extraction
from preprocessing.features.specification import FeatureSpec
from preprocessing.records.shards import build_records, parse
from preprocessing.runtime import gpu


@pytest.mark.parametrize("backbone", ["siglip2", "resnet50", "inception-resnet-v2"])
def test_features_of_one_precision_are_not_taken_for_the_others(backbone, clips, tmp_path):
    spec, dataset = FeatureSpec(backbone), Dataset("one", (Clip("a", "train", ("b",), clips[0]),))
    network = mock.Mock(side_effect=lambda *_: np.full((1, spec.width), gpu.has_gpu(), "f"))
    inputs = set()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CUTLINE_CACHE", str(tmp_path))
        patch.setattr(Backbone, "identity", lambda _: "weights")
        patch.setattr(extraction, "_activations", network)
        for has_gpu in False, True, False:
            patch.setattr(gpu, "has_gpu", mock.Mock(return_value=has_gpu))
            assert extraction.extract(spec, clips[0])[0, 0] == has_gpu
            records = build_records(dataset, spec)
            (record,) = records.serialized("train").batch(1)
            assert parse(record, spec)["appearance"][0, 0, 0] == has_gpu
            inputs.add(records.inputs)
    assert network.call_count == 2 and len(inputs) == 1  # So a job may move to a GPU.
