"""Turns what callers pass into the dense arrays that an engine reads, and its results into NumPy arrays."""

import importlib
from functools import cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from stretto import _native
from stretto._errors import BadInputError, UnsupportedError

Array: TypeAlias = NDArray[Any]
# The C interface's code for the element type, and a C-contiguous, aligned array in the machine's byte order.
CodedArray: TypeAlias = tuple[int, Array]

_NAMES = _native.dtype_names()
_BFLOAT16 = _NAMES.index("bfloat16")
_CODES = {np.dtype(name): code for code, name in enumerate(_NAMES) if code != _BFLOAT16}


@cache
def dtype_of(code: int) -> np.dtype[Any]:
    """NumPy's type for a code of the C interface."""
    if code == _BFLOAT16:
        try:
            importlib.import_module("ml_dtypes")  # registers the name with NumPy
        except ImportError:
            raise UnsupportedError("NumPy has no bfloat16 type; `pip install ml_dtypes` adds it") from None
    return np.dtype(_NAMES[code])


def bfloat16() -> np.dtype[Any]:
    return dtype_of(_BFLOAT16)


def code_of(dtype: np.dtype[Any], label: str) -> int:
    """The C interface's code for a NumPy type of either byte order."""
    if dtype.name not in _NAMES:
        raise BadInputError(f"{label}: expected numbers or booleans of a type that Stretto has, got {dtype}")
    return _NAMES.index(dtype.name)


def from_native(code: int, array: Array) -> Array:
    """The array as its real type."""
    return array.view(dtype_of(code)) if code == _BFLOAT16 else array


def to_native(value: object, dtype: np.dtype[Any] | None, label: str) -> CodedArray:
    """The value as an engine reads it, copied only if it must be.

    An array keeps its type. Python numbers and lists have none, and take `dtype`, or without one become bool, int64
    or float32. `label` names the value in errors.
    """
    if type(value) is np.ndarray:
        code, flags = _CODES.get(value.dtype), value.flags
        if code is not None and flags.c_contiguous and flags.aligned:
            return code, value
    try:
        array = _as_array(value)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise BadInputError(f"{label}: cannot read this {type(value).__name__} as an array: {error}") from error
    if array.dtype == object and array.ndim == 0 and not isinstance(value, int):
        raise BadInputError(f"{label}: expected an array, a number or a list, got {type(value).__name__}")
    if isinstance(value, int | float | list | tuple):
        natural = np.dtype(np.float32) if array.dtype == np.float64 else array.dtype
        array = _convert_numbers(array, natural if dtype is None else dtype, label)
    code = code_of(array.dtype, label)
    return code, np.require(array, dtype_of(code), ("C_CONTIGUOUS", "ALIGNED"))


def _as_array(value: Any) -> Array:
    if not isinstance(value, np.ndarray) and hasattr(value, "__dlpack__"):
        return np.from_dlpack(value)
    return np.asarray(value)


def _convert_numbers(numbers: Array, dtype: np.dtype[Any], label: str) -> Array:
    """Floats may round to a narrower float, as their decimal form has already. Any other change is an error."""
    if numbers.dtype.kind not in "biuf":
        raise BadInputError(f"{label}: expected real numbers that fit {dtype}, got {np.array2string(numbers, 80)}")
    with np.errstate(all="ignore"):
        converted = numbers.astype(dtype)
        if numbers.dtype.kind == "f" and dtype.kind not in "biu":
            changed = np.isfinite(numbers) & ~np.isfinite(converted)
        else:
            changed = (converted != numbers) | (converted.astype(numbers.dtype) != numbers)
    if changed.any():
        raise BadInputError(f"{label}: {dtype} cannot hold {numbers[changed][0]}")
    return converted
