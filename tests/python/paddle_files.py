"""Reads and writes Paddle's files without Paddle: enough to make small programs, and weights for large ones."""

import json
import struct
from collections.abc import Iterator
from pathlib import Path

import numpy as np

TYPE_CODES = {"bool": 0, "int32": 2, "int64": 3, "float32": 5, "int8": 21}
DENSE_TENSOR = 7

# ---- Protobuf ----


def varint(number: int) -> bytes:
    number %= 1 << 64
    return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + varint(number // 128)


def field(number: int, value) -> bytes:
    if isinstance(value, list):
        return b"".join(field(number, element) for element in value)
    if isinstance(value, float):
        return varint(8 * number + 5) + struct.pack("<f", value)
    if isinstance(value, int):
        return varint(8 * number) + varint(value)
    data = value.encode() if isinstance(value, str) else value
    return varint(8 * number + 2) + varint(len(data)) + data


def fields(message: bytes, wanted: int) -> Iterator[int | bytes]:
    position = 0

    def number() -> int:
        nonlocal position
        result, shift = 0, 0
        while shift == 0 or message[position - 1] >= 128:
            result, shift, position = result | message[position] % 128 << shift, shift + 7, position + 1
        return result

    while position < len(message):
        key = number()
        value = number() if key % 8 in (0, 2) else {1: 8, 5: 4}[key % 8]
        if key % 8 != 0:
            value, position = message[position : position + value], position + value
        if key // 8 == wanted:
            yield value


# ---- Parameters ----


def tensor_description(dtype, shape) -> bytes:
    return field(1, TYPE_CODES[np.dtype(dtype).name]) + field(2, list(shape))


def record(array: np.ndarray) -> bytes:
    description = tensor_description(array.dtype, array.shape)
    return struct.pack("<IQIi", 0, 0, 0, len(description)) + description + array.tobytes()


def combined(parameters: dict[str, np.ndarray]) -> bytes:
    return b"".join(record(parameters[name]) for name in sorted(parameters))


def declared_parameters(program: Path) -> dict[str, list[int]]:
    """Their shapes, by name."""
    if program.suffix == ".json":
        operations = json.loads(program.read_text())["program"]["regions"][0]["blocks"][0]["ops"]
        return {op["A"][3]: op["O"]["TT"]["D"][1] for op in operations if op["#"] == "p"}
    shapes = {}
    for variable in fields(next(fields(program.read_bytes(), 1)), 3):
        kind = next(fields(variable, 2))
        if any(fields(variable, 3)) and next(fields(kind, 1)) == DENSE_TENSOR:
            shapes[next(fields(variable, 1)).decode()] = list(fields(next(fields(next(fields(kind, 3)), 1)), 2))
    return shapes


def seeded_parameters(program: Path, gain: float) -> bytes:
    """Weights that roughly keep a signal's size, if the gain suits the network's activations."""
    random = np.random.default_rng(0)

    def make(name: str, shape: list[int]) -> np.ndarray:
        if len(shape) > 1:
            return random.normal(0, gain / np.sqrt(shape[0] if len(shape) == 2 else np.prod(shape[1:])), shape)
        is_factor = name.endswith(("scale", "variance", ".w_0", ".w_2"))
        return random.uniform(0.9, 1.1, shape) if is_factor else random.normal(0, 0.05, shape)

    return combined({name: make(name, s).astype(np.float32) for name, s in declared_parameters(program).items()})


# ---- Legacy programs ----


def variable(name: str, shape, dtype="float32", *, saved: bool = False, lod: bool = False) -> bytes:
    dense = field(1, tensor_description(dtype, shape)) + field(2, int(lod))
    kind = field(1, DENSE_TENSOR) + field(3, dense)
    return field(3, field(1, name) + field(2, kind) + field(3, int(saved)) + field(4, 1))


def operation(kind: str, inputs: dict, outputs: dict, **attributes) -> bytes:
    def slots(named: dict) -> list[bytes]:
        return [field(1, slot) + field(2, names) for slot, names in named.items()]

    def attribute(name: str, value) -> bytes:
        numbers = {int: 6, bool: 11, float: 7, str: 8}
        return field(1, name) + field(numbers[type(value[0] if isinstance(value, list) else value)], value)

    listed = [attribute(*pair) for pair in attributes.items()]
    return field(4, field(1, slots(inputs)) + field(2, slots(outputs)) + field(3, kind) + field(4, listed))


def program(inputs: list[str], outputs: list[str], *parts: bytes, blocks=()) -> bytes:
    """`parts` are the main block's variables and operations; each of `blocks` is those of another, joined."""
    feeds = [operation("feed", {"X": "feed"}, {"Out": name}, col=i) for i, name in enumerate(inputs)]
    fetches = [operation("fetch", {"X": name}, {"Out": "fetch"}, col=i) for i, name in enumerate(outputs)]
    main = field(1, 0) + field(2, -1) + b"".join([*feeds, *parts, *fetches])
    return field(1, [main, *blocks])
