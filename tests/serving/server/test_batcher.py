import asyncio
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from grpc import StatusCode
from tensorflow.core.framework.tensor_pb2 import TensorProto

from serving.server.batcher import Batcher, Metrics
from serving.server.options import ServerOptions
from serving.server.protocol import ServingError, invalid, read_tensor


class Echo:
    """Returns its input once released, and refuses a batch with a negative number in it."""

    def __init__(self):
        self.batches, self.released = [], threading.Event()

    def run(self, signature, inputs):
        self.batches.append(inputs["appearance"][:, 0, 0].tolist())
        self.released.wait(10)
        if inputs["appearance"].min() < 0:
            raise invalid("negative")
        return {**inputs, "boundary_probability": inputs["frames"]}


def play(values, late=(), expired=(), cancelled=(), **options):
    """Sends `values` at once, then `late` while the first batch is being computed."""
    model = Echo()

    async def main():
        batcher = Batcher(ServerOptions(Path(), **options), Metrics())

        def send(value):
            inputs = {"appearance": np.full((1, abs(value), 1), value, np.float32)}
            inputs |= {"frames": inputs["appearance"][..., 0], "appearance_count": np.int32([1])}
            deadline = time.monotonic() + (-1 if value in expired else 60)
            return asyncio.create_task(batcher.run(model, "any", inputs, deadline))

        calls = {value: send(value) for value in values}
        while not model.batches:
            await asyncio.sleep(0.001)
        calls |= {value: send(value) for value in late}
        await asyncio.sleep(0.01)
        at_once = [value for value, call in calls.items() if call.done()]
        for value in cancelled:
            calls[value].cancel()
        model.released.set()
        return await asyncio.gather(*calls.values(), return_exceptions=True), at_once

    return *asyncio.run(main()), model.batches


def test_requests_share_batches_and_get_back_their_own_length():
    replies, _, batches = play([1, 2, 3, 4, 5], max_batch_size=3)
    assert batches == [[1, 2, 3], [4, 5]]
    assert [r["appearance"].ravel().tolist() for r in replies] == [[n] * n for n in range(1, 6)]


def test_one_bad_request_fails_alone():
    replies, *_ = play([1, -2, 3, 4])
    assert [isinstance(reply, ServingError) for reply in replies] == [False, True, False, False]


def test_a_full_queue_refuses_at_once():
    replies, at_once, batches = play([1], late=[2, 3, 4], max_queue=2)
    assert at_once == [4] and replies[3].code == StatusCode.UNAVAILABLE and batches == [[1], [2, 3]]


def test_expired_and_abandoned_requests_are_not_computed():
    replies, _, batches = play([1], late=[2, 3, 4], expired=[2], cancelled=[3])
    assert batches == [[1], [4]] and replies[1].code == StatusCode.DEADLINE_EXCEEDED


def test_a_small_message_cannot_claim_a_huge_tensor():
    proto = TensorProto(
        dtype="DT_FLOAT", float_val=[1], tensor_shape={"dim": [{"size": 10**6}] * 2}
    )
    with pytest.raises(ServingError, match="over"):
        read_tensor("appearance", proto)
