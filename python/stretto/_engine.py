"""A loaded model, and the description of its inputs and outputs."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, repeat
from typing import Any, Literal, TypeAlias, overload

import numpy as np

from stretto import _native
from stretto._arrays import Array, CodedArray, dtype_of, from_native, to_native
from stretto._errors import BadInputError, InvalidArgumentError
from stretto._operators import Adapter

Inputs: TypeAlias = Mapping[str, object]


@dataclass(frozen=True)
class Port:
    """An input or output. A free dimension is a str; `shape` is None where the file does not record the rank."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | str, ...] | None

    def __str__(self) -> str:
        sizes = "..." if self.shape is None else ", ".join(map(str, self.shape))
        return f"{self.name}: {self.dtype} [{sizes}]"


class Engine:
    """A model that `stretto.load` has opened. Many threads may use one engine at once."""

    def __init__(self, native: _native.Engine, adapters: Sequence[Adapter]) -> None:
        self._native = native
        self._adapters = adapters  # the compiled engine calls these but does not own them
        self._inputs = tuple(Port(name, dtype_of(code), shape) for name, code, shape in native.inputs())
        self._outputs = tuple(Port(name, dtype_of(code), shape) for name, code, shape in native.outputs())
        self._expected = {port.name: (port.dtype, f'input "{port.name}"') for port in self._inputs}

    @property
    def inputs(self) -> tuple[Port, ...]:
        """The inputs, in the order that calling the engine takes them."""
        return self._inputs

    @property
    def outputs(self) -> tuple[Port, ...]:
        """The outputs, in the order that they are returned."""
        return self._outputs

    @property
    def metadata(self) -> dict[str, str]:
        """What the file says about itself: its format, producer and its author's own entries."""
        return self._native.metadata()

    def run(self, inputs: Inputs) -> dict[str, Array]:
        """Runs the model on inputs given by name, and returns new arrays by name, in output order."""
        results = self._native.run(*self._by_name(inputs))
        return {port.name: from_native(*result) for port, result in zip(self._outputs, results, strict=True)}

    def __call__(self, *inputs: object) -> Any:
        """Runs the model on inputs given in order. Returns an array, or a tuple where there are several outputs."""
        # The engine itself reports surplus inputs.
        expected = chain(self._expected.values(), repeat((None, "a surplus input")))
        results = self._native.run(None, [to_native(value, *next(expected)) for value in inputs])
        if len(results) == 1:
            return from_native(*results[0])
        return tuple(from_native(*result) for result in results)

    def clone(self) -> "Engine":
        """Another engine that shares this one's weights and plans."""
        return Engine(self._native.clone(), self._adapters)

    @overload
    def summary(self, *, as_dict: Literal[False] = False) -> str: ...
    @overload
    def summary(self, *, as_dict: Literal[True]) -> dict[str, Any]: ...
    def summary(self, *, as_dict: bool = False) -> Any:
        """Inputs, outputs, operators, what was fused and what runs where."""
        report = self._native.summary(as_dict)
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
        return f"<stretto.Engine ({', '.join(map(str, self._inputs))}) -> ({', '.join(map(str, self._outputs))})>"

    def __reduce__(self) -> str:
        raise TypeError("a stretto.Engine cannot be pickled or copied: call clone(), or load the model in each process")

    def _by_name(self, inputs: Inputs) -> tuple[list[str], list[CodedArray]]:
        if not isinstance(inputs, dict | Mapping):
            raise BadInputError(
                f"expected a dict from input names to arrays, got {type(inputs).__name__}; "
                "call the engine itself to give inputs in order"
            )
        arrays = []
        for name, value in inputs.items():
            if not isinstance(name, str):
                raise BadInputError(f"input names are strings, not {name!r}; the model has {list(self._expected)}")
            dtype, label = self._expected.get(name) or (None, f'input "{name}"')
            arrays.append(to_native(value, dtype, label))
        return list(inputs), arrays
