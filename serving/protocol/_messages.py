"""Predict's request and reply, as far as the client reads and writes them.

TensorFlow Serving's own modules import all of TensorFlow, which takes seconds. These messages are
the same on the wire, and live in a pool of their own, so that a process may hold both kinds.
"""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

PREDICT = "/tensorflow.serving.PredictionService/Predict"
# Each field is "[repeated] type name number". On the wire, a map is a list of entries.
_MESSAGES = {
    "Dim": ["int64 size 1"],
    "Shape": ["repeated Dim dim 2"],
    "Tensor": [
        "int32 dtype 1",
        "Shape tensor_shape 2",
        "bytes tensor_content 4",
        "repeated float float_val 5",
        "repeated int32 int_val 7",
        "repeated bytes string_val 8",
    ],
    "Entry": ["string key 1", "Tensor value 2"],
    "Version": ["int64 value 1"],
    "ModelSpec": [
        "string name 1",
        "Version version 2",
        "string signature_name 3",
        "string version_label 4",
    ],
    "PredictRequest": ["ModelSpec model_spec 1", "repeated Entry inputs 2"],
    "PredictResponse": ["repeated Entry outputs 1", "ModelSpec model_spec 2"],
}


def _classes() -> dict[str, Any]:
    file = descriptor_pb2.FileDescriptorProto(name="predict.proto", syntax="proto3")
    for message, fields in _MESSAGES.items():
        described = file.message_type.add(name=message)
        for *repeated, kind, name, number in map(str.split, fields):
            described.field.add(
                name=name,
                number=int(number),
                label="LABEL_REPEATED" if repeated else "LABEL_OPTIONAL",
                type="TYPE_MESSAGE" if kind in _MESSAGES else f"TYPE_{kind.upper()}",
                type_name=f".{kind}" if kind in _MESSAGES else None,
            )
    return dict(message_factory.GetMessages([file], descriptor_pool.DescriptorPool()))


_CLASSES = _classes()
PredictRequest, PredictResponse = _CLASSES["PredictRequest"], _CLASSES["PredictResponse"]
