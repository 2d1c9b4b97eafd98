"""TensorFlow Serving's REST API, with its tensors in JSON, and Prometheus's page."""

import base64
import json
import re
from typing import Any

import numpy as np
from aiohttp import web
from aiohttp.typedefs import Handler
from google.protobuf.json_format import MessageToDict
from grpc import StatusCode
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from tensorflow_serving.apis import model_pb2

from serving.server.access import guard
from serving.server.core import Core
from serving.server.protocol import DTYPES, MAX_BYTES, Arrays, ServingError, invalid

TIMEOUT = 120.0  # Seconds for a prediction, as Cutline also sets in TensorFlow Serving.
_METRICS_PATH = "/monitoring/prometheus/metrics"
# A character takes up to 12 bytes in an address. This leaves room for a query or a question that
# is well over its own limit, so that the refusal can name that limit.
_LONGEST_ADDRESS = 1 << 17
_NO_VIDEOS = (
    "This route takes frames as JSON, in TensorFlow Serving's format. "
    "Send a whole video to POST /describe, such as with curl -F video=@clip.mp4"
)
_PATH = re.compile(
    r"/v1/models/(?P<name>[^/:]+)(/versions/(?P<version>[0-9]{1,18})|/labels/(?P<label>[^/:]+))?"
    r"(?P<verb>:predict|/metadata|)",
    re.IGNORECASE,
)
_HTTP = {
    StatusCode.INVALID_ARGUMENT: 400,
    StatusCode.FAILED_PRECONDITION: 400,
    StatusCode.OUT_OF_RANGE: 400,
    StatusCode.NOT_FOUND: 404,
    StatusCode.RESOURCE_EXHAUSTED: 429,
    StatusCode.UNAVAILABLE: 503,
    StatusCode.DEADLINE_EXCEEDED: 504,
}


def rest_app(core: Core) -> web.Application:
    async def models(request: web.Request) -> web.Response:
        return web.json_response(await _answer(core, request))

    async def prometheus(_: web.Request) -> web.Response:
        page = generate_latest(core.metrics.registry)
        return web.Response(body=page, headers={"Content-Type": CONTENT_TYPE_LATEST})

    app = web.Application(
        client_max_size=MAX_BYTES,
        middlewares=[_errors_as_json],
        handler_args={"max_line_size": _LONGEST_ADDRESS, "max_field_size": _LONGEST_ADDRESS},
    )
    guard(app, core.options)
    app.add_routes([web.route("*", "/v1/{rest:.*}", models), web.get(_METRICS_PATH, prometheus)])
    return app


@web.middleware
async def _errors_as_json(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except ServingError as error:
        return web.json_response({"error": str(error)}, status=_HTTP.get(error.code, 500))
    except web.HTTPError as error:
        return web.json_response({"error": error.text}, status=error.status)


async def _answer(core: Core, request: web.Request) -> dict[str, Any]:
    path = _PATH.fullmatch(request.path)
    if not path or request.method != ("POST" if path["verb"].startswith(":") else "GET"):
        raise invalid(f"Malformed request: {request.method} {request.path}")
    spec = model_pb2.ModelSpec(name=path["name"], version_label=path["label"])
    if path["version"]:
        spec.version.value = int(path["version"])
    if not path["verb"]:
        return _plain(core.status(spec))
    if request.method == "GET":
        signatures, spec = core.signatures(spec)
        return {"model_spec": _plain(spec), "metadata": {"signature_def": _plain(signatures)}}

    if request.content_type.startswith(("multipart/", "video/")):
        raise invalid(_NO_VIDEOS)
    try:
        body = json.loads(await request.read())
        spec.signature_name = body.get("signature_name", "")
    except web.HTTPRequestEntityTooLarge:
        text = f"The body is over {MAX_BYTES >> 20} MB. {_NO_VIDEOS}"
        raise web.HTTPRequestEntityTooLarge(MAX_BYTES, text=text) from None
    except UnicodeDecodeError:
        raise invalid(f"The body is not UTF-8 text. {_NO_VIDEOS}") from None
    except (ValueError, RecursionError) as error:
        raise invalid(f"JSON Parse error: {error}. {_NO_VIDEOS}") from None
    except (AttributeError, TypeError):
        raise invalid("The body must be a JSON object, and its 'signature_name' a string") from None
    outputs, _ = await core.predict(spec, lambda signature: read_inputs(body, signature), TIMEOUT)
    return write_outputs(outputs, by_row="instances" in body)


def _plain(message: Any) -> dict[str, Any]:
    plain: dict[str, Any] = MessageToDict(
        message, always_print_fields_with_no_presence=True, preserving_proto_field_name=True
    )
    return plain


def read_inputs(body: dict[str, Any], signature: Any) -> Arrays:
    if ("instances" in body) == ("inputs" in body):
        raise invalid("The request needs either an 'instances' or an 'inputs' key")
    names = sorted(signature.inputs)
    columns = body["inputs"] if "inputs" in body else _columns(body["instances"])
    if not _is_named(columns):
        if len(names) > 1:
            raise invalid(f"This signature has several inputs, so name them: {names}")
        columns = {names[0]: columns}
    if sorted(columns) != names:
        raise invalid(
            f"inputs do not match the signature: sent {sorted(columns)}, expected {names}"
        )
    return {
        name: _array(name, columns[name], DTYPES[signature.inputs[name].dtype]) for name in names
    }


def write_outputs(outputs: Arrays, by_row: bool) -> dict[str, Any]:
    decoded: Any = np.frompyfunc(bytes.decode, 1, 1)
    columns = {n: (decoded(v) if v.dtype == object else v).tolist() for n, v in outputs.items()}
    key = "predictions" if by_row else "outputs"
    if len(columns) == 1:
        return {key: next(iter(columns.values()))}
    rows = zip(*columns.values(), strict=True)
    return {key: [dict(zip(columns, row, strict=True)) for row in rows] if by_row else columns}


def _is_named(value: Any) -> bool:
    return isinstance(value, dict) and set(value) != {"b64"}


def _columns(instances: Any) -> Any:
    if not isinstance(instances, list) or not instances:
        raise invalid("'instances' must be a list with at least one value")
    if not _is_named(instances[0]):
        return instances
    if not all(_is_named(row) and row.keys() == instances[0].keys() for row in instances):
        raise invalid("Every instance must have the same keys")
    return {name: [row[name] for row in instances] for name in instances[0]}


def _array(name: str, value: Any, dtype: np.dtype) -> np.ndarray:
    try:
        leaves = np.array(value, object)
        kinds = set(map(type, leaves.ravel()))
        if list in kinds:
            raise ValueError("its lists differ in length; pad them and give counts")
        if dtype.kind == "O":
            return np.array([_bytes(leaf) for leaf in leaves.ravel()], object).reshape(leaves.shape)
        if not kinds <= ({int, float} if dtype.kind == "f" else {int}):
            raise ValueError(f"a value is not of expected type: {dtype.name}")
        return leaves.astype(dtype)
    except (ValueError, OverflowError) as error:
        raise invalid(f"{name}: {error}") from None


def _bytes(leaf: Any) -> bytes:
    if isinstance(leaf, str):
        return leaf.encode()
    if isinstance(leaf, dict) and set(leaf) == {"b64"} and isinstance(leaf["b64"], str):
        text = "".join(leaf["b64"].split()).rstrip("=")
        return base64.b64decode(text + "=" * (-len(text) % 4), validate=True)
    raise ValueError('a value is neither a string nor {"b64": ...}')
