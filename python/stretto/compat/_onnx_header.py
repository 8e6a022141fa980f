"""Reads what an ONNX file declares about itself, word for word. An engine tells only what it has made of that."""

import mmap
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias

Size: TypeAlias = int | str | None

_VARINT, _DELIMITED = 0, 2
_FIXED_WIDTHS = {1: 8, 5: 4}


@dataclass
class ModelMetadata:
    producer_name: str = ""
    graph_name: str = ""
    graph_description: str = ""
    domain: str = ""
    description: str = ""
    version: int = 2**63 - 1  # ONNX Runtime's sign for none
    custom_metadata_map: dict[str, str] = field(default_factory=dict)


@dataclass
class Header:
    metadata: ModelMetadata
    # By name. An input that has an initialiser is a weight, and is left out.
    inputs: dict[str, list[Size]]
    outputs: dict[str, list[Size]]


class _Message:
    """A protobuf message, whose fields are found but not read until they are asked for."""

    def __init__(self, content: memoryview) -> None:
        self._content = content
        self._position = 0
        self._numbers: dict[int, int] = {}
        self._parts: dict[int, list[memoryview]] = {}
        while self._position < len(content):
            tag, wire_type = divmod(self._varint(), 8)
            if wire_type == _VARINT:
                self._numbers[tag] = self._varint()
                continue
            size = self._varint() if wire_type == _DELIMITED else _FIXED_WIDTHS[wire_type]
            self._parts.setdefault(tag, []).append(content[self._position : self._position + size])
            self._position += size

    def _varint(self) -> int:
        value = 0
        for shift in range(0, 70, 7):
            byte = self._content[self._position]
            self._position += 1
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value
        raise ValueError("a number has no end")

    def number(self, tag: int) -> int | None:
        value = self._numbers.get(tag)
        return value - 2**64 if value is not None and value >= 2**63 else value

    def text(self, tag: int) -> str:
        return str(self._parts[tag][-1], "utf-8", "replace") if tag in self._parts else ""

    def all(self, tag: int) -> Iterator["_Message"]:
        return map(_Message, self._parts.get(tag, ()))

    def one(self, tag: int) -> "_Message":
        return _Message(self._parts[tag][-1] if tag in self._parts else memoryview(b""))


def _size(dimension: _Message) -> Size:
    value = dimension.number(1)
    return value if value is not None and value >= 0 else dimension.text(2) or None


def _shapes(values: Iterator[_Message]) -> dict[str, list[Size]]:
    # ValueInfoProto.type.tensor_type.shape.dim
    return {value.text(1): [*map(_size, value.one(2).one(1).one(2).all(1))] for value in values}


def _parse(model: _Message) -> Header:
    graph = model.one(7)
    metadata = ModelMetadata(model.text(2), graph.text(2), graph.text(10), model.text(4), model.text(6))
    metadata.custom_metadata_map = {entry.text(1): entry.text(2) for entry in model.all(14)}
    if (version := model.number(5)) is not None:
        metadata.version = version
    weights = {tensor.text(8) for tensor in graph.all(5)}
    inputs = {name: shape for name, shape in _shapes(graph.all(11)).items() if name not in weights}
    return Header(metadata, inputs, _shapes(graph.all(12)))


def read_header(source: str | os.PathLike[str] | bytes) -> Header | None:
    """None for anything but a sound ONNX file. It is for the load to say what that is."""
    try:
        if isinstance(source, bytes):
            content = memoryview(source)
        elif Path(source).is_file():
            with Path(source).open("rb") as file:
                content = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
        else:
            return None
        model = _Message(content)
        header = _parse(model) if model.number(1) else None  # the version of the format
    except (LookupError, OSError, ValueError):
        return None
    return header if header and header.outputs else None
