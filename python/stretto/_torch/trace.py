"""Exports one call of a module, and loads the result as an engine."""

import io
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils._pytree import TreeSpec, tree_flatten, tree_map, tree_unflatten

from stretto._errors import UnsupportedError
from stretto._load import load
from stretto._torch.tensors import to_input, to_torch

_NUMBER_TYPES = {torch.SymInt: torch.int64, torch.SymFloat: torch.float64, torch.SymBool: torch.bool}
_CONSTANT_TYPES = (type(None), bool, int, float, str, torch.dtype, torch.device)


@dataclass(frozen=True)
class _Computed:
    """Stands for one of the engine's outputs among a call's results."""

    device: torch.device | None  # None for a number

    def convert(self, array: object) -> object:
        return to_torch(array).item() if self.device is None else to_torch(array).to(self.device)


class _Flat(torch.nn.Module):
    """The module's weights under a function from tensors to tensors, which is all that a file need describe."""

    def __init__(self, module: torch.nn.Module, function: Callable[..., list[torch.Tensor]]) -> None:
        super().__init__()
        self.module = module
        self.function = function

    def forward(self, *inputs: torch.Tensor) -> list[torch.Tensor]:
        return self.function(*inputs)


def tensors_among(leaves: Sequence[object]) -> list[torch.Tensor]:
    return [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]


class Trace:
    """A module as an engine, for the arguments that differ from the example's only in sizes that PyTorch left free."""

    def __init__(
        self, module: torch.nn.Module, leaves: Sequence[object], structure: TreeSpec, options: Mapping[str, Any]
    ) -> None:
        """`leaves` and `structure` are the flattened pair of the example's positional and keyword arguments."""
        self._results: list[object] = []
        self._result_structure: TreeSpec = None
        self._assigned: list[int] = []  # the tensors that a call writes into; their new values follow the results

        examples = tensors_among(leaves)
        program = _export(_Flat(module, lambda *inputs: self._record(module, leaves, structure, inputs)), examples)
        self._accepts_sizes = _size_guard(program, examples)
        archive = io.BytesIO()
        program.example_inputs = None
        torch.export.save(program, archive)
        backend = next((str(tensor.device) for tensor in [*examples, *module.parameters()] if tensor.is_cuda), "cpu")
        self.engine = load(archive.getbuffer(), **{"backend": backend, **options})

    def accepts(self, tensors: Sequence[torch.Tensor]) -> bool:
        """Whether the trace holds at these tensors' sizes. Their number, types and ranks are the example's."""
        return self._accepts_sizes([size for tensor in tensors for size in tensor.shape])

    def __call__(self, tensors: Sequence[torch.Tensor]) -> Any:
        returned = self.engine(*[to_input(tensor, self.engine.device) for tensor in tensors])
        arrays = iter(returned if isinstance(returned, tuple) else [returned])
        results = [leaf.convert(next(arrays)) if isinstance(leaf, _Computed) else leaf for leaf in self._results]
        for index, array in zip(self._assigned, arrays, strict=False):
            tensors[index].detach().copy_(to_torch(array))
        return tree_unflatten(results, self._result_structure)

    def _record(
        self, module: torch.nn.Module, leaves: Sequence[object], structure: TreeSpec, inputs: Sequence[torch.Tensor]
    ) -> list[torch.Tensor]:
        """Calls the module on export's stand-ins for the tensors, and notes what its outputs leave out."""
        copies = [tensor.clone() for tensor in inputs]
        remaining = iter(copies)
        arguments = [next(remaining) if isinstance(leaf, torch.Tensor) else leaf for leaf in leaves]
        positional, keywords = tree_unflatten(arguments, structure)
        returned = module(*positional, **keywords)

        results, self._result_structure = tree_flatten(
            tree_map(lambda leaf: tuple(leaf) if isinstance(leaf, torch.Size) else leaf, returned)
        )
        self._results = [_describe(result) for result in results]
        self._assigned = [index for index, copy in enumerate(copies) if copy._version > 0]
        outputs = [_to_tensor(result) for result in results if not isinstance(result, _CONSTANT_TYPES)]
        # A graph needs an output, even that of a call which only returns constants.
        return [*outputs, *[copies[index] for index in self._assigned]] or [torch.zeros(())]


def _describe(result: object) -> object:
    if isinstance(result, _CONSTANT_TYPES):
        return result
    if isinstance(result, torch.Tensor):
        return _Computed(result.device)
    if type(result) in _NUMBER_TYPES:
        return _Computed(None)
    raise UnsupportedError(f"the module returns a {type(result).__name__}, which is no tensor, number or container")


def _to_tensor(result: object) -> torch.Tensor:
    return result if isinstance(result, torch.Tensor) else torch.full((), result, dtype=_NUMBER_TYPES[type(result)])


def _export(flat: _Flat, examples: Sequence[torch.Tensor]) -> Any:
    """Leaves free every size that the module's code does not depend on."""
    with torch.inference_mode(False), torch.no_grad():
        # Export would take two arguments that share memory for one.
        inputs = tuple(example.clone(memory_format=torch.contiguous_format) for example in examples)
        free = tuple([torch.export.Dim.AUTO] * tensor.ndim for tensor in inputs)
        try:
            return torch.export.export(flat, inputs, dynamic_shapes=(free,) if free else None, strict=False)
        except (RuntimeError, TypeError):  # some operators and Python functions take only plain integers
            return torch.export.export(flat, inputs, strict=False)


def _size_guard(program: Any, examples: Sequence[torch.Tensor]) -> Callable[[list[int]], bool]:
    """Tests what tracing took for granted of the inputs' sizes, as each `if` on one of them does."""
    names = set(program.graph_signature.user_inputs)
    inputs = [node for node in program.graph.nodes if node.op == "placeholder" and node.name in names]
    sizes = [size for node in inputs for size in node.meta["val"].shape]
    symbols = [size for size in sizes if isinstance(size, torch.SymInt)]
    if not symbols:
        fixed = [size for example in examples for size in example.shape]
        return lambda given: given == fixed
    environment = symbols[0].node.shape_env
    code = environment.produce_guards_expression(sizes, ignore_static=False)
    return lambda given: code is None or bool(environment.evaluate_guards_expression(code, given))
