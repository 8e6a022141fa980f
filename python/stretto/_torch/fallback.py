"""Runs in PyTorch the operators that Stretto lacks; stretto.h describes the "*" operator that this implements."""

import importlib
import json
import threading
from collections.abc import Callable, Collection, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_leaves

from stretto._arrays import CodedArray, dtype_of, from_native, to_native
from stretto._errors import UnsupportedError
from stretto._torch.tensors import to_numpy, to_torch, torch_dtype

# A dtype's code with either the elements or, while the graph is built, only the shape.
_Input = tuple[int, Any]
_CodedType = tuple[int, list[int]]

_OPEN_SIZE = -1


class Fallback:
    """The operator in the terms that the compiled module calls it in.

    Only running an operator tells the sizes of results such as `unique`'s. So in a run the shape rule does the work,
    and the kernel, which follows on the same thread, hands over its results.
    """

    def __init__(self) -> None:
        self._pending = threading.local()

    def shape_rule(self, inputs: list[_Input], attributes: dict[str, str]) -> list[_CodedType]:
        def call(tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
            return _call(attributes["operator"], attributes["arguments"], tensors)

        if not all(isinstance(value, np.ndarray) for _, value in inputs):
            return _predict(call, inputs)
        results = call([to_torch(from_native(*coded)) for coded in inputs])
        self._pending.results = [_to_coded(result) for result in results]
        return [(code, list(array.shape)) for code, array in self._pending.results]

    def kernel(self, inputs: object, attributes: object, declared: object) -> list[CodedArray]:
        results: list[CodedArray] = vars(self._pending).pop("results")
        return results


def _to_coded(tensor: torch.Tensor) -> CodedArray:
    return to_native(to_numpy(tensor), None, "the result")


def _predict(call: Callable[[list[torch.Tensor]], list[torch.Tensor]], inputs: list[_CodedType]) -> list[_CodedType]:
    """The results' types, by PyTorch's own shape rule. Where it has none, made-up values tell all but the sizes."""

    def made_up(device: str) -> list[torch.Tensor]:
        types = [(torch_dtype(dtype_of(code)), shape) for code, shape in inputs]
        # 0 is a valid index, and 1 a valid divisor.
        return [torch.full(shape, int(dtype.is_floating_point), dtype=dtype, device=device) for dtype, shape in types]

    def code_of(result: torch.Tensor) -> int:
        return _to_coded(torch.empty(0, dtype=result.dtype))[0]

    try:
        return [(code_of(result), list(result.shape)) for result in call(made_up("meta"))]
    except RuntimeError:
        return [(code_of(result), [_OPEN_SIZE] * result.ndim) for result in call(made_up("cpu"))]


@lru_cache(maxsize=1024)
def _find(name: str) -> Any:
    """The operator called "aten::cummax" or "aten::cummax.default"."""
    namespace, _, path = name.partition("::")
    if namespace == "torchvision":
        importlib.import_module(namespace)
    try:
        operator = getattr(getattr(torch.ops, namespace), path.partition(".")[0])
        operator = getattr(operator, path.partition(".")[2]) if "." in path else operator
    except AttributeError:
        operator = None
    if not isinstance(operator, torch._ops.OpOverload | torch._ops.OpOverloadPacket):
        raise UnsupportedError(f"this PyTorch has no operator {name}; import the library that defines it first")
    return operator


def _refuse_lost_writes(name: str, operator: Any, positional: int, keywords: Collection[str]) -> None:
    """The operator gets copies. Only what `name_` does to its first argument comes back, as its result."""
    overloads = (
        [operator]
        if isinstance(operator, torch._ops.OpOverload)
        else [getattr(operator, overload) for overload in operator.overloads()]
    )
    for schema in (overload._schema for overload in overloads):
        for index, argument in enumerate(schema.arguments):
            is_given = argument.name in keywords or (index < positional and not argument.kwarg_only)
            is_written = argument.alias_info is not None and argument.alias_info.is_write
            comes_back = index == 0 and schema.name.endswith("_") and len(schema.returns) == 1
            if is_given and is_written and not comes_back and "Tensor" in str(argument.type):
                raise UnsupportedError(f'{name} writes into its argument "{argument.name}", which a fallback cannot do')


def _decode(value: Any, tensors: Sequence[torch.Tensor]) -> Any:
    match value:
        case list():
            return [_decode(element, tensors) for element in value]
        case {"tensor": index}:
            return tensors[index]
        case {"number": index}:
            return tensors[index].item()
        case {"size": index}:  # held in the shape of an empty tensor, where a shape rule can see it
            return tensors[index].shape[1] - tensors[index].shape[2]
        case {"float": text}:
            return float(text)
        case {"device": _}:
            return torch.device("cpu")
    return value


def _call(name: str, arguments: str, tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    """The results, flattened. A number becomes a 0-d tensor, and None an empty one."""
    encoded = json.loads(arguments)
    keywords = {key: _decode(value, tensors) for key, value in encoded.get("kwargs", {}).items()}
    operator = _find(name)
    _refuse_lost_writes(name, operator, len(encoded["args"]), keywords)
    # The caller's autocast would change the types that the graph was built for.
    with torch.autocast("cpu", enabled=False):
        results = operator(*_decode(encoded["args"], tensors), **keywords)
    return [
        torch.empty(0) if leaf is None else torch.as_tensor(leaf, dtype=torch.float64 if type(leaf) is float else None)
        for leaf in tree_leaves(results)
    ]
