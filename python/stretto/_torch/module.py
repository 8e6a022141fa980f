"""A PyTorch module that runs in Stretto."""

import threading
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import torch
from torch.utils._pytree import TreeSpec, tree_flatten

from stretto._engine import Engine
from stretto._errors import BadInputError
from stretto._torch.trace import Trace, tensors_among

# Each trace has its own copy of the weights.
_MAX_TRACES = 8
# Verdicts of the traces' guards, which take long to evaluate.
_MAX_KNOWN_SIZES = 4096


class TorchModule:
    """Is called like the module, on torch tensors. Arguments that no earlier export suits cause another."""

    def __init__(self, module: torch.nn.Module, options: Mapping[str, Any]) -> None:
        self._module = module
        self._options = options
        self._lock = threading.Lock()
        self._traces: list[tuple[Hashable, Trace]] = []  # by kind of arguments, the newest last
        self._known: dict[Hashable, Trace] = {}

    @property
    def engine(self) -> Engine:
        """The engine of the newest export."""
        return self._traces[-1][1].engine

    def summary(self, *, as_dict: bool = False) -> Any:
        """That engine's operators, what was fused, what runs where and what falls back to PyTorch."""
        return self.engine.summary(as_dict=True) if as_dict else self.engine.summary()

    def reset(self) -> None:
        """Puts the buffers that calls write into back to the values that they had at the export."""
        self.engine.reset()

    def prepare(self, *positional: object, **keywords: object) -> None:
        """Exports for such arguments now, rather than at the first call with them."""
        self._trace_for(*tree_flatten((positional, keywords)))

    def __call__(self, *positional: object, **keywords: object) -> Any:
        leaves, structure = tree_flatten((positional, keywords))
        return self._trace_for(leaves, structure)(tensors_among(leaves))

    def _trace_for(self, leaves: Sequence[object], structure: TreeSpec) -> Trace:
        tensors = tensors_among(leaves)
        kind = (structure, *map(_kind_of, leaves))
        key = (kind, *[tensor.shape for tensor in tensors])
        if trace := self._known.get(key):
            return trace
        with self._lock:
            suited = (trace for other, trace in self._traces if other == kind and trace.accepts(tensors))
            trace = next(suited, None) or self._add_trace(kind, leaves, structure)
            if len(self._known) >= _MAX_KNOWN_SIZES:
                self._known.clear()
            self._known[key] = trace
            return trace

    def _add_trace(self, kind: Hashable, leaves: Sequence[object], structure: TreeSpec) -> Trace:
        if self._traces and self.summary(as_dict=True)["variables"]:
            raise BadInputError(
                "these arguments need another export, which would lose the module's state; "
                "give from_torch an example like them"
            )
        trace = Trace(self._module, leaves, structure, self._options)
        if len(self._traces) >= _MAX_TRACES:
            del self._traces[0]
            self._known.clear()
        self._traces.append((kind, trace))
        return trace


def _kind_of(leaf: object) -> Hashable:
    """What an export fixes of an argument."""
    if isinstance(leaf, torch.Tensor):
        return leaf.dtype, leaf.ndim, leaf.device
    if not isinstance(leaf, bool | int | float | str | torch.dtype | torch.device | None):
        raise BadInputError(f"expected tensors, numbers, strings and containers of them, got {type(leaf).__name__}")
    return repr(leaf)  # 1, 1.0 and True are equal, but export differently
