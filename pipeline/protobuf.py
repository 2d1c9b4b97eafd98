"""Protocol buffer classes from a table of fields, where a format's own package costs too much."""

from collections.abc import Mapping, Sequence
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory


def message_classes(messages: Mapping[str, Sequence[str]], syntax: str) -> dict[str, Any]:
    """Returns a class for each message. A field is given as "[repeated] type name number"."""
    file = descriptor_pb2.FileDescriptorProto(name="messages.proto", syntax=syntax)
    for message, fields in messages.items():
        described = file.message_type.add(name=message)
        for *repeated, kind, name, number in map(str.split, fields):
            described.field.add(
                name=name,
                number=int(number),
                label="LABEL_REPEATED" if repeated else "LABEL_OPTIONAL",
                type="TYPE_MESSAGE" if kind in messages else f"TYPE_{kind.upper()}",
                type_name=f".{kind}" if kind in messages else None,
            )
    return dict(message_factory.GetMessages([file], descriptor_pool.DescriptorPool()))
