"""The handle of a predictor's input or output."""

from collections.abc import Sequence
from enum import IntEnum
from typing import Any

import numpy as np

import stretto
from stretto._arrays import Array, to_native


class DataType(IntEnum):
    FLOAT32 = 0
    INT64 = 1
    INT32 = 2
    UINT8 = 3
    INT8 = 4
    FLOAT16 = 5
    BOOL = 6
    FLOAT64 = 7
    BFLOAT16 = 8


def get_num_bytes_of_data_type(dtype: DataType, /) -> int:
    return 2 if dtype == DataType.BFLOAT16 else np.dtype(DataType(dtype).name.lower()).itemsize


class Tensor:
    """Holds an input until it is replaced, or an output until the next run."""

    def __init__(self, port: stretto.Port, *, is_input: bool) -> None:
        self._name = port.name
        self._is_input = is_input
        self._dtype = port.dtype
        self._shape = [0]  # as in Paddle
        self._array: Array | None = None
        self._lod: list[list[int]] = []

    def reshape(self, shape: Sequence[int], /) -> None:
        """Never needed, since `copy_from_cpu` takes its array's shape."""
        self._expect_input()
        self._shape = [int(size) for size in shape]

    def copy_from_cpu(self, data: Array, /) -> None:
        if not isinstance(data, np.ndarray):
            raise TypeError(f"copy_from_cpu takes a NumPy array, not a {type(data).__name__}")
        self._expect_input()
        self._hold(np.array(data, order="C"))

    def share_external_data(self, data: Any, /) -> None:
        """Takes a NumPy array or a DLPack tensor on the CPU. Each run reads it in place if it is contiguous."""
        self._expect_input()
        self._hold(to_native(data, None, f'input "{self._name}"')[1])

    def copy_to_cpu(self) -> Array:
        return self._contents().copy()

    def shape(self) -> list[int]:
        return list(self._shape)

    def type(self) -> DataType:
        if self._dtype.name.upper() not in DataType.__members__:
            raise stretto.UnsupportedError(f'"{self._name}" holds {self._dtype}, for which Paddle has no DataType')
        return DataType[self._dtype.name.upper()]

    def lod(self) -> list[list[int]]:
        return [list(level) for level in self._lod]

    def set_lod(self, lod: Sequence[Sequence[int]], /) -> None:
        """The model sees only the last level."""
        self._lod = [[int(offset) for offset in level] for level in lod]

    def _expect_input(self) -> None:
        if not self._is_input:
            raise stretto.InvalidArgumentError(f'"{self._name}" is an output, which only a run can change')

    def _hold(self, array: Array) -> None:
        self._array, self._dtype, self._shape = array, array.dtype, list(array.shape)

    def _clear(self) -> None:
        self._array, self._shape, self._lod = None, [0], []

    def _contents(self) -> Array:
        if self._array is None:
            remedy = "call copy_from_cpu" if self._is_input else "run the predictor"
            raise stretto.BadInputError(f'"{self._name}" holds nothing; {remedy} first')
        if self._shape == list(self._array.shape):
            return self._array
        try:
            return self._array.reshape(self._shape)
        except ValueError:
            raise stretto.BadInputError(
                f'"{self._name}" has been reshaped to {self._shape}, but holds {self._array.size} elements'
            ) from None
