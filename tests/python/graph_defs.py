"""Writes small TensorFlow graphs in the protobuf wire format, without TensorFlow."""

import struct

import numpy as np

TYPE_CODES = {"float32": 1, "int32": 3, "int64": 9, "bool": 10}


def varint(value: int) -> bytes:
    value %= 1 << 64
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def field(number: int, value: int | float | str | bytes) -> bytes:
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    if isinstance(value, float):
        return varint(number << 3 | 5) + struct.pack("<f", value)
    data = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(data)) + data


def sizes(shape) -> bytes:
    return field(3, 1) if shape is None else b"".join(field(2, field(1, size)) for size in shape)


def attribute(value) -> bytes:
    """Bytes are an AttrValue as it is."""
    if isinstance(value, list):
        return field(1, b"".join(map(attribute, value)))
    return value if isinstance(value, bytes) else field({str: 2, int: 3, float: 4, bool: 5}[type(value)], value)


def node(name: str, kind: str, *inputs: str, **attributes) -> bytes:
    entries = [field(5, field(1, key) + field(2, attribute(value))) for key, value in attributes.items()]
    return field(1, name) + field(2, kind) + b"".join([*(field(3, x) for x in inputs), *entries])


def placeholder(name: str, shape=(-1,), code: int = 1) -> bytes:
    return node(name, "Placeholder", dtype=field(6, code), shape=field(7, sizes(shape)))


def constant(name: str, value) -> bytes:
    array = np.asarray(value)
    tensor = field(1, TYPE_CODES[array.dtype.name]) + field(2, sizes(array.shape)) + field(4, array.tobytes())
    return node(name, "Const", value=field(8, tensor))


def named(function_name: str) -> bytes:
    return field(10, field(1, function_name))


def function(name: str, arguments: list[str], nodes: list[bytes], results: list[str]) -> bytes:
    signature = field(1, name) + b"".join(field(2, field(1, argument)) for argument in arguments)
    signature += b"".join(field(3, field(1, f"result{i}")) for i in range(len(results)))
    returned = [field(4, field(1, f"result{i}") + field(2, result)) for i, result in enumerate(results)]
    return field(1, signature) + b"".join([*(field(3, x) for x in nodes), *returned])


def graph(*nodes: bytes, functions=(), producer: int = 1000) -> bytes:
    library = field(2, b"".join(field(1, x) for x in functions))
    return b"".join(field(1, x) for x in nodes) + library + field(4, field(1, producer))
