"""The requests that a server runs before it takes traffic, so that no user pays for the first."""

from pathlib import Path

import numpy as np
import tensorflow as tf
from PIL import Image
from tensorflow_serving.apis import prediction_log_pb2

from preprocessing.features.contract import Contract, padded, padded_frames
from preprocessing.features.streams import Sampler
from preprocessing.video.sampling import Sampling, jpeg

WARM_UP = Path("assets.extra") / "tf_serving_warmup_requests"


def write_warm_up(export: Path, contract: Contract) -> None:
    features = {stream.name: np.ones((1, stream.width)) for stream in contract.streams}
    requests = {"from_features": padded([features]), "describe": {"dummy": np.ones(1, np.int32)}}
    if not contract.ready_made:
        video = {name: _one_step(sampler) for name, sampler in contract.samplers.items()}
        requests |= dict.fromkeys(("serving_default", "segment"), padded_frames([video]))
    if contract.describes:
        del requests["from_features"], requests["segment"]
    (export / WARM_UP).parent.mkdir(exist_ok=True)
    with tf.io.TFRecordWriter(str(export / WARM_UP)) as writer:
        for signature, inputs in requests.items():
            entry = prediction_log_pb2.PredictionLog()
            request = entry.predict_log.request
            request.model_spec.signature_name = signature
            for name, value in inputs.items():
                request.inputs[name].CopyFrom(tf.make_tensor_proto(value))
            writer.write(entry.SerializeToString(deterministic=True))


def _one_step(sampler: Sampler) -> list[bytes] | list[float]:
    if isinstance(sampler, Sampling):
        picture = Image.radial_gradient("L").resize((sampler.size,) * 2)
        return [jpeg(picture, sampler.jpeg_quality)] * sampler.group
    return [0.0] * sampler.group
