"""Plain operators to grow a graph by. A step gives None where it does not suit the value."""

from onnx import helper

from differential.graph import ONE, Graph, Size, Value, fixed, is_fixed

FAR = 2**62


def any_axis(g: Graph, x: Value) -> int:
    return g.random.randrange(x.rank)


def with_size(x: Value, axis: int, size: Size) -> list[Size]:
    return [*x.shape[:axis], size, *x.shape[axis + 1 :]]


def activation(g: Graph, x: Value) -> Value:
    kind = g.pick("Relu", "Relu", "Clip", "Tanh", "Sigmoid", "LeakyRelu", "HardSwish", "Elu", "Neg", "Abs", "Softplus")
    return g.map(kind, x, g.pick(0, -1, 0.5), g.pick(6, 1, 0.5)) if kind == "Clip" else g.map(kind, x)


def with_constant(g: Graph, x: Value) -> Value:
    kind = g.pick("Add", "Add", "Mul", "Mul", "Sub", "Div", "Min", "Max", "PRelu")
    if kind == "Sub" and g.chance(0.5):
        return g.map(kind, g.weight_for(x), x)
    return g.map(kind, x, g.weight_for(x, 0.5, 2) if kind == "Div" else g.weight_for(x))


def with_partner(g: Graph, x: Value) -> Value:
    return g.map(g.pick("Add", "Add", "Mul", "Sub", "Max"), x, g.pick(x, *[g.partner_for(x)] * 5))


def neutral(g: Graph, x: Value) -> Value:
    kind, operand = g.pick(("Add", 0), ("Sub", 0), ("Mul", 1), ("Div", 1), ("Pow", 1), ("Mul", 0))
    if kind == "Sub" and g.chance(0.3):
        return g.map(kind, operand, x)
    larger = g.weight(*[1] * min(x.rank + 1, 5), low=operand, high=operand)
    return g.map(kind, x, g.nearly(operand, larger, 2))


def power(g: Graph, x: Value) -> Value:
    positive = g.map("Add", g.map("Sigmoid", x), 0.5)
    return g.map("Div", 1, positive) if g.chance(0.2) else g.map("Pow", positive, g.pick(2, 3, 0.5, -0.5, -1, 1.5))


def select(g: Graph, x: Value) -> Value:
    mask = g.mask([size if g.chance(0.6) else ONE for size in x.shape])
    condition = g.pick(mask, mask, g.raw("Not", mask), g.store(g.chance(0.5)))
    choices = [x, g.partner_for(x) if g.chance(0.6) else g.weight_for(x)]
    g.random.shuffle(choices)
    return g.node("Where", x.shape, condition, *choices)


def transpose(g: Graph, x: Value) -> Value:
    return g.transpose(x, *g.random.sample(range(x.rank), x.rank))


def reshape(g: Graph, x: Value) -> Value:
    parts: list[int | tuple[int, ...]] = [(axis,) for axis in range(x.rank)]
    axis = any_axis(g, x)
    size = x.shape[axis]
    if axis > 0 and (x.rank == 5 or g.chance(0.5)):
        parts[axis - 1 : axis + 1] = [(axis - 1, axis)]
    elif x.rank < 5 and is_fixed(size):
        factor = g.pick(*(factor for factor in range(1, size[0] + 1) if size[0] % factor == 0), 1)
        parts[axis : axis + 1] = [factor, size[0] // factor]
    elif x.rank < 5:
        parts.insert(axis, 1)
    return g.reshape(x, *parts)


def cut(g: Graph, x: Value, axis: int, start: int, end: int, step: int = 1) -> Value:
    size = tuple(len(range(length)[start:end:step]) for length in x.shape[axis])
    bounds = [g.integers(number) for number in (start, end, axis, step)]
    return g.node("Slice", with_size(x, axis, size), x, *bounds)


def part(g: Graph, x: Value) -> Value:
    bounds = (-1, -FAR, -g.pick(1, 2)) if g.chance(0.2) else (g.pick(0, 0, 1, -2), g.pick(FAR, -1, 3), g.pick(1, 1, 2))
    return cut(g, x, any_axis(g, x), *bounds)


def join(g: Graph, parts: list[Value], axis: int) -> Value:
    size = tuple(map(sum, zip(*(x.shape[axis] for x in parts), strict=True)))
    return g.node("Concat", with_size(parts[0], axis, size), *parts, axis=axis)


def concat(g: Graph, x: Value) -> Value:
    return join(g, [x, *(g.partner_for(x) for _ in range(g.pick(1, 1, 2)))], any_axis(g, x))


def rejoin(g: Graph, x: Value) -> Value:
    axis = any_axis(g, x)
    parts = [cut(g, x, axis, 0, 2), cut(g, x, axis, g.nearly(2, 1, 3), FAR)]
    return join(g, g.nearly(parts, parts[::-1], [parts[0], activation(g, parts[1])]), axis)


def pad(g: Graph, x: Value, axes: list[int] | None = None) -> Value:
    axes = axes or [any_axis(g, x)]
    before, after = ([g.pick(0, 1, 1, 2) if axis in axes else 0 for axis in range(x.rank)] for _ in range(2))
    shape = [tuple(n + a + b for n in size) for size, a, b in zip(x.shape, before, after, strict=True)]
    mode = g.nearly("constant", "edge", "reflect") if all(min(x.shape[axis]) > 2 for axis in axes) else "constant"
    return g.node("Pad", shape, x, g.integers(*before, *after), g.number(g.nearly(0, 1, -0.5)), mode=mode)


def expand(g: Graph, x: Value) -> Value:
    sizes = [g.pick(1, 2, 3) if size == ONE else 1 for size in x.shape]
    shape = [size if wanted == 1 else fixed(wanted) for size, wanted in zip(x.shape, sizes, strict=True)]
    return g.node("Expand", shape, x, g.integers(*sizes))


def gather(g: Graph, x: Value) -> Value | None:
    axis = any_axis(g, x)
    least = min(x.shape[axis])
    if least == 0:
        return None
    indices = [g.random.randrange(-least, least) for _ in range(g.pick(1, 1, 3))]
    if x.rank > 1 and g.chance(0.4):
        return g.node("Gather", x.shape[:axis] + x.shape[axis + 1 :], x, g.store(indices[0]), axis=axis)
    return g.node("Gather", with_size(x, axis, fixed(len(indices))), x, g.integers(*indices), axis=axis)


def reduce(g: Graph, x: Value) -> Value:
    axes = sorted({any_axis(g, x) for _ in range(g.pick(1, 1, 2))})
    never_empty = all(min(x.shape[axis]) > 0 for axis in axes)
    reduced = g.reduce(
        g.pick("ReduceMean", "ReduceMax", "ReduceMin", "ReduceSum") if never_empty else "ReduceSum", x, axes
    )
    return g.map(g.pick("Mul", "Sub"), x, g.map("Tanh", reduced)) if g.chance(0.6) else reduced


def along_axis(g: Graph, x: Value) -> Value:
    axis = any_axis(g, x)
    if g.chance(0.3):
        return g.node("CumSum", x.shape, x, g.store(axis), reverse=g.pick(0, 1), exclusive=g.pick(0, 1))
    return g.node(g.pick("Softmax", "LogSoftmax"), x.shape, x, axis=axis)


def branch(g: Graph, x: Value) -> Value:
    def arm(kind: str):
        name = f"{kind}{len(g.nodes)}"
        node = helper.make_node(kind, [x.name, g.weight_for(x).name], [name])
        return helper.make_graph([node], name, [], [helper.make_tensor_value_info(name, g.element, [None] * x.rank)])

    return g.node("If", x.shape, g.mask([]), then_branch=arm("Add"), else_branch=arm("Mul"))


STEPS = [
    *(activation, with_constant, with_partner, transpose, reshape) * 3,
    *(neutral, power, select, part, part, concat, rejoin, pad, expand, gather, reduce, along_axis, branch),
]
