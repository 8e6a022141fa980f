"""Arrays in a device's memory, and their exchange with other libraries through DLPack."""

import sys
import weakref
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeAlias

import numpy as np

from stretto import _native
from stretto._arrays import Array, CodedArray, dtype_of, from_native, to_native
from stretto._errors import BadInputError, Error

Value: TypeAlias = CodedArray | _native.DeviceTensor

# DLPack's device types.
_CPU, _CUDA, _PINNED, _EXTENSION = 1, 2, 3, 12
# DLPack's OpenCL type stands for a cl_mem, and for no context. Only Stretto can use the addresses of its OpenCL arrays.
_DEVICE_TYPES = {"cuda": _CUDA, "opencl": _EXTENSION}
# CU_STREAM_LEGACY. DLPack forbids 0, which may mean either of CUDA's default streams.
_DEFAULT_STREAM = 1

_cuda_engines: set[weakref.ref[_native.Engine]] = set()


def devices() -> dict[str, str]:
    """Each usable device's description, by a name such as "cuda:1" that also serves as a back end's."""
    return _native.devices()


def register(engine: _native.Engine) -> None:
    if engine.device().startswith("cuda"):
        _cuda_engines.add(weakref.ref(engine, _cuda_engines.discard))


class _Loan:
    """Holds a tensor for another library, which may let go of it while its kernels that read it are still queued."""

    def __init__(self, tensor: _native.DeviceTensor) -> None:
        self._tensor = tensor

    def __del__(self) -> None:
        # Any engine on the device may be handed this memory next. Where there is none, nothing need wait.
        for reference in _cuda_engines.copy():
            if (engine := reference()) and engine.device() == self._tensor.device():
                engine.wait_for_stream(_DEFAULT_STREAM)
                return


class DeviceArray:
    """A dense array on a device. Engines on that device take it, and `torch.from_dlpack` shares one on CUDA."""

    __module__ = "stretto"

    def __init__(self, tensor: _native.DeviceTensor) -> None:
        self._tensor = tensor

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._tensor.shape())

    @property
    def dtype(self) -> np.dtype[Any]:
        return dtype_of(self._tensor.code())

    @property
    def device(self) -> str:
        return self._tensor.device()

    def numpy(self) -> Array:
        """A copy on the host."""
        return from_native(*self._tensor.to_host())

    def __array__(self, dtype: object = None, copy: object = None) -> Array:
        raise TypeError(f"this array is on {self.device}; its numpy() method copies it to the host")

    def __dlpack_device__(self) -> tuple[int, int]:
        return _to_dlpack_device(self.device)

    def __dlpack__(
        self,
        *,
        stream: object = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        """No work is pending on the array, so the consumer's stream has nothing to wait for."""
        if dl_device == (_CPU, 0) and copy is not False:
            return self.numpy().__dlpack__(max_version=max_version)
        shared = self._tensor.to_dlpack(_Loan(self._tensor), *self.__dlpack_device__())
        return shared.__dlpack__(max_version=max_version, dl_device=dl_device, copy=copy)

    def __repr__(self) -> str:
        return f"<stretto.DeviceArray {self.dtype} {list(self.shape)} on {self.device}>"


def to_values(
    engine: _native.Engine, stream: int | None, inputs: Iterable[tuple[Any, tuple[np.dtype[Any] | None, str]]]
) -> list[Value]:
    """The inputs as the engine reads them, each given with its expected type and its label for errors.

    `stream` is the one that the engine's user has set. Whatever writes the inputs will have ended before it reads them.
    """
    values: list[Value] = []
    in_flight = False
    for value, (dtype, label) in inputs:
        if type(value) is np.ndarray or not hasattr(value, "__dlpack_device__"):
            values.append(to_native(value, dtype, label))
        elif isinstance(value, DeviceArray):
            values.append(value._tensor)
        elif (place := _place_of(value, label))[0] in (_CPU, _PINNED):
            values.append(to_native(value, dtype, label))
        else:
            values.append(_borrow(engine, value, place, stream or _DEFAULT_STREAM, label))
            in_flight |= place[0] == _CUDA
    if in_flight and stream is None:
        engine.wait_for_stream(_DEFAULT_STREAM)
    return values


def _to_dlpack_device(name: str) -> tuple[int, int]:
    backend, index = name.split(":")
    return _DEVICE_TYPES[backend], int(index)


def _place_of(value: Any, label: str) -> tuple[int, int]:
    try:
        device_type, index = value.__dlpack_device__()
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise BadInputError(f"{label}: cannot tell where this {type(value).__name__} is: {error}") from error
    return int(device_type), index


def _as_current_device(value: object, place: tuple[int, int]) -> AbstractContextManager[object]:
    """PyTorch hands over only the tensors of its current device."""
    torch = sys.modules.get("torch")
    if place[0] != _CUDA or torch is None or not isinstance(value, torch.Tensor):
        return nullcontext()
    scope: AbstractContextManager[object] = torch.cuda.device(place[1])
    return scope


def _borrow(engine: _native.Engine, value: Any, place: tuple[int, int], stream: int, label: str) -> Value:
    """The array's own memory. Its library makes `stream` wait for the work that writes it."""
    device = engine.device()
    if not device or place != _to_dlpack_device(device):
        names = {code: name for name, code in _DEVICE_TYPES.items()}
        where = f"{names[place[0]]}:{place[1]}" if place[0] in names else f"a device of DLPack type {place[0]}"
        raise BadInputError(f"{label} lies on {where}, but the engine runs on {device or 'the host'}")
    consumer = stream if place[0] == _CUDA else None
    try:
        with _as_current_device(value, place):
            try:
                capsule = value.__dlpack__(stream=consumer, max_version=(1, 0))
            except TypeError:  # the library predates DLPack 1.0
                capsule = value.__dlpack__(stream=consumer)
        return engine.from_dlpack(capsule)
    except (BufferError, Error, RuntimeError, TypeError) as error:
        raise BadInputError(f"{label}: cannot use this {type(value).__name__}: {error}") from error
