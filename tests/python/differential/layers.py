"""What the passes fuse, spelled out as exporters do it, and now and then a little wrong."""

import math

import numpy as np

from differential.graph import ONE, Graph, Size, Value, fixed, is_fixed
from differential.steps import FAR, activation, any_axis, cut, pad, with_constant, with_partner, with_size


def has_width(x: Value, axis: int = -1) -> bool:
    return is_fixed(x.shape[axis]) and x.shape[axis][0] > 0


def is_image(x: Value) -> bool:
    return x.rank in (3, 4) and has_width(x, 1) and all(min(size) > 0 for size in x.shape[2:])


def width(g: Graph) -> int:
    """Below, at and past the lengths of vectors and tiles."""
    return g.pick(1, 2, 3, 4, 6, 8, 12, 16, 17, 24, 32, 40)


def gated(g: Graph, x: Value) -> Value:
    same = g.nearly(x, g.map("Neg", x))
    form = g.pick("silu", "gelu", "gelu_tanh", "hard_swish")
    if form == "silu":
        return g.map("Mul", x, g.map(g.nearly("Sigmoid", "Tanh"), same))
    if form == "hard_swish":
        gate = g.map("Clip", g.map("Add", same, g.nearly(3, 2)), g.nearly(0, 1), g.nearly(6, 5))
        return g.map("Div", g.map("Mul", x, gate), g.nearly(6, 6.01))
    if form == "gelu":
        curve = g.map("Erf", g.map("Div", same, g.nearly(math.sqrt(2), 1.42)))
    else:
        cubic = g.map("Add", same, g.map("Mul", g.map("Pow", x, g.nearly(3, 2)), g.nearly(0.044715, 0.05)))
        curve = g.map("Tanh", g.map("Mul", cubic, g.nearly(math.sqrt(2 / math.pi), 0.8)))
    factors = [x, g.map("Add", curve, g.nearly(1, 1.01)), g.number(g.nearly(0.5, 0.501))]
    g.random.shuffle(factors)
    return g.map("Mul", g.map("Mul", *factors[:2]), factors[2])


def filled_axis(g: Graph, x: Value) -> int | None:
    axis = g.pick(x.rank - 1, any_axis(g, x))
    return axis if min(x.shape[axis]) > 0 else None


def softmax(g: Graph, x: Value) -> Value | None:
    axis, other = filled_axis(g, x), filled_axis(g, x)
    if axis is None or other is None:
        return None
    shifted = g.map("Sub", x, g.reduce("ReduceMax", x, [axis]))
    powers = g.map("Exp", shifted)
    total = g.reduce(g.nearly("ReduceSum", "ReduceMean"), powers, sorted({axis, g.nearly(axis, other)}))
    return g.map("Div", powers, total) if g.chance(0.7) else g.map("Sub", shifted, g.map("Log", total))


def norm(g: Graph, x: Value) -> Value | None:
    axis, other = filled_axis(g, x), filled_axis(g, x)
    if axis is None or other is None:
        return None
    axes = sorted({axis, other}) if g.chance(0.2) else [axis]
    centred = g.map("Sub", x, g.reduce("ReduceMean", x, axes)) if g.chance(0.7) else x
    squares = g.map("Pow", centred, g.nearly(2, 4)) if g.chance(0.5) else g.map("Mul", centred, centred)
    variance = g.reduce(g.nearly("ReduceMean", "ReduceSum"), squares, g.nearly(axes, [other]))
    deviation = g.map("Sqrt", g.map("Add", variance, g.pick(1e-3, 0.1)))
    top = g.nearly(centred, x)
    y = g.map("Div", top, deviation) if g.chance(0.6) else g.map("Mul", top, g.map("Reciprocal", deviation))
    return g.map("Add", g.map("Mul", y, g.weight_for(y)), g.weight_for(y)) if g.chance(0.7) else y


def group_norm(g: Graph, x: Value) -> Value | None:
    if not is_image(x):
        return None
    channels = x.shape[1][0]
    groups = g.pick(*(count for count in range(1, channels + 1) if channels % count == 0))
    split = g.reshape(x, (0,), groups, channels // groups, tuple(range(2, x.rank)))
    grouped = g.reshape(split, (0,), (1,), (2, 3))
    gain, shift = g.weight(groups, low=g.nearly(1, -1)), g.weight(groups, low=0, high=g.nearly(0, 1))
    y = g.node("InstanceNormalization", grouped.shape, grouped, gain, shift, epsilon=1e-3)
    return epilogue(g, g.reshape(y, *((axis,) for axis in range(x.rank)), like=x))


def epilogue(g: Graph, y: Value) -> Value:
    """What follows a product in a network, in any order."""
    for _ in range(g.pick(0, 1, 2, 3)):
        y = g.pick(with_constant, with_constant, with_partner, activation, gated)(g, y)
    return y


def project(g: Graph, x: Value, columns: int) -> Value:
    depth = x.shape[-1][0]
    if g.chance(0.3):
        weights = g.transpose(g.weight(columns, depth, fan_in=depth), 1, 0)
    elif g.chance(0.15):
        codes = g.store((127 * g.numbers((depth, columns))).astype(np.int8))
        scales = g.store(np.float32(g.numbers(columns, 0.002, 0.008)) / np.float32(math.sqrt(depth)))
        weights = g.node("Cast", [fixed(depth), fixed(columns)], g.raw("DequantizeLinear", codes, scales), to=g.element)
    else:
        weights = g.weight(depth, columns, fan_in=depth)
    y = g.node("MatMul", [*x.shape[:-1], fixed(columns)], x, weights)
    return g.map("Add", y, g.weight(columns)) if g.chance(0.6) else y


def dense(g: Graph, x: Value) -> Value | None:
    return epilogue(g, project(g, x, width(g))) if has_width(x) else None


def split_projection(g: Graph, x: Value) -> Value | None:
    if not has_width(x):
        return None
    half = width(g)
    both = project(g, x, 2 * half)
    first, second = cut(g, both, x.rank - 1, 0, half), cut(g, both, x.rank - 1, half, FAR)
    return g.map("Mul", g.nearly(first, cut(g, both, x.rank - 1, 0, FAR, 2)), activation(g, second))


def attention(g: Graph, x: Value) -> Value | None:
    if x.rank != 3 or not has_width(x):
        return None
    heads, depth = g.pick(1, 2, 3), g.pick(2, 4, 8, 10)
    batch, steps = x.shape[:2]

    def head_first(*order: int) -> Value:
        return g.transpose(g.reshape(project(g, x, heads * depth), (0,), (1,), heads, depth), *order)

    queries, keys, values = head_first(0, 2, 1, 3), head_first(0, 2, 3, 1), head_first(0, 2, 1, 3)
    if g.chance(0.4):
        queries, keys = g.map("Mul", queries, 0.6), g.map("Mul", keys, g.nearly(0.6, -0.6))
    scores = g.node("MatMul", [batch, fixed(heads), steps, steps], queries, keys)
    if g.chance(0.6):
        scores = g.map(g.pick("Div", "Mul"), scores, g.nearly(1.5, -2, g.weight(heads, 1, 1, low=0.5)))
    mask_shape = g.pick([batch, ONE, ONE, steps], [steps, steps], [batch, fixed(heads), steps, steps], [steps, ONE])
    other = "LogSoftmax"
    if g.chance(0.3):
        scores = g.map("Add", scores, g.input(mask_shape))
    elif g.chance(0.4):
        scores = g.node("Where", scores.shape, g.mask(mask_shape), scores, g.number(g.nearly(-1e9, -3, -1e4)))
        other = "Softmax"  # a logarithm would keep the -1e9, and later layers would overflow
    weights = g.node(g.nearly("Softmax", other), scores.shape, scores, axis=g.nearly(3, 2))
    mixed = g.node("MatMul", values.shape, weights, values)
    return g.reshape(g.transpose(mixed, 0, 2, 1, 3), (0,), (1,), (2, 3))


def window(g: Graph, x: Value, dilate: bool) -> tuple[list[Size], dict] | None:
    """The sizes of the result, and the attributes."""
    count = x.rank - 2
    kernel = [g.pick(1, 2, 3, 3, 3, 5)] * count if g.chance(0.8) else [g.pick(1, 2, 3) for _ in range(count)]
    strides, dilations = [g.pick(1, 1, 2)] * count, [g.pick(1, 1, 1, 2) if dilate else 1] * count
    pads = [g.pick(taps // 2, taps // 2, 0) for taps in kernel * 2]
    sizes = [
        tuple((n + pads[i] + pads[count + i] - dilations[i] * (kernel[i] - 1) - 1) // strides[i] + 1 for n in size)
        for i, size in enumerate(x.shape[2:])
    ]
    attributes = {"kernel_shape": kernel, "strides": strides, "pads": pads, "dilations": dilations}
    return (sizes, attributes) if min(map(min, sizes)) > 0 else None


def convolution(g: Graph, x: Value) -> Value | None:
    if not is_image(x):
        return None
    x = pad(g, x, g.nearly(list(range(2, x.rank)), [1, 2])) if g.chance(0.2) else x
    if (found := window(g, x, dilate=True)) is None:
        return None
    sizes, attributes = found
    inputs = x.shape[1][0]
    groups = g.pick(1, 1, inputs, 2 if inputs % 2 == 0 else 1)
    outputs = width(g) if groups == 1 else groups * g.pick(1, 1, 2)
    filter_shape = (inputs // groups, *attributes["kernel_shape"])
    operands = [g.weight(outputs, *filter_shape, fan_in=math.prod(filter_shape)), g.weight(outputs)][: g.pick(1, 2)]
    y = g.node("Conv", [x.shape[0], fixed(outputs), *sizes], x, *operands, group=groups, **attributes)
    if g.chance(0.4):
        y = g.node("BatchNormalization", y.shape, y, *(g.weight(outputs) for _ in range(3)), g.weight(outputs, low=0.3))
    return epilogue(g, y)


def transposed_convolution(g: Graph, x: Value) -> Value | None:
    if not is_image(x):
        return None
    count, inputs, outputs = x.rank - 2, x.shape[1][0], width(g)
    taps, stride, border = g.pick((2, 2, 0), (3, 1, 1), (4, 2, 1), (3, 2, 0))
    sizes = [tuple((n - 1) * stride + taps - 2 * border for n in size) for size in x.shape[2:]]
    weights = g.weight(inputs, outputs, *[taps] * count, fan_in=inputs * taps)
    attributes = {"strides": [stride] * count, "pads": [border] * 2 * count}
    return epilogue(g, g.node("ConvTranspose", [x.shape[0], fixed(outputs), *sizes], x, weights, **attributes))


def pool(g: Graph, x: Value) -> Value | None:
    if not is_image(x) or (found := window(g, x, dilate=False)) is None:
        return None
    if g.chance(0.3):
        squeezed = g.node("GlobalAveragePool", x.shape[:2] + [ONE] * (x.rank - 2), x)
        return g.map("Mul", x, g.map("Sigmoid", squeezed))
    sizes, attributes = found
    kind, extra = g.pick(("MaxPool", {}), ("AveragePool", {"count_include_pad": g.pick(0, 1)}))
    return g.node(kind, x.shape[:2] + sizes, x, **attributes, **extra)


def upsample(g: Graph, x: Value) -> Value | None:
    if not is_image(x):
        return None
    scales = g.store(np.float32([1, 1, *[2] * (x.rank - 2)]))
    shape = x.shape[:2] + [tuple(2 * n for n in size) for size in x.shape[2:]]
    mode, places = g.pick(("nearest", "asymmetric"), ("linear", "half_pixel"), ("linear", "align_corners"))
    return g.node("Resize", shape, x, "", scales, mode=mode, coordinate_transformation_mode=places)


def recurrent(g: Graph, x: Value) -> Value | None:
    if x.rank != 3 or not has_width(x) or min(x.shape[0]) == 0:
        return None
    (kind, gates), hidden, inputs = g.pick(("LSTM", 4), ("GRU", 3), ("RNN", 1)), g.pick(1, 3, 8, 10), x.shape[2][0]
    direction = g.pick("forward", "reverse", "bidirectional")
    ways = 2 if direction == "bidirectional" else 1
    x = cut(g, x, 0, -1, -FAR, -1) if g.chance(0.3) else x
    weights = [g.weight(ways, gates * hidden, depth, fan_in=depth) for depth in (inputs, hidden)]
    shape = [x.shape[0], fixed(ways), x.shape[1], fixed(hidden)]
    y = g.node(kind, shape, x, *weights, g.weight(ways, 2 * gates * hidden), hidden_size=hidden, direction=direction)
    y = g.reshape(g.transpose(y, 0, 2, 1, 3), (0,), (1,), (2, 3))
    return g.pick(y, cut(g, y, 0, -1, FAR), cut(g, y, 0, 0, 1), cut(g, y, 0, -1, -FAR, -1))


def embedding_bag(g: Graph, x: Value) -> Value | None:
    if x.rank > 3 or not has_width(x):
        return None
    rows, bag = 11, fixed(g.pick(1, 3))
    indices = g.feed([*x.shape[:-1], bag], lambda sizes: g.numbers(sizes, 1 - rows, rows - 1).astype(np.int64))
    found = g.node("Gather", [*with_size(x, x.rank - 1, bag), x.shape[-1]], g.weight(rows, x.shape[-1][0]), indices)
    kind = g.pick("ReduceSum", "ReduceMean", "ReduceMax")
    return g.map("Add", x, g.node(kind, x.shape, found, g.integers(x.rank - 1), keepdims=0))


LAYERS = [
    *(dense, convolution, convolution, attention) * 2,
    *(gated, softmax, norm, norm, group_norm, split_projection, transposed_convolution, pool, upsample, recurrent),
    embedding_bag,
]
