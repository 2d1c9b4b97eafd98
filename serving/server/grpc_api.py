"""PredictionService and ModelService over gRPC."""

import functools
from collections.abc import Awaitable, Callable
from typing import Any

import grpc
from tensorflow_serving.apis import (
    get_model_metadata_pb2,
    model_service_pb2_grpc,
    predict_pb2,
    prediction_service_pb2_grpc,
)

from serving.server.access import KeyInterceptor
from serving.server.core import Core
from serving.server.protocol import MAX_BYTES, ServingError, invalid, read_tensor, write_tensor

Method = Callable[[Any, Any, Any], Awaitable[Any]]


def _with_status(method: Method) -> Method:
    @functools.wraps(method)
    async def call(self: Any, request: Any, context: Any) -> Any:
        try:
            return await method(self, request, context)
        except ServingError as error:
            code, details = error.code, str(error)[:1000]
        await context.abort(code, details)

    return call


class _Service:
    def __init__(self, core: Core) -> None:
        self._core = core

    @_with_status
    async def Predict(self, request: Any, context: Any) -> Any:
        outputs, spec = await self._core.predict(
            request.model_spec,
            lambda signature: _inputs(request, signature),
            context.time_remaining(),
            list(request.output_filter),
        )
        reply = predict_pb2.PredictResponse(model_spec=spec)
        for name, value in outputs.items():
            write_tensor(reply.outputs[name], value)
        return reply

    @_with_status
    async def GetModelMetadata(self, request: Any, context: Any) -> Any:
        if set(request.metadata_field) != {"signature_def"}:
            raise invalid("GetModelMetadataRequest must ask for signature_def, and for no more")
        signatures, spec = self._core.signatures(request.model_spec)
        reply = get_model_metadata_pb2.GetModelMetadataResponse(model_spec=spec)
        reply.metadata["signature_def"].Pack(signatures)
        return reply

    @_with_status
    async def GetModelStatus(self, request: Any, context: Any) -> Any:
        return self._core.status(request.model_spec)

    async def _unimplemented(self, request: Any, context: Any) -> None:
        await context.abort(grpc.StatusCode.UNIMPLEMENTED, "This server offers Predict only")

    def __getattr__(self, method: str) -> Any:
        return self._unimplemented  # Classify, Regress, MultiInference and config reloads.


def _inputs(request: Any, signature: Any) -> dict[str, Any]:
    if extra := sorted(set(request.inputs) - set(signature.inputs)):
        raise invalid(f"input tensor alias not found in signature: {extra[0]}")
    return {name: read_tensor(name, proto) for name, proto in request.inputs.items()}


def grpc_server(core: Core) -> grpc.aio.Server:
    key = core.options.key
    server = grpc.aio.server(
        interceptors=[KeyInterceptor(key)] if key else [],
        options=[
            ("grpc.max_receive_message_length", MAX_BYTES),
            ("grpc.so_reuseport", 0),  # Or a second server would silently share the port.
        ],
    )
    prediction_service_pb2_grpc.add_PredictionServiceServicer_to_server(_Service(core), server)
    model_service_pb2_grpc.add_ModelServiceServicer_to_server(_Service(core), server)
    return server
