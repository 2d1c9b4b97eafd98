"""The three calls of TF Serving's protocol, whichever transport they come by."""

import time
from collections.abc import Callable, Sequence
from typing import Any

from grpc import StatusCode
from tensorflow_serving.apis import get_model_metadata_pb2, get_model_status_pb2, model_pb2

from serving.protocol.status import ServingError, invalid
from serving.protocol.tensors import Arrays
from serving.server.batcher import Batcher
from serving.server.metrics import Metrics
from serving.server.options import ServerOptions
from serving.server.registry import Registry
from serving.server.servable import DEFAULT_SIGNATURE


class Core:
    def __init__(self, options: ServerOptions) -> None:
        self.options, self.metrics, self.registry = options, Metrics(), Registry(options)
        self._batcher = Batcher(options, self.metrics)
        self.metrics.version.set_function(lambda: max(self.registry.loaded, default=0))

    async def predict(
        self,
        spec: Any,
        read_inputs: Callable[[Any], Arrays],
        timeout: float | None = None,
        output_filter: Sequence[str] = (),
    ) -> tuple[Arrays, Any]:
        """The outputs, and the ModelSpec that gave them. `read_inputs` gets the SignatureDef."""
        began, status = time.monotonic(), StatusCode.CANCELLED
        deadline = began + (float("inf") if timeout is None else timeout)
        name = spec.signature_name or DEFAULT_SIGNATURE
        try:
            with self.registry.use(spec) as (version, servable):
                signature = servable.signature(name)
                _check_filter(output_filter, signature)
                inputs = read_inputs(signature)
                servable.check(name, inputs)
                outputs = await self._batcher.run(servable, name, inputs, deadline)
            status = StatusCode.OK
        except ServingError as error:
            status = error.code
            raise
        finally:
            self.metrics.requests.labels(status.name).inc()
            self.metrics.seconds.observe(time.monotonic() - began)
        used = model_pb2.ModelSpec(name=spec.name, version={"value": version}, signature_name=name)
        return {key: outputs[key] for key in output_filter or outputs}, used

    def signatures(self, spec: Any) -> tuple[Any, Any]:
        """A SignatureDefMap, and the ModelSpec that it belongs to."""
        with self.registry.use(spec) as (version, servable):
            found = get_model_metadata_pb2.SignatureDefMap(signature_def=servable.signatures)
        return found, model_pb2.ModelSpec(name=spec.name, version={"value": version})

    def status(self, spec: Any) -> Any:
        """As in TF Serving, a label here selects nothing: every version is listed."""
        if not spec.name:
            raise invalid("Missing ModelSpec name")
        statuses = self.registry.statuses if spec.name == self.options.model_name else {}
        wanted = "any versions"
        if spec.HasField("version"):
            statuses = {n: status for n, status in statuses.items() if n == spec.version.value}
            wanted = f"version {spec.version.value}"
        if not statuses:
            raise ServingError(
                StatusCode.NOT_FOUND, f"Could not find {wanted} of model {spec.name}"
            )
        newest_first = [statuses[version] for version in sorted(statuses, reverse=True)]
        return get_model_status_pb2.GetModelStatusResponse(model_version_status=newest_first)


def _check_filter(output_filter: Sequence[str], signature: Any) -> None:
    for n, alias in enumerate(output_filter):
        if alias not in signature.outputs:
            raise invalid(f"output tensor alias not found in signature: {alias}")
        if alias in output_filter[:n]:
            raise invalid(f"duplicate output tensor alias: {alias}")
