"""The back end of `torch.compile(model, backend="stretto")`."""

import threading
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import torch
from torch import fx

from stretto._errors import InvalidArgumentError
from stretto._torch.module import TorchModule
from stretto._torch.views import Views, is_assigned, value_of

# Dynamo uses one graph for all modules of a class, such as a network's blocks, and passes it each one's weights.
_MAX_SETS_OF_WEIGHTS = 64


def compile_graph(
    graph: fx.GraphModule,
    example_inputs: Sequence[object],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Sequence[object]]:
    """`options` are those of `stretto.load`. The graph is exported by its first call, when Dynamo's tracing is over."""
    if mode is not None:
        raise InvalidArgumentError(f"Stretto has no mode {mode!r}; give the options of stretto.load as `options`")
    return _CompiledGraph(graph, example_inputs, options or {})


class _WithWeights(torch.nn.Module):
    """The graph as a function of the arguments that are neither weights nor sizes of other arguments."""

    def __init__(
        self, graph: fx.GraphModule, weights: Mapping[int, torch.Tensor], sizes: Mapping[int, tuple[int, int]]
    ) -> None:
        super().__init__()
        self.graph = graph
        self.sizes = sizes
        self.weight_positions = list(weights)
        for position, weight in weights.items():
            self.register_buffer(f"weight_{position}", weight.detach())

    def forward(self, given: dict[int, Any]) -> Any:
        arguments = given | {position: getattr(self, f"weight_{position}") for position in self.weight_positions}
        arguments |= {position: arguments[source].size(axis) for position, (source, axis) in self.sizes.items()}
        return self.graph(*[arguments[position] for position in sorted(arguments)])


class _CompiledGraph:
    """Dynamo passes weights as arguments, but an engine is fast only with constants that it can fold and pack."""

    def __init__(self, graph: fx.GraphModule, examples: Sequence[object], options: Mapping[str, Any]) -> None:
        inputs = [node for node in graph.graph.nodes if node.op == "placeholder"]
        self._views = Views(graph)
        self._options = options
        self._weights = [i for i, node in enumerate(inputs) if _is_weight(node, examples[i])]
        self._sizes = _find_sizes(inputs)
        self._others = [i for i in range(len(inputs)) if i not in self._weights and i not in self._sizes]
        self._lock = threading.Lock()
        # By the weights' addresses, which stay theirs while the module holds them. Each comes with their versions.
        self._modules: dict[Hashable, tuple[list[int], TorchModule]] = {}

    def __call__(self, *arguments: Any) -> Sequence[object]:
        module = self._module_for([arguments[i] for i in self._weights])
        return self._views.complete(arguments, module({i: arguments[i] for i in self._others}))

    def _module_for(self, weights: Sequence[torch.Tensor]) -> TorchModule:
        addresses = tuple(weight.data_ptr() for weight in weights)
        versions = [0 if weight.is_inference() else weight._version for weight in weights]
        with self._lock:
            known = self._modules.pop(addresses, None)
            if known is None or known[0] != versions:
                bound = _WithWeights(self._views.graph, dict(zip(self._weights, weights, strict=True)), self._sizes)
                known = versions, TorchModule(bound, self._options)
            self._modules[addresses] = known
            if len(self._modules) > _MAX_SETS_OF_WEIGHTS:
                del self._modules[next(iter(self._modules))]
            return known[1]


def _is_weight(node: fx.Node, example: Any) -> bool:
    """Whether the input is a module's parameter or buffer, and one that the graph only reads."""
    # PyTorch counts no writes to a tensor made in inference mode, such as a cache that other code fills.
    is_buffer = "_dynamo_static_input_type" in node.meta.get("tensor_dict", {}) and not example.is_inference()
    return (isinstance(example, torch.nn.Parameter) or is_buffer) and not is_assigned(node)


def _find_sizes(inputs: Sequence[fx.Node]) -> dict[int, tuple[int, int]]:
    """For each integer input that is a size of a tensor input, that tensor's position and the axis."""
    values = [value_of(node) for node in inputs]
    sources = {
        size.node.expr: (position, axis)
        for position, value in enumerate(values)
        if isinstance(value, torch.Tensor)
        for axis, size in enumerate(value.shape)
        if isinstance(size, torch.SymInt)
    }
    return {
        position: sources[value.node.expr]
        for position, value in enumerate(values)
        if isinstance(value, torch.SymInt) and value.node.expr in sources
    }
