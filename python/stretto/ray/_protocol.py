"""The messages of the Open Inference Protocol (KServe v2) over HTTP, with its extension for binary tensors."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

import stretto
from stretto._arrays import Array, bfloat16, to_native

_T = TypeVar("_T")

_FLOATS = {"FP16": "float16", "FP32": "float32", "FP64": "float64", "BF16": "bfloat16"}
_INTEGERS = {f"{sign}INT{bits}": f"{sign.lower()}int{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)}
_NUMPY_NAMES = {"BOOL": "bool"} | _INTEGERS | _FLOATS
_DATATYPES = {name: datatype for datatype, name in _NUMPY_NAMES.items()}
_JSON_NAMES = {dict: "an object", list: "an array", str: "a string", int: "an integer", bool: "true or false"}
_MAX_RANK = 32  # NumPy's


class RequestError(stretto.BadInputError):
    """A fault of the client's, with the HTTP status that tells of it."""

    def __init__(self, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class Request:
    id: str | None
    inputs: dict[str, Array]
    # Those asked for, in order, and whether each is to be binary.
    outputs: dict[str, bool]


def describe(port: stretto.Port) -> dict[str, Any]:
    """The protocol has no way to say that a rank is unknown, so that is given as one free size."""
    shape = [-1] if port.shape is None else [size if isinstance(size, int) else -1 for size in port.shape]
    return {"name": port.name, "datatype": _DATATYPES[port.dtype.name], "shape": shape}


def decode_request(body: bytes, json_size: int | None, output_names: Sequence[str], most_elements: int) -> Request:
    """Binary tensors follow the first `json_size` bytes, where that is given."""
    json_size = len(body) if json_size is None else json_size
    if json_size > len(body):
        raise RequestError(f"Inference-Header-Content-Length is {json_size}, but the body has {len(body)} bytes")
    try:
        parsed = json.loads(body[:json_size])
    except (RecursionError, ValueError) as error:
        raise RequestError(f"the request is not JSON: {error}") from None

    message = _expect(parsed, dict, "the request")
    inputs: dict[str, Array] = {}
    binary = memoryview(body)[json_size:]
    for entry in _expect(message.get("inputs"), list, '"inputs"'):
        name = _name_of(entry, "input", inputs)
        inputs[name], binary = _decode_tensor(entry, f'input "{name}"', binary, most_elements)
    if len(binary):
        raise RequestError(f"{len(binary)} bytes of binary data belong to no input")
    request_id = None if message.get("id") is None else _expect(message["id"], str, '"id"')
    return Request(request_id, inputs, _decode_outputs(message, output_names))


def encode_response(
    request: Request, results: Mapping[str, Array], fields: Mapping[str, Any]
) -> tuple[bytes, int | None]:
    """The body, which also has `fields`, and the size of its JSON if binary tensors follow that."""
    entries, binary = [], []
    for name, as_binary in request.outputs.items():
        array = results[name]
        entry: dict[str, Any] = {"name": name, "datatype": _DATATYPES[array.dtype.name], "shape": array.shape}
        if as_binary:
            entry["parameters"] = {"binary_data_size": array.nbytes}
            binary.append(array.tobytes())
        else:
            entry["data"] = array.ravel().tolist()
        entries.append(entry)
    header = encode_json({**fields, **({} if request.id is None else {"id": request.id}), "outputs": entries})
    return b"".join([header, *binary]), len(header) if binary else None


def encode_json(message: Mapping[str, Any]) -> bytes:
    return json.dumps(message, separators=(",", ":")).encode()


def _expect(value: object, kind: type[_T], what: str) -> _T:
    if type(value) is not kind:
        raise RequestError(f"{what} must be {_JSON_NAMES[kind]}")
    return value


def _name_of(entry: object, role: str, earlier: Mapping[str, object]) -> str:
    name = _expect(_expect(entry, dict, f"each {role}").get("name"), str, f"an {role}'s name")
    if name in earlier:
        raise RequestError(f'the {role} "{name}" is listed twice')
    return name


def _parameters(entry: Mapping[str, Any], label: str) -> dict[str, Any]:
    """Those that would change the answer are refused, and the others are free for the client's use."""
    parameters = _expect(entry.get("parameters") or {}, dict, f'{label}: "parameters"')
    for key in ("classification", "sequence_id", "shared_memory_region"):
        if parameters.get(key):
            raise RequestError(f'{label}: the parameter "{key}" is not supported')
    return parameters


def _decode_outputs(message: Mapping[str, Any], names: Sequence[str]) -> dict[str, bool]:
    default = _expect(_parameters(message, "the request").get("binary_data_output", False), bool, "binary_data_output")
    outputs: dict[str, bool] = {}
    for entry in _expect(message.get("outputs") or [], list, '"outputs"'):
        name = _name_of(entry, "output", outputs)
        if name not in names:
            raise RequestError(f'the model has no output "{name}"; it has {list(names)}')
        outputs[name] = _expect(_parameters(entry, f'output "{name}"').get("binary_data", default), bool, "binary_data")
    return outputs or dict.fromkeys(names, default)


def _decode_tensor(
    entry: Mapping[str, Any], label: str, binary: memoryview, most_elements: int
) -> tuple[Array, memoryview]:
    """The tensor, and the binary data that is left after it."""
    datatype = _expect(entry.get("datatype"), str, f'{label}: "datatype"')
    if datatype not in _NUMPY_NAMES:
        raise RequestError(f'{label}: the datatype "{datatype}" is not one of {", ".join(_NUMPY_NAMES)}')
    dtype = bfloat16() if datatype == "BF16" else np.dtype(_NUMPY_NAMES[datatype])
    shape = _expect(entry.get("shape"), list, f'{label}: "shape"')
    if len(shape) > _MAX_RANK or any(type(size) is not int or size < 0 for size in shape):
        raise RequestError(f"{label}: the shape must be at most {_MAX_RANK} integers, none of them negative")
    # An empty tensor costs the client nothing to send, but its other sizes may still cost the model memory.
    if math.prod(filter(None, shape)) > most_elements:
        raise RequestError(f"{label}: the shape {shape} is larger than any request may hold", 413)

    size, count = _parameters(entry, label).get("binary_data_size"), math.prod(shape)
    if (size is None) == (entry.get("data") is None):
        raise RequestError(f'{label}: give either "data" or the parameter "binary_data_size"')
    if size is None:
        return _decode_elements(entry["data"], dtype, shape, label), binary
    if _expect(size, int, f"{label}: binary_data_size") != count * dtype.itemsize:
        raise RequestError(f"{label}: {datatype} {shape} has {count * dtype.itemsize} bytes, not {size}")
    if size > len(binary):
        raise RequestError(f"{label}: it needs {size} bytes of binary data, but only {len(binary)} are left")
    flat = np.frombuffer(binary[:size], np.uint8) != 0 if datatype == "BOOL" else np.frombuffer(binary[:size], dtype)
    return flat.reshape(shape), binary[size:]


def _decode_elements(data: object, dtype: np.dtype[Any], shape: list[int], label: str) -> Array:
    """The data is flat, or nested as the shape is."""
    elements = _expect(data, list, f'{label}: "data"')
    if elements and type(elements[0]) is list:
        elements = [elements]
        for size in shape:
            if any(type(row) is not list or len(row) != size for row in elements):
                raise RequestError(f"{label}: the data is not nested as the shape {shape} is")
            elements = [element for row in elements for element in row]
    if len(elements) != math.prod(shape):
        raise RequestError(
            f"{label}: the shape {shape} has {math.prod(shape)} elements, but the data has {len(elements)}"
        )

    kinds: set[type] = {bool} if dtype.kind == "b" else {int} if dtype.kind in "iu" else {int, float}
    if not kinds.issuperset(map(type, elements)):
        expected = "a number" if float in kinds else _JSON_NAMES[kinds.pop()]
        raise RequestError(f"{label}: each element of {_DATATYPES[dtype.name]} data must be {expected}")
    try:
        if float in kinds:
            return to_native(list(map(float, elements)), dtype, label)[1].reshape(shape)
        # Before version 2, NumPy wraps an integer that does not fit.
        if int in kinds and elements and (min(elements) < np.iinfo(dtype).min or max(elements) > np.iinfo(dtype).max):
            raise OverflowError
        return np.array(elements, dtype).reshape(shape)
    except OverflowError:
        raise RequestError(f"{label}: an element is out of the range of {_DATATYPES[dtype.name]}") from None
