"""Captions a video on TensorFlow Serving or `cutline serve`, without Cutline. Copy it freely.

pip install tensorflow-serving-api av
python grpc_client.py clip.mp4 localhost:8500
"""

import json
import sys

import av
import grpc
import numpy as np
import tensorflow as tf
from tensorflow_serving.apis import predict_pb2, prediction_service_pb2_grpc


def caption(path, channel):
    """Asks the model how it wants its frames, and sends it those."""
    description = predict(channel, "describe", dummy=[0])["description"].string_val[0]
    frames = list(sample(path, json.loads(description)["streams"]["appearance"]["sampling"]))
    outputs = predict(channel, "serving_default", frames=[frames], frame_count=[len(frames)])
    if "error" in outputs and outputs["error"].string_val[0]:
        raise ValueError(f"{path}: {outputs['error'].string_val[0].decode()}")
    return outputs["caption"].string_val[0].decode()


def predict(channel, signature, **inputs):
    request = predict_pb2.PredictRequest(
        model_spec={"name": "cutline", "signature_name": signature},
        inputs={name: tf.make_tensor_proto(value) for name, value in inputs.items()},
    )
    return prediction_service_pb2_grpc.PredictionServiceStub(channel).Predict(request, 600).outputs


def sample(path, sampling):
    """Yields every `stride`-th frame or, if those are too many, the middles of equal spans."""
    with av.open(path) as video:
        count = sum(packet.size > 0 and not packet.is_discard for packet in video.demux(video=0))
    wanted, most = range(0, count, sampling["stride"] or 1), sampling["max_frames"]
    if len(wanted) > most:
        wanted = {(2 * n + 1) * count // (2 * most) for n in range(most)}
    with av.open(path) as video:
        for number, frame in enumerate(video.decode(video=0)):
            if number in wanted:
                yield jpeg(frame, sampling["size"])


def jpeg(frame, size):
    """Returns the frame upright, squashed to a square, as a JPEG without chroma subsampling."""
    upright = np.rot90(frame.to_ndarray(format="rgb24"), round(frame.rotation / 90))
    picture = av.VideoFrame.from_ndarray(np.ascontiguousarray(upright), "rgb24")
    encoder = av.CodecContext.create("mjpeg", "w")
    encoder.width, encoder.height, encoder.pix_fmt = size, size, "yuvj444p"
    encoder.qmin = encoder.qmax = 2  # About as fine as JPEG quality 95.
    return bytes(
        encoder.encode(picture.reformat(size, size, "yuvj444p", interpolation="BICUBIC"))[0]
    )


if __name__ == "__main__":
    with grpc.insecure_channel(sys.argv[2], [("grpc.enable_http_proxy", 0)]) as opened:
        print(caption(sys.argv[1], opened))
