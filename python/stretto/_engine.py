"""A loaded model, and the description of its inputs and outputs."""

import json
import math
import numbers
import os
import tempfile
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, repeat
from pathlib import Path
from typing import Any, Literal, NoReturn, TypeAlias, overload

import numpy as np

from stretto import _native
from stretto._arrays import dtype_of, from_native, to_native
from stretto._devices import DeviceArray, Value, register, to_values
from stretto._errors import BadInputError, InvalidArgumentError

Inputs: TypeAlias = Mapping[str, object]


@dataclass(frozen=True)
class Port:
    """An input or output. A free dimension is a str; `shape` is None where the file does not record the rank.

    `typed` is False where it does not record the type. `dtype` is then only a guess, and an input takes any.
    """

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | str, ...] | None
    typed: bool = True

    def __str__(self) -> str:
        sizes = "..." if self.shape is None else ", ".join(map(str, self.shape))
        return f"{self.name}: {self.dtype if self.typed else 'any'} [{sizes}]"


def _to_ports(described: Iterable[tuple[str, int, tuple[int | str, ...] | None, bool]]) -> tuple[Port, ...]:
    return tuple(Port(name, dtype_of(code), shape, typed) for name, code, shape, typed in described)


def _dtype_for_numbers(port: Port) -> np.dtype[Any] | None:
    """None leaves it to the numbers themselves. A guess of float64 marks a TorchScript argument that is a `float`."""
    return port.dtype if port.typed or port.dtype == np.float64 else None


def _milliseconds(timeout: object) -> int:
    if not isinstance(timeout, numbers.Real) or not float(timeout) > 0:
        raise InvalidArgumentError(f"timeout must be a positive number of seconds, not {timeout!r}")
    return math.ceil(min(1000 * float(timeout), 2**62))


class Engine:
    """A model that `stretto.load` has opened. Many threads may use one engine at once."""

    def __init__(
        self,
        native: _native.Engine,
        adapters: Sequence[object],
        settings: Mapping[str, Any],
        warned: set[str] | None = None,
    ) -> None:
        self._native = native
        self._settings = settings  # those options of the load that an engine file does not keep
        self._adapters = adapters  # the compiled engine calls these but does not own them
        self._warned = set() if warned is None else warned  # shared with the clones
        self._device = native.device() or None
        self._stream: int | None = None
        self._inputs = _to_ports(native.inputs())
        self._output_names = [name for name, *_ in native.outputs()]
        self._expected = {p.name: (_dtype_for_numbers(p), f'input "{p.name}"') for p in self._inputs}
        register(native)
        self._warn()

    @property
    def inputs(self) -> tuple[Port, ...]:
        """The inputs, in the order that calling the engine takes them."""
        return self._inputs

    @property
    def outputs(self) -> tuple[Port, ...]:
        """The outputs, in the order that they are returned. What the file leaves open is known after a run."""
        return _to_ports(self._native.outputs())

    @property
    def device(self) -> str | None:
        """Such as "cuda:0"; None for an engine that runs on the host."""
        return self._device

    @property
    def stream(self) -> int | None:
        """The address of a CUDA stream in which this clone queues its work; None for streams of its own."""
        return self._stream

    @stream.setter
    def stream(self, stream: int | None) -> None:
        try:
            self._native.set_stream(stream)
        except TypeError:
            raise InvalidArgumentError(f"stream must be a stream's address or None, not {stream!r}") from None
        self._stream = stream

    @property
    def metadata(self) -> dict[str, str]:
        """What the file says about itself: its format, producer and its author's own entries."""
        return self._native.metadata()

    def run(self, inputs: Inputs, *, timeout: float | None = None) -> dict[str, Any]:
        """Runs the model on inputs given by name, and returns new arrays by name, in output order.

        They are NumPy's, or `DeviceArray`s if any input is on the engine's device. After `timeout` seconds of work,
        the run stops with a `LimitError`.
        """
        return dict(zip(self._output_names, self._run(*self._by_name(inputs), timeout), strict=True))

    def __call__(self, *inputs: object, timeout: float | None = None) -> Any:
        """Runs the model on inputs given in order. Returns an array, or a tuple where there are several outputs."""
        # The engine itself reports surplus inputs.
        expected = chain(self._expected.values(), repeat((None, "a surplus input")))
        results = self._run(None, to_values(self._native, self._stream, zip(inputs, expected, strict=False)), timeout)
        return results[0] if len(results) == 1 else tuple(results)

    def cancel(self) -> None:
        """Stops the runs that other threads have begun on this engine, with a `CancelledError`. Clones run on."""
        self._native.cancel()

    def clone(self) -> "Engine":
        """Another engine that shares this one's weights and plans, but starts from the model's initial state."""
        return Engine(self._native.clone(), self._adapters, self._settings, self._warned)

    def reset(self) -> None:
        """Puts the model's variables, which each run moves on, back to their initial values."""
        self._native.reset()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes an engine file, which `stretto.load` opens on any machine. The state is not saved.

        `path` holds its old content until the new is whole. A model whose graph depends on its inputs needs `shapes`
        or a run first.
        """
        if not isinstance(path, str | os.PathLike):
            raise InvalidArgumentError(f"expected a path to save to, got {type(path).__name__}")
        self._native.save(os.fsencode(path))

    def export(self, path: str | os.PathLike[str]) -> None:
        """Writes the model as ONNX, with its free sizes. Weights past 2 GiB go into a second file beside it.

        As with `save`, `path` holds its old content until the new is whole, and a model whose graph depends on its
        inputs needs `shapes` or a run first. A model with variables or custom operators is refused.
        """
        if not isinstance(path, str | os.PathLike):
            raise InvalidArgumentError(f"expected a path to export to, got {type(path).__name__}")
        self._native.export(os.fsencode(path))

    def release_memory(self) -> int:
        """Frees the working memory that is kept between runs, and returns the bytes freed on the host."""
        return self._native.release_memory()

    def to_device(self, array: object) -> DeviceArray:
        """A copy of an array from the host on the engine's device."""
        return DeviceArray(self._native.to_device(to_native(array, None, "the array")))

    @overload
    def summary(self, *, as_dict: Literal[False] = False) -> str: ...
    @overload
    def summary(self, *, as_dict: Literal[True]) -> dict[str, Any]: ...
    def summary(self, *, as_dict: bool = False) -> Any:
        """Inputs, outputs, operators, what was fused and what runs where."""
        report = self._native.summary(as_dict)
        return json.loads(report) if as_dict else report

    @overload
    def quantization_report(self, *, as_dict: Literal[False] = False) -> str: ...
    @overload
    def quantization_report(self, *, as_dict: Literal[True]) -> dict[str, Any]: ...
    def quantization_report(self, *, as_dict: bool = False) -> Any:
        """For an engine from `stretto.quantize`: the error of each layer and each output, against float32."""
        report = _native.quantization_report(self._native, as_dict)
        return json.loads(report) if as_dict else report

    @overload
    def profile(self, inputs: Inputs, runs: int = 10, *, as_dict: Literal[False] = False) -> str: ...
    @overload
    def profile(self, inputs: Inputs, runs: int = 10, *, as_dict: Literal[True]) -> dict[str, Any]: ...
    def profile(self, inputs: Inputs, runs: int = 10, *, as_dict: bool = False) -> Any:
        """Runs the model `runs` times and reports each node's mean time, kernel and arithmetic rate."""
        if not 0 < runs < 2**31:
            raise InvalidArgumentError(f"runs must be between 1 and {2**31 - 1}, not {runs}")
        report = self._native.profile(*self._by_name(inputs), runs, as_dict)
        return json.loads(report) if as_dict else report

    def __repr__(self) -> str:
        return f"<stretto.Engine ({', '.join(map(str, self._inputs))}) -> ({', '.join(map(str, self.outputs))})>"

    def __reduce__(self) -> tuple[Callable[[], "Engine"], tuple[()]]:
        """A pickle holds an engine file, and so starts from the initial state."""
        return self._loader(), ()

    def __deepcopy__(self, memo: object = None) -> NoReturn:
        raise TypeError("a stretto.Engine cannot be copied with its state: call clone()")

    __copy__ = __deepcopy__

    def _loader(self) -> "partial[Engine]":
        """Makes this engine again, in any process on any machine."""
        from stretto._load import load  # which imports this module

        with tempfile.TemporaryDirectory(prefix="stretto-") as folder:
            path = Path(folder, "pickled engine")
            self.save(path)
            return partial(load, path.read_bytes(), **self._settings)

    def _run(self, names: list[str] | None, values: list[Value], timeout: float | None) -> list[Any]:
        results = self._native.run(names, values, None if timeout is None else _milliseconds(timeout))
        if self._device:
            self._warn()
        return [from_native(*result) if isinstance(result, tuple) else DeviceArray(result) for result in results]

    def _warn(self) -> None:
        for text in self._native.warnings():
            if text not in self._warned:
                self._warned.add(text)
                warnings.warn(text, RuntimeWarning, stacklevel=4)  # the caller of load, run or __call__

    def _by_name(self, inputs: Inputs) -> tuple[list[str], list[Value]]:
        if not isinstance(inputs, dict | Mapping):
            raise BadInputError(
                f"expected a dict from input names to arrays, got {type(inputs).__name__}; "
                "call the engine itself to give inputs in order"
            )
        expected = [self._expected.get(name) or self._expected_of_alias(name) for name in inputs]
        return list(inputs), to_values(self._native, self._stream, zip(inputs.values(), expected, strict=True))

    def _expected_of_alias(self, name: object) -> tuple[np.dtype[Any] | None, str]:
        """As in TensorFlow, "x" and "x:0" stand for each other. The engine itself reports any other name."""
        if not isinstance(name, str):
            raise BadInputError(f"input names are strings, not {name!r}; the model has {list(self._expected)}")
        alias = name.removesuffix(":0") if name.endswith(":0") else f"{name}:0"
        return self._expected.get(alias) or (None, f'input "{name}"')
