"""A crowd of clients for a server on loopback."""

import asyncio
import time
from collections import Counter
from dataclasses import dataclass, field

import grpc
import numpy as np
from tensorflow_serving.apis import predict_pb2

from preprocessing.features.contract import padded
from serving.server.protocol import Arrays, write_tensor


@dataclass
class Crowd:
    """Clients that each send one `from_features` request after another, and never retry."""

    target: str
    videos: list[np.ndarray]
    seconds: list[float] = field(default_factory=list)
    outcomes: Counter[str] = field(default_factory=Counter)
    captions: dict[int, set[bytes]] = field(default_factory=dict)

    async def send(self, requests: int, clients: int = 32) -> float:
        """Returns requests per second."""
        bodies = [_request(padded([video])) for video in self.videos]
        numbers, began = iter(range(requests)), time.perf_counter()
        async with grpc.aio.insecure_channel(self.target) as channel:
            method = "/tensorflow.serving.PredictionService/Predict"
            predict = channel.unary_unary(method, None, predict_pb2.PredictResponse.FromString)

            async def client() -> None:
                for n in numbers:
                    start, video = time.perf_counter(), n % len(bodies)
                    try:
                        reply = await predict(bodies[video], timeout=120)
                    except grpc.RpcError as error:
                        self.outcomes[error.code().name] += 1
                        continue
                    self.seconds.append(time.perf_counter() - start)
                    self.outcomes[f"version {reply.model_spec.version.value}"] += 1
                    self.captions.setdefault(video, set()).update(
                        reply.outputs["caption"].string_val
                    )

            await asyncio.gather(*(client() for _ in range(clients)))
        return requests / (time.perf_counter() - began)


def _request(inputs: Arrays) -> bytes:
    spec = {"name": "cutline", "signature_name": "from_features"}
    request = predict_pb2.PredictRequest(model_spec=spec)
    for name, value in inputs.items():
        write_tensor(request.inputs[name], value, compact=True)
    return request.SerializeToString()
