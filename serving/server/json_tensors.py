"""Tensors in the REST API's JSON, by row ("instances") or by column ("inputs")."""

import base64
from typing import Any

import numpy as np

from serving.protocol.status import invalid
from serving.protocol.tensors import DTYPES, Arrays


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
