"""Keeps a compiled graph's outputs views where they were, since the code after a graph break may write through them."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import fx


def value_of(node: object) -> Any:
    """The stand-in that Dynamo traced the node with."""
    return node.meta.get("example_value") if isinstance(node, fx.Node) else None


def is_assigned(node: fx.Node) -> bool:
    value = value_of(node)
    return not value.is_inference() and bool(value._version > 0)


def _storage_of(node: object) -> int | None:
    value = value_of(node)
    return value.untyped_storage()._cdata if isinstance(value, torch.Tensor) else None


def _is_whole(node: fx.Node) -> bool:
    """Whether an engine's output for the node has the layout of the memory that views of it refer to."""
    value = value_of(node)
    return value._base is None and bool(value.is_contiguous())


class Views:
    """Parts a graph's outputs into views of an input or of another output, which PyTorch makes, and the rest."""

    def __init__(self, graph: fx.GraphModule) -> None:
        self._interpreter = fx.Interpreter(graph)
        self._inputs = [node for node in graph.graph.nodes if node.op == "placeholder"]
        self._outputs = list(graph.graph.output_node().args[0])
        tensors = [node for node in self._outputs if _storage_of(node) is not None]
        # Where several share memory, the first in this list is the base.
        candidates = [*self._inputs, *filter(_is_whole, tensors)]
        self._bases = {_storage_of(node): node for node in reversed(candidates) if _storage_of(node) is not None}
        self._computed = [node for node in self._outputs if not self._is_view(node)]

        rest, copies = fx.Graph(), dict[fx.Node, fx.Node]()
        rest.graph_copy(graph.graph, copies)
        rest.output(fx.map_arg(self._computed, copies.__getitem__))
        self.graph = fx.GraphModule(graph, rest)

    def complete(self, arguments: Sequence[object], computed: Sequence[object]) -> Sequence[object]:
        """All the outputs, from the inputs and the results of `self.graph`."""
        if len(computed) == len(self._outputs):
            return computed
        known = dict(zip([*self._inputs, *self._computed], [*arguments, *computed], strict=True))
        return [self._evaluate(node, known) if isinstance(node, fx.Node) else node for node in self._outputs]

    def _is_view(self, node: fx.Node) -> bool:
        base = self._bases.get(_storage_of(node))
        return base is not None and (base is not node or base.op == "placeholder")

    def _evaluate(self, node: fx.Node, known: dict[Any, object]) -> object:
        if node in known:
            return known[node]
        base = self._bases.get(_storage_of(node))
        if base is not None and value_of(base) is value_of(node):
            return known[base]
        source = node.args[0] if node.args else None
        if base is not None and value_of(source) is value_of(node):  # written in place, which the engine has done
            return self._evaluate(source, known)
        positional, keywords = fx.map_arg((node.args, node.kwargs), lambda other: self._evaluate(other, known))
        known[node] = getattr(self._interpreter, node.op)(node.target, positional, keywords)
        return known[node]
