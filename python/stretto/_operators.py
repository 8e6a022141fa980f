"""Operators that the caller writes in Python."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from stretto._arrays import CodedArray, code_of, dtype_of, from_native, to_native
from stretto._errors import BadInputError

_CodedType: TypeAlias = tuple[int, list[int]]


class TensorType(NamedTuple):
    """What a shape rule knows of an input, and says of an output."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]


@dataclass(frozen=True)
class Operator:
    """A custom operator. Both functions take the node's inputs by position and its attributes by keyword.

    `shape_rule` takes a `TensorType` for each input, and returns one for the output, or a list for several outputs.
    `kernel` takes arrays, and returns an array, or a tuple or list for several outputs. An input that the model
    leaves out is None. Either may be called from several threads at once.
    """

    shape_rule: Callable[..., TensorType | Sequence[TensorType]]
    kernel: Callable[..., object]


class Adapter:
    """An operator in the terms that the compiled module calls it in."""

    def __init__(self, op: Operator) -> None:
        self._op = op

    def shape_rule(self, inputs: list[_CodedType | None], attributes: dict[str, str | CodedArray]) -> list[_CodedType]:
        types = [coded and TensorType(dtype_of(coded[0]), tuple(coded[1])) for coded in inputs]
        declared = self._op.shape_rule(*types, **_decode(attributes))
        outputs = [declared] if isinstance(declared, TensorType) else declared
        if not isinstance(outputs, Sequence) or not all(isinstance(output, TensorType) for output in outputs):
            raise BadInputError(f"the shape rule must return a stretto.TensorType for each output, not {declared!r}")
        return [
            (code_of(np.dtype(dtype), "the shape rule's output"), [operator.index(size) for size in shape])
            for dtype, shape in outputs
        ]

    def kernel(
        self, inputs: list[CodedArray | None], attributes: dict[str, str | CodedArray], declared: list[_CodedType]
    ) -> list[CodedArray]:
        returned = self._op.kernel(*[coded and from_native(*coded) for coded in inputs], **_decode(attributes))
        results = returned if isinstance(returned, tuple | list) else [returned]
        if len(results) != len(declared):
            raise BadInputError(
                f"the kernel gave {len(results)} results, but the node's output count is {len(declared)}"
            )
        return [_as_declared(result, *declared[i], f"the kernel's output {i}") for i, result in enumerate(results)]


def _decode(attributes: dict[str, str | CodedArray]) -> dict[str, object]:
    """Text stays text, a single number becomes a Python number, and anything longer an array."""
    decoded: dict[str, object] = {}
    for name, value in attributes.items():
        if isinstance(value, str):
            decoded[name] = value
        else:
            array = from_native(*value)
            decoded[name] = array if array.ndim else array.item()
    return decoded


def _as_declared(result: object, code: int, shape: list[int], label: str) -> CodedArray:
    actual, array = to_native(result, dtype_of(code), label)
    if (actual, list(array.shape)) != (code, shape):
        raise BadInputError(
            f"{label} is {array.dtype} {list(array.shape)}, but the shape rule declared {dtype_of(code)} {shape}"
        )
    return code, array
