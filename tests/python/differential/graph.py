"""An ONNX graph under construction, which is kept valid for several sets of its free sizes at once."""

import math
from dataclasses import dataclass
from random import Random

import numpy as np
import onnx
from onnx import helper, numpy_helper

# A size is its value in each of the cases that the graph is run in.
Size = tuple[int, ...]
FREE_SIZES = {"N": (2, 1, 0, 3), "L": (5, 1, 9, 0), "H": (7, 4, 12, 1), "W": (6, 9, 13, 2)}
CASES = 4


def fixed(size: int) -> Size:
    return (size,) * CASES


ONE = fixed(1)


def is_fixed(size: Size) -> bool:
    return len(set(size)) == 1


def times(*sizes: Size) -> Size:
    return tuple(map(math.prod, zip(ONE, *sizes, strict=True)))


def broadcast(*shapes: list[Size]) -> list[Size]:
    rank = max(map(len, shapes))
    padded = [[ONE] * (rank - len(shape)) + shape for shape in shapes]
    return [next((size for size in sizes if size != ONE), ONE) for sizes in zip(*padded, strict=True)]


@dataclass
class Value:
    """A tensor of floats."""

    name: str
    shape: list[Size]

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def largest_count(self) -> int:
        return max(times(*self.shape))


class Graph:
    def __init__(self, dtype: type[np.floating]) -> None:
        self.dtype = dtype
        self.element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self.random = Random()
        self.values: list[Value] = []
        self.nodes: list[onnx.NodeProto] = []
        self.inputs: list[onnx.ValueInfoProto] = []
        self.feeds: list[dict[str, np.ndarray]] = [{} for _ in range(CASES)]
        self.weights: list[onnx.TensorProto] = []

    # ---- Choices ----

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def pick(self, *options):
        return self.random.choice(options)

    def nearly(self, usual, *others):
        """What a fusion looks for, and now and then something else."""
        return self.pick(*others) if self.chance(0.12) else usual

    def numbers(self, shape, low: float = -1, high: float = 1) -> np.ndarray:
        """The same whatever the graph's type."""
        drawn = np.random.default_rng(self.random.getrandbits(32)).uniform(low, high, shape)
        return drawn.astype(np.float32).astype(self.dtype)

    # ---- Sources ----

    def feed(self, shape: list[Size], make) -> str:
        """A new input. `make` gives an array for a shape."""
        name = f"input{len(self.inputs)}"
        for case, feeds in enumerate(self.feeds):
            feeds[name] = np.asarray(make([size[case] for size in shape]))
        symbols = {sizes: symbol for symbol, sizes in FREE_SIZES.items()}
        declared = [size[0] if is_fixed(size) else symbols.get(size) for size in shape]
        element = helper.np_dtype_to_tensor_dtype(self.feeds[0][name].dtype)
        self.inputs.append(helper.make_tensor_value_info(name, element, declared))
        return name

    def input(self, shape: list[Size]) -> Value:
        self.values.append(Value(self.feed(shape, lambda sizes: self.numbers(sizes, -2, 2)), shape))
        return self.values[-1]

    def mask(self, shape: list[Size]) -> str:
        return self.feed(shape, lambda sizes: self.numbers(sizes) > -0.4)

    def store(self, array) -> str:
        self.weights.append(numpy_helper.from_array(np.asarray(array), f"weight{len(self.weights)}"))
        return self.weights[-1].name

    def integers(self, *values: int) -> str:
        return self.store(np.array(values, np.int64))

    def number(self, value: float) -> Value:
        return Value(self.store(self.dtype(np.float32(value))), [])

    def weight(self, *shape: int, low: float = -1, high: float = 1, fan_in: int = 1) -> Value:
        bound = 1 / math.sqrt(fan_in)
        return Value(self.store(self.numbers(shape, low * bound, high * bound)), list(map(fixed, shape)))

    def weight_for(self, x: Value, low: float = -1, high: float = 1) -> Value:
        """A constant that broadcasts to `x`."""
        tail = x.shape[self.random.randint(0, x.rank) :]
        return self.weight(
            *(size[0] if is_fixed(size) and self.chance(0.5) else 1 for size in tail), low=low, high=high
        )

    def partner_for(self, x: Value) -> Value:
        """An earlier value of the same shape, or else a new input."""
        others = [value for value in self.values if value.shape == x.shape and value is not x]
        return self.pick(*others) if others and self.chance(0.8) else self.input(x.shape)

    # ---- Nodes ----

    def raw(self, kind: str, *inputs: Value | str, **attributes) -> str:
        """A node whose result is of any type, and which nothing else will use."""
        names = [x if isinstance(x, str) else x.name for x in inputs]
        self.nodes.append(helper.make_node(kind, names, [f"value{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def node(self, kind: str, shape: list[Size], *inputs: Value | str, **attributes) -> Value:
        self.values.append(Value(self.raw(kind, *inputs, **attributes), shape))
        return self.values[-1]

    def map(self, kind: str, *inputs: Value | float, **attributes) -> Value:
        """An elementwise node. Operands that commute come in any order."""
        operands = [x if isinstance(x, Value) else self.number(x) for x in inputs]
        if kind in ("Add", "Mul", "Min", "Max"):
            self.random.shuffle(operands)
        return self.node(kind, broadcast(*(x.shape for x in operands)), *operands, **attributes)

    def transpose(self, x: Value, *order: int) -> Value:
        return self.node("Transpose", [x.shape[axis] for axis in order], x, perm=order)

    def reduce(self, kind: str, x: Value, axes: list[int]) -> Value:
        shape = [ONE if axis in axes else size for axis, size in enumerate(x.shape)]
        return self.node(kind, shape, x, self.integers(*axes))

    def size_of(self, x: Value, axis: int) -> str:
        """As exporters compute it: a list of one number."""
        if is_fixed(x.shape[axis]):
            return self.integers(x.shape[axis][0])
        return self.raw("Gather", self.raw("Shape", x), self.integers(axis))

    def reshape(self, x: Value, *parts: int | tuple[int, ...], like: Value | None = None) -> Value:
        """Each part is a size, or the axes of `like`, by default of `x`, whose sizes multiply to one."""
        source, shape, sizes = like or x, [], []
        for part in parts:
            shape.append(fixed(part) if isinstance(part, int) else times(*(source.shape[axis] for axis in part)))
            factors = [self.integers(part)] if isinstance(part, int) else [self.size_of(source, axis) for axis in part]
            while len(factors) > 1:
                factors.append(self.raw("Mul", factors.pop(), factors.pop()))
            sizes += factors
        return self.node("Reshape", shape, x, self.raw("Concat", *sizes, axis=0), allowzero=1)

    def model(self, outputs: list[Value]) -> onnx.ModelProto:
        ports = [helper.make_tensor_value_info(x.name, self.element, [None] * x.rank) for x in outputs]
        graph = helper.make_graph(self.nodes, "random", self.inputs, ports, self.weights)
        return helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 20)])
