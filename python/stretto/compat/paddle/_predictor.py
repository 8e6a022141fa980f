"""Predictors: an engine, and a handle for each of its inputs and outputs."""

from collections.abc import Sequence
from typing import Any

import numpy as np

import stretto
from stretto._arrays import Array
from stretto.compat.paddle._config import Config
from stretto.compat.paddle._tensor import Tensor


def _handles(ports: Sequence[stretto.Port], *, is_input: bool) -> dict[str, Tensor]:
    """The engine has a LoD as a port of its own, "NAME.lod", which is here a part of NAME's handle."""
    lods = {f"{port.name}.lod" for port in ports}
    return {port.name: Tensor(port, is_input=is_input) for port in ports if port.name not in lods}


def _find(handles: dict[str, Tensor], name: str, role: str) -> Tensor:
    if name not in handles:
        raise stretto.InvalidArgumentError(f"the model has no {role} {name!r}; it has {list(handles)}")
    return handles[name]


class Predictor:
    """For one thread at a time; `clone` gives each thread its own."""

    def __init__(self, engine: stretto.Engine) -> None:
        self.engine = engine
        self._inputs = _handles(engine.inputs, is_input=True)
        self._outputs = _handles(engine.outputs, is_input=False)
        self._with_lod = [port.name.removesuffix(".lod") for port in engine.inputs if port.name not in self._inputs]

    def get_input_names(self) -> list[str]:
        return list(self._inputs)

    def get_output_names(self) -> list[str]:
        return list(self._outputs)

    def get_input_handle(self, name: str, /) -> Tensor:
        return _find(self._inputs, name, "input")

    def get_output_handle(self, name: str, /) -> Tensor:
        return _find(self._outputs, name, "output")

    def run(self, inputs: Sequence[Any] | None = None) -> list[Array] | None:
        """Runs on what the input handles hold. Given a list of inputs, it runs on those, and returns the outputs."""
        for handle in self._outputs.values():
            handle._clear()
        if inputs is not None:
            if len(inputs) != len(self._inputs):
                raise stretto.BadInputError(f"got {len(inputs)} arrays for the inputs {list(self._inputs)}")
            for handle, value in zip(self._inputs.values(), inputs, strict=True):
                handle.share_external_data(value)

        feeds = {name: handle._contents() for name, handle in self._inputs.items()}
        for name in self._with_lod:
            levels = self._inputs[name].lod()
            feeds[f"{name}.lod"] = np.array(levels[-1] if levels else [], np.int64)
        results = self.engine.run(feeds)

        for name, handle in self._outputs.items():
            handle._hold(results[name])
            if len(offsets := results.get(f"{name}.lod", ())):
                handle.set_lod([offsets])
        return None if inputs is None else [results[name] for name in self._outputs]

    def clone(self) -> "Predictor":
        """Shares this one's weights."""
        return Predictor(self.engine.clone())

    def clear_intermediate_tensor(self) -> None:
        """Does nothing, since a run keeps none."""

    def try_shrink_memory(self) -> int:
        """Frees the working memory that is kept between runs, and returns its bytes."""
        return self.engine.release_memory()


class PredictorPool:
    """A predictor and its clones."""

    def __init__(self, config: Config, size: int, /) -> None:
        if size < 1:
            raise stretto.InvalidArgumentError(f"a pool needs at least one predictor, not {size}")
        first = Predictor(config._load())
        self._predictors = [first, *(first.clone() for _ in range(size - 1))]

    def retrieve(self, index: int, /) -> Predictor:
        if index not in range(len(self._predictors)):
            raise stretto.InvalidArgumentError(f"the pool has {len(self._predictors)} predictors, so no number {index}")
        return self._predictors[index]

    retrive = retrieve  # as Paddle 2 spells it


def create_predictor(config: Config, /) -> Predictor:
    return Predictor(config._load())


def get_version() -> str:
    """The first line is the version of Paddle whose interface this is."""
    return f"version: 3.0.0\nstretto: {stretto.__version__}\n"
