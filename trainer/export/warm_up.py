"""The requests that a server runs before it takes traffic, so that no user pays for the first."""

import io
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from PIL import Image
from tensorflow_serving.apis import prediction_log_pb2

from preprocessing.features import FeatureSpec

WARM_UP = Path("assets.extra") / "tf_serving_warmup_requests"


def write_warm_up(export: Path, spec: FeatureSpec) -> None:
    picture = io.BytesIO()
    Image.radial_gradient("L").resize((spec.sampling.size,) * 2).save(picture, "JPEG")
    one = np.ones(1, np.int32)
    frames = {"frames": [[picture.getvalue()]], "frame_count": one}
    features = {"appearance": np.ones((1, 1, spec.width), np.float32), "appearance_count": one}
    requests: dict[str, Any] = {
        "serving_default": frames,
        "segment": frames,
        "from_features": features,
        "describe": {"dummy": one},
    }
    (export / WARM_UP).parent.mkdir(exist_ok=True)
    with tf.io.TFRecordWriter(str(export / WARM_UP)) as writer:
        for signature, inputs in requests.items():
            entry = prediction_log_pb2.PredictionLog()
            request = entry.predict_log.request
            request.model_spec.signature_name = signature
            for name, value in inputs.items():
                request.inputs[name].CopyFrom(tf.make_tensor_proto(value))
            writer.write(entry.SerializeToString(deterministic=True))
