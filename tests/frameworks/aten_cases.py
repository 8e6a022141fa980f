"""Calls of every operator in the ATen table, over its options, and the seeded tensors that they name.

A case is a line of Python that both PyTorch and TorchScript accept; its last statement gives the results. In it,
`{a | b}` stands for each of the choices in turn. `case => other` is for an operator that has no CPU kernel, and is
compared with the other expression. The marks in front are:
    script:  only as TorchScript, since torch.export cannot follow it
    export:  not as TorchScript, which reads it otherwise
    whole:   not after run_decompositions, whose rewriting of it fails or is not exact
"""

# ruff: noqa: E501

import itertools
import re

import numpy as np


def make_tensors(seed: int) -> dict[str, np.ndarray]:
    random = np.random.default_rng(seed)
    a, b, c, n = (int(size) for size in random.integers([3, 4, 5, 2], [6, 7, 9, 4]))
    depth, height, width = (int(size) for size in random.integers([5, 7, 8], [8, 12, 14]))

    def normal(*shape):
        return random.standard_normal(shape).astype(np.float32)

    def uniform(low, high, *shape):
        return random.uniform(low, high, shape).astype(np.float32)

    def integers(low, high, *shape):
        return np.asarray(random.integers(low, high, shape))

    def sprinkled():
        return random.choice(np.float32([np.nan, np.inf, -np.inf, 0, -0.0, 1.5, -2.5]), (a, b, c))

    corners = uniform(0, 20, 30, 2)
    cube = (a, b, c)
    return {
        **{name: normal(*cube) for name in ("x", "y", "z")},
        "pos": uniform(0.2, 3, *cube),
        "unit": uniform(-0.9, 0.9, *cube),
        "odd": sprinkled(),
        "odd2": sprinkled(),
        "ties": integers(-2, 3, *cube).astype(np.float32),
        "half": normal(*cube).astype(np.float16),
        "double": normal(*cube).astype(np.float64),
        "i": integers(-9, 10, *cube),
        "j": integers(1, 5, *cube) * random.choice([-1, 1], cube),
        "i32": integers(-9, 10, *cube).astype(np.int32),
        "i8": integers(-9, 10, *cube).astype(np.int8),
        "u8": integers(0, 9, *cube).astype(np.uint8),
        "mask": normal(*cube) > 0,
        "mask2": normal(*cube) > 0,
        "rows": np.arange(a) % 3 != 1,
        "cells": normal(a, b) > 0,
        "s": np.asarray(uniform(0.5, 2)),
        "s64": np.asarray(random.uniform(0.5, 2)),
        "k": integers(1, 3),
        "none": normal(0, c),
        "v": normal(c),
        "w": normal(c),
        "vb": normal(b),
        "m": normal(a, b),
        "m2": normal(b, c),
        "batch": normal(a, c, b),
        "square": normal(a, 3, 3),
        "pick": integers(0, 3, 4),
        "back": integers(-3, 3, 4),
        "grid_of": integers(0, 3, 2, 4),
        "places": integers(0, 3, 3, 4, 5),
        "order": random.permutation(3),
        "orders": np.argsort(normal(3, 4, 5), axis=1),
        "line": normal(n, 4, width + 9),
        "image": normal(n, 4, height, width),
        "volume": normal(n, 4, depth, height, width),
        "w1": normal(6, 4, 3),
        "w2": normal(6, 4, 3, 2),
        "w3": normal(6, 4, 2, 3, 2),
        "grouped": normal(4, 2, 3, 3),
        "b4": normal(4),
        "p4": uniform(0.5, 2, 4),
        "b6": normal(6),
        "grid": uniform(-1.4, 1.4, n, a, b, 2),
        "grid3": uniform(-1.4, 1.4, n, a, b, 2, 3),
        "q": normal(n, 4, a, 8),
        "key": normal(n, 4, b, 8),
        "value": normal(n, 4, b, 8),
        "tokens": normal(3, b, 8),
        "padding": np.arange(b) >= np.array([[b - 1], [1], [3]]),
        "big": normal(48, 24) / 3,
        "lengths": np.array([b, b - 1, 1]),
        "state": normal(4, 3, 8),
        "bag": integers(0, 7, 12),
        "offsets": np.array([0, 3, 3, 4, 9]),
        "wave": normal(n, 70 + width),
        "pairs": normal(a, b, 2),
        "boxes": np.concatenate([corners, corners + uniform(-1, 14, 30, 2)], 1),
        "scores": uniform(0, 1, 30),
        "regions": np.concatenate([integers(0, n, 30, 1).astype(np.float32), corners - 2, corners + 7.3], 1),
    }


def recurrent_parameters(gates: int, layers: int, directions: int, biases: bool = True, projection: int = 0) -> str:
    """Slices of `big`, for 8 inputs and 8 hidden units."""
    rows, state, parts = 8 * gates, projection or 8, []
    for index in range(layers * directions):
        inputs = 8 if index < directions else state * directions
        parts += [f"big[{index}:{index + rows}, :{inputs}]", f"big[{index + 5}:{index + 5 + rows}, :{state}]"]
        parts += [f"big[:{rows}, {index}]", f"big[:{rows}, {index + 9}]"] if biases else []
        parts += [f"big[{index}:{index + projection}, 3:11]"] if projection else []
    return f"[{', '.join(parts)}]"


def recurrent_cases() -> str:
    lines = []
    kinds = [("lstm", 4, 0), ("lstm", 4, 5), ("gru", 3, 0), ("rnn_tanh", 1, 0), ("rnn_relu", 1, 0)]
    for (name, gates, projection), (layers, directions, biases) in itertools.product(
        kinds, [(1, 1, False), (2, 2, True)]
    ):
        first = f"state[:{layers * directions}]"
        state = f"[{first}[..., :{projection or 8}], {first} * 2]" if name == "lstm" else first
        rest = f"{state}, {recurrent_parameters(gates, layers, directions, biases, projection)}"
        rest += f", {biases}, {layers}, 0.5, False, {directions == 2}"
        lines += [
            f"aten.{name}(tokens, {rest}, True)",
            f"whole: aten.{name}(tokens.transpose(0, 1), {rest}, False)",
            f"script: data, sizes = aten._pack_padded_sequence(tokens, lengths, True); aten.{name}(data, sizes, {rest})",
        ]
    for name, gates in [("lstm", 4), ("gru", 3), ("rnn_tanh", 1), ("rnn_relu", 1)]:
        state = "[state[0], state[1]]" if name == "lstm" else "state[0]"
        weights = f"big[:{8 * gates}, :8], big[:{8 * gates}, 8:16]"
        biases = f"big[:{8 * gates}, 20], big[:{8 * gates}, 21]"
        lines.append(f"aten.{name}_cell(tokens[:, 0], {state}, {weights}{{ | , {biases}}})")
    return "\n".join(lines)


HEADS = "8, 2, big[:24, :8].clone(), big[:24, 9].clone(), big[24:32, :8].clone(), big[:8, 10].clone()"
LAYER = "1e-5, big[0, :8], big[1, :8], big[2, :8], big[3, :8], big[:16, 8:16].clone(), big[4, :16], big[:8, 8:].clone(), big[5, :8]"
PAIRS = "z1 = aten.view_as_complex(pairs); z2 = aten.complex(m, m * m)"

FAMILIES = {
    "numbers": """
        script: aten.{add | sub | mul | div | floordiv | remainder | pow}({x.size(0) | -7 | float(s) | int(k)}, {x.size(1) | 2 | -3.0})
        script: aten.{eq | ne | lt | le | gt | ge}({x.size(0) | float(s)}, {4 | x.size(1) | 1.5})
        script: prim.{min | max}(x.size(0), {4 | float(s)})
        script: aten.{__and__ | __or__ | __xor__ | __lshift__ | __rshift__}(x.size(2), int(k))
        script: aten.{__and__ | __or__ | __xor__}(bool(s > 1), x.size(0) > 3)
        script: aten.__not__(x.size(0) > 3)
        script: {aten.neg | prim.abs | aten.floor | aten.ceil | aten.round | aten.sin | aten.cos | aten.tan | aten.tanh | aten.exp}({x.size(0) / -2 | x.size(0)})
        script: aten.sqrt(x.size(0)), aten.log(float(s)), aten.log(x.size(0), 2)
        script: aten.{Int | Float | Bool}({s | k | -2.7 | x.size(0) | mask[0, 0, :1]})
        script: aten.IntImplicit(k), aten.FloatImplicit(s), aten.ScalarImplicit(s), aten.is_nonzero(k)
        script: aten.{item | _local_scalar_dense}({s | k})
        script: x * prim.NumToTensor(x.size(1)), aten.div(prim.NumToTensor(x.size(1)), k, rounding_mode='{trunc | floor}')
        x * (x.size(0) / 2) + x.size(1) // 2, i * x.size(2)
    """,
    "properties": """
        script: aten.{size | sym_size | stride | sym_stride}(x.permute(2, 0, 1)[:, 1:]{ | , 1 | , -1})
        script: aten.{storage_offset | sym_storage_offset | dim | numel | sym_numel | len | element_size}(x[1:, 2])
        script: aten._shape_as_tensor(x), aten.get_device(x), aten.result_type(i, 1.5), x.to(prim.device(y))
        script: prim.{dtype | layout}({x | i | mask | half})
        script: aten.{is_floating_point | is_complex}({x | i})
        script: aten.{is_contiguous | sym_is_contiguous}({x | x[1:] | x[:, 1:] | x.transpose(0, 1) | x.transpose(0, 1) * 2})
        script: prim.{is_cpu | is_cuda | is_xpu | is_mps | is_meta | is_mkldnn | is_sparse | is_quantized | is_nested | requires_grad}(x)
        script: aten.is_grad_enabled(), aten.is_autocast_enabled(), aten.is_autocast_cpu_enabled()
        script: values: List[int] = pick.tolist(); values[0], values[-1], len(values)  # prim.tolist(
        aten._assert_async(k); aten._assert_tensor_metadata(x, dtype=torch.float32); x + 1
        aten.sym_constrain_range(3, min=0); aten.sym_constrain_range_for_size(3, min=0); x + 1
    """,
    "unary": """
        aten.{abs | absolute | neg | negative | sign | sgn | floor | ceil | round | trunc | fix | square | signbit}({x * 3 | i | odd})
        aten.{frac | exp | exp2 | expm1 | sin | cos | atan | arctan | sinh | cosh | tanh | asinh | arcsinh | sinc}(x)
        aten.{deg2rad | rad2deg | erf | erfc | sigmoid | special_expit | special_erf | special_erfc}(x)
        aten.{special_exp2 | special_expm1 | special_sinc | special_log1p | tan | asin | arcsin | acos | arccos | atanh | arctanh}(unit)
        aten.{sqrt | rsqrt | reciprocal | log | log2 | log10 | log1p}({pos | j.abs()})
        aten.{acosh | arccosh}(pos + 1)
        aten.{exp | sigmoid | rsqrt | tanh}({half | double | mask})
        aten.{expm1 | log1p}(x * 1e-6)
        aten.log2(2.0 ** i).floor()
        aten.round(x * 100, decimals={1 | -1})
        aten.{logit | special_logit}(unit.abs(){ | , 0.2})
        aten.{bitwise_not | logical_not}({mask | i | u8})
        aten.{isnan | isinf | isposinf | isneginf | isfinite | logical_not}({odd | i})
        aten.nan_to_num(odd{ | , 1.0, 2.0, -3.0})
        script: prim.abs(x)
    """,
    "binary": """
        aten.{add | sub | subtract | rsub}({x | i}, {v | 2 | j}{ | , alpha=3})
        aten.add({x | half | i | i32 | u8 | i8 | mask | s | k}, {double | half | i8 | u8 | mask2 | s64 | k | 2 | 1.5})
        aten.{mul | multiply | div | divide | true_divide}({x | i | half}, {pos | j | 0.3})
        aten.mul(mask, mask2), aten.mul(half * 0, -1e9), aten.add(none, v)
        aten.div({x * 5 | i}, {y | j | 2 | -0.75}, rounding_mode='{floor | trunc}')
        aten.{floor_divide | remainder | fmod}({x * 5 | i}, {y | j | -2})
        aten.floor_divide(ties, 0.1), aten.floor_divide(ties, 0.0)
        script: aten.floordiv(x.size(0), 2), aten._add_relu(x, y, alpha=2)
        aten.pow({pos | j.abs()}, {2 | 3 | 0.5 | -1.0 | y | u8}), aten.pow(2, x), aten.pow(x, 3)
        aten.{maximum | minimum | max | min | fmax | fmin}({odd, odd2 | i, x | mask, mask2})
        aten.{atan2 | arctan2 | hypot | copysign | logaddexp}({x, y | odd.nan_to_num(1.0, 2.0, 3.0), odd2.nan_to_num(1.0, 2.0, 3.0)})
        aten.atan2(odd, odd2), aten.logaddexp(odd, odd2), aten.xlogy(ties, pos), aten.xlogy(ties, 0.0)
        aten.{eq | ne | lt | le | gt | ge}({odd, odd2 | i, ties | i, 1.5 | mask, mask2 | u8, 3})
        aten.{not_equal | less | less_equal | greater | greater_equal}(i, j)
        aten.isclose({odd, odd2 | x, y}{ | , 0.5, 0.1, True})
        script: aten.{allclose | equal}({x, x | x, y})
        script: aten.equal(x, x[1:]), aten.equal(x, m)
        aten.{bitwise_and | bitwise_or | bitwise_xor | __and__ | __or__ | __xor__}({i, j | mask, mask2 | u8, 5})
        aten.{bitwise_left_shift | bitwise_right_shift | __lshift__ | __rshift__}(i, {j.abs() | 2})
        aten.{logical_and | logical_or | logical_xor}({mask, mask2 | ties, i})
        aten.{clamp | clip}({odd | i}, {-1, 2 | None, 0.5 | 1 | 2, -1})
        aten.clamp(x, y, pos), aten.clamp(x, None, v), aten.clamp_min(x, 0.1), aten.clamp_max(i, j)
        aten.where(mask, {x, y | i, v | x, 2 | 1.5, i | 1, 0})
        aten.masked_fill({x | i}, {mask | cells.unsqueeze(2)}, {3 | k}), aten.masked_fill(x, mask, float('-inf'))
        aten.lerp(x, y, {0.3 | pos})
        aten.{addcmul | addcdiv}(x, v, pos{ | , value=0.5})
    """,
    "activations": """
        aten.{relu | relu6 | hardtanh | leaky_relu | elu | celu | selu | gelu | silu | mish | hardsigmoid | hardswish}(x * 4)
        aten.{softplus | log_sigmoid | hardshrink | softshrink}(x * {1 | 30})
        aten.relu({i | odd}), aten.hardtanh(x, -0.3, 0.1), aten.leaky_relu(x, 0.3), aten.gelu(x, approximate='tanh')
        aten.elu(x, 0.5, 2, 3), aten.celu(x, 2.5), aten.softplus(x, 2.5, 1), aten.hardshrink(x, 1), aten.softshrink(x, 1)
        aten.log_sigmoid_forward(x)[0], aten.rrelu(x), aten.rrelu(x, 0.1, 0.9), aten.rrelu_with_noise(x, y.clone())
        aten.rrelu_with_noise_functional(x, y)[0]
        aten.prelu({image, b4 | x, s.view(1) | v, s.view(1)})
        aten.threshold(ties, {0, 0 | 1, -4.5})
        aten.glu(image, 1), aten.glu(q)
        aten.{dropout | feature_dropout | alpha_dropout | feature_alpha_dropout}(image, {0.5, False | 0.0, True})
        aten.native_dropout(x, 0.5, False)
        whole: aten.fake_quantize_per_tensor_affine(x, 0.02, 3, -128, 127)
        whole: aten.fake_quantize_per_channel_affine(image, p4 / 50, pick.int(), 1, 0, 255)
    """,
    "conversions": """
        aten.to({x * 9 | i | mask}, torch.{float16 | float64 | int32 | int8 | bool})
        aten.to(x, torch.bfloat16).float(), aten.to(x, i), aten.type_as(i, half), aten._to_copy(i, dtype=torch.float32)
        aten.to(x, torch.device('cpu'), torch.int64), aten.to(x, dtype=torch.float64, device=torch.device('cpu'))
        script: aten.to(x, torch.device('cpu')), aten.to(x, non_blocking=False, copy=True), aten.as_tensor(x, dtype=torch.int64), aten.cpu(x)
        script: aten.cuda(x) => x
        prims.convert_element_type(x, torch.float64)
        aten.clone(x), aten.contiguous(x.transpose(0, 1)), aten.contiguous(image, memory_format=torch.channels_last)
        aten.copy({x | i}, {v | j})
        aten.{lift_fresh | positive | resolve_conj | resolve_neg}(x + 1)
        script: aten.requires_grad_(x + 1, False)
        aten.resize_(x.clone(), [2, 7]), aten.resize(x, [5])
        script: aten._cast_{Byte | Int | Long | Half | Float | Double}(pos)
    """,
    "aliasing": """
        t = x.clone(); u = t{[0] | [:, 1:3] | [..., ::2] | [-1, :, 1] | .transpose(0, 2) | .view(-1)[3:9] | .diagonal(1) | .unsqueeze(1) | .detach() | .split(2, 1)[1] | .unbind(2)[2] | .unfold(1, 2, 2)}; u.mul_(3); t, u
        t = x.clone(); u = t[1]; r = t.permute(2, 0, 1); t.add_(y); u[0].zero_(); r[1:].relu_(); t, u, r
        t = x.clone(); u = t{ | .transpose(0, 1) | [:, 1:] | [1:] | .permute(2, 0, 1)}.{reshape(-1) | contiguous() | flatten(1) | float() | double() | clone()}; u.add_(1); t, u
        t = x.transpose(0, 1) * 2; u = t{ | .transpose(0, 1)}.reshape(-1); u.neg_(); t, u
        t = x.clone(); t[:, 0] = y[:, 1]; t[0, 1:3] = 4; t[..., -1] += s; t[mask] = 0.5; t[order, 2] = v; t
        t = x.clone(); u = t[0]; t.unsqueeze_(0); t.transpose_(1, 2); u.t_(); t.add_(1); t.squeeze_(0); t, u
        t = i.clone(); t.__iand__(j); t.__ior__(4); t.__ixor__(i); t.__ilshift__(1); t
        t = x.clone(); t.copy_(i[0]); t[0].fill_(2); t.masked_fill_(mask, 7); t.clamp_(0, 5); t.add_(double); t
        t = x.clone(); u = aten.permute_copy(t, [1, 0, 2]); r = aten.split_copy(t, 2)[0]; t.add_(1); t, u, r
        t = x.clone(); u = t[1]; aten.add(y, z, out=t); t, u
        script: t = torch.empty([0]); aten.cat([x, y], 1, out=t); t
        script: t = x.clone(); u = t[int(k)]; u.add_(1); t[:, -int(k)] = 2.0; t, u
        t = x.clone(); aten.as_strided(t, [2, 3], [7, 2], 4).mul_(5); t
    """,
    "creation": """
        aten.{zeros | ones}([x.size(0), 2]{ | , dtype=torch.int32 | , dtype=torch.bool})
        aten.full([2, x.size(1)], {2 | 1.5}{ | , dtype=torch.float64})
        aten.{empty([2, 3] | empty_strided([2, 3], [3, 1] | empty_permuted([2, 3], [1, 0] | empty_like(x | new_empty(i, [2] | new_empty_strided(i, [2], [1]}).fill_(3)
        aten.{new_zeros | new_ones}(i, [3, 0, 2]), aten.new_full(i32, [x.size(0)], 7), aten.new_ones(i, [], dtype=torch.float32)
        aten.{zeros_like | ones_like}({x | i}{ | , dtype=torch.uint8}), aten.full_like(i, 2.7), aten.zero(x)
        aten.fill(i, 2), aten.fill(x, s), aten.scalar_tensor(2), aten.scalar_tensor(2.5, dtype=torch.float64)
        script: aten.{tensor | as_tensor}({[[1, x.size(0)], [3, 4]] | [float(s), 2.0] | [True] | 2.5 | x.size(1)}{ | , dtype=torch.float64})
        aten.arange({x.size(0) | 2, x.size(2) | 9, 1, -3 | 0, 1, 0.3 | 4.0 | 3, 3}{ | , dtype=torch.float64})
        script: aten._dim_arange(x, 1), aten.arange(int(k) + 2)
        prims.scalar_tensor(2.5, dtype=torch.float32, device=torch.device('cpu'))
        prims.iota(5, start=2, step=3, dtype=torch.int64, device=torch.device('cpu'), requires_grad=False)
        aten.{linspace | logspace}(-1, 2, {x.size(2) | 1})
        aten.logspace(0, 3, 4, 2.0), aten.eye(x.size(0)), aten.eye(2, x.size(1), dtype=torch.int64)
        aten.{tril_indices | triu_indices}({4 | x.size(0)}, 5, {0 | 1 | -2})
        aten.{hann_window | hamming_window | blackman_window}({x.size(2) | 1 | 8, False})
        aten.hamming_window(7, True, 0.6, 0.3)
    """,
    "views": """
        aten.{alias | detach | conj | real | ravel | mT | mH | adjoint | numpy_T}(x)
        script: prim.data(x), aten._reshape_from_tensor(x, torch.tensor([-1, x.size(2)]))
        aten.{view | _unsafe_view | reshape}(x, {[-1] | [x.size(0), -1] | [1, x.size(2), -1, x.size(0)]})
        aten.reshape(none, [x.size(2), 0]), aten.view_as(x, batch), aten.reshape_as(x, batch)
        export: aten.view(x, torch.int32), aten.add(mask, True), aten.full([2], True)
        aten._reshape_alias(v, [1, v.size(0)], [v.size(0), 1])
        aten.flatten({x | x, 1 | image, 1, -2 | s}), aten.unflatten(image, 1, [2, -1])
        aten.squeeze(x[:1, :, 1:2]{ | , 0 | , 1 | , -1 | , [0, 1]}), aten.squeeze(s, 0)
        aten.unsqueeze(x, {0 | 2 | -1})
        aten.atleast_{1 | 2 | 3}d({s | v | m})
        aten.expand(x[:, :1], [2, -1, 3, -1]), aten.broadcast_to(v, [2, v.size(0)]), aten.expand_as(v, x)
        aten.broadcast_tensors([m.unsqueeze(2), v, s])
        aten.as_strided({x | x[1:] | x.transpose(0, 1) * 2}, [3, 2], [2, 5]{ | , 3})
        aten.permute(x, [-1, 0, 1]), aten.{transpose | swapdims | swapaxes}(x, 0, -1), aten.t(m), aten.t(v), aten.matrix_H(m)
        aten.{movedim | moveaxis}(image, {1, -1 | [0, 1], [2, 0]})
        aten.slice(x, {1 | -1}, {None, None | 1, 3 | -3, -1 | 2, 99 | -99, 2 | 3, 1 | 1, 9223372036854775807, 2 | x.size(0) - 4, x.size(0)})
        aten.narrow(x, 1, {1 | -3}, 2), aten.select(x, 2, -2), aten.select(x, 0, 1), aten.select(x, 1, x.size(0) - 4)
        aten.diagonal(x{ | , 1, 2, 0 | , -2, -2, -1 | , 20}), aten.unfold(x, 2, 3, 2), aten.unfold(x, 0, 2, 1)
        aten.{split | unsafe_split | chunk | unsafe_chunk | tensor_split}(x, {2 | 4}, -1)
        aten.{split | split_with_sizes | unsafe_split_with_sizes}(x, [1, 0, x.size(1) - 1], 1)
        aten.chunk(image, 3, 1), aten.tensor_split(x, [1, 3, -1], 2), aten.unbind(x, 1)
        script: parts = aten.tensor_split(x, {k + 1 | pick.sort()[0]}, 2); parts[0], parts[-1]
        aten.slice_scatter(x, y[:, 1:4:2], 1, 1, 4, 2), aten.slice_scatter(x, y[1:], 0, 1), aten.select_scatter(x, m, 2, -1)
        aten.diagonal_scatter(x, y.diagonal(1), 1), aten.as_strided_scatter(x, m[:2, :2], [2, 2], [1, 7], 3)
    """,
    "movement": """
        aten.{cat | concat | concatenate | stack}([x, i, y], {0 | -1})
        aten.cat([m2, none]), aten.cat([torch.zeros([0]), x], 1), aten.stack([s, s])
        aten.{hstack | vstack | row_stack}({[v, w] | [x, y]})
        aten.meshgrid([v, vb, s]{ | , indexing='xy'})
        aten.repeat(m, [2, 1, 3]), aten.tile(x, [2]), aten.repeat(v, [x.size(0), 0])
        aten.repeat_interleave(x, 2{ | , 1 | , -1})
        script: aten.repeat_interleave(image, pick, 1), aten.repeat_interleave(pick), aten.repeat_interleave(m, k)
        aten.flip(x, [0, -1]), aten.flipud(x), aten.fliplr(x)
        aten.roll(x, {[2] | [-1, 11], [0, 2] | [0], [1]})
        aten.rot90(x{ | , 2 | , -1, [2, 0]})
        aten.pixel_shuffle({image | image[0] | volume.transpose(1, 2)}, 2), aten.pixel_unshuffle(image[..., :6, :8], 2)
        aten.channel_shuffle(image, 2)
        aten.pad(image, {[1, 2, 0, 3] | [2, -1, -2, 1]}, '{constant | reflect | replicate | circular}')
        aten.pad(x, [1, 0], 'constant', 2.5), aten.constant_pad_nd(i, [0, 1, -1, 0, 2, 0], 4), aten._pad_circular(line, [2, 3])
        aten.{reflection | replication}_pad{1d(line, [2, 3] | 2d(image, [1, 0, 2, 3] | 2d(image[0], [3, -7, 1, 1] | 3d(volume, [1, 2, 0, 1, 2, 1]})
        aten.im2col({image | image[0]}, [2, 3], [2, 1], [1, 0], [1, 2])
        aten.col2im(aten.im2col({image | image[0]}, [2, 3], [2, 1], [1, 0], [1, 2]), image.shape[2:], [2, 3], [2, 1], [1, 0], [1, 2])
        aten.{tril | triu}({x | mask}{ | , 1 | , -2})
        aten.diag_embed(m{ | , 2 | , -1, 2, 0}), aten.diag(v, -1), aten.diag(m, 1)
    """,
    "indexing": """
        x[{pick | back, pick | :, grid_of | :, pick, back | grid_of, :, back | k | :, :, pick.int() | pick, 1, None}]
        volume[:, pick, :, grid_of], volume[:, :, back, grid_of]
        x[{mask | rows | cells | :, mask[0] | cells, k}]
        aten.{index | _unsafe_index}(x, [pick, back])
        t = x.clone(); t[{order | :, order | order, :, order.flip(0) | cells | rows, 1:}] = {s | 2.0}; t
        whole: t = x.clone(); t[:, order, k] = s; t
        t = x.clone(); t[:, order] = y[:, :3]; t[order, :, order] = vb; t
        script: t = x.clone(); t[mask] = y[mask]; t[cells] = v; t
        aten.{index_put | _unsafe_index_put}(x, [pick, back], v, True), aten._index_put_impl_(i.clone(), [pick], k, True)
        aten._unsafe_masked_index(m2, (pick > 0).unsqueeze(1), [pick, None], 1.5)
        aten.index_select(x, {0 | -1}, {pick | k}), aten.take(x, grid_of)
        aten.gather(x, {0 | 1 | -1}, places)
        aten.take_along_dim(x[:3, :4], places[:1], 2), aten.take_along_dim(x, places)
        aten.masked_select(x, {mask | mask[0]}), aten.masked_scatter(x, mask, y)
        aten.{nonzero | argwhere}({mask | ties | none})
        aten.{nonzero_numpy | where}(cells)
        aten.nonzero_static(cells, size={3 | 40}, fill_value=-2), aten.one_hot(grid_of, 5)
        script: aten.one_hot(grid_of)
    """,
    "scatters": """
        aten.scatter(x, 1, orders, {y | 2.5}{ | , reduce='add' | , reduce='multiply'})
        aten.scatter_add({x, 0, places, y | i, -1, places, j})
        aten.scatter_reduce({x, 1, places, y | i, 2, places, j}, '{sum | prod | mean | amax | amin}', include_self={True | False})
        aten.index_copy(x, 1, order, y[:, :3]), aten.index_fill(x, -1, back, 3), aten.index_fill(i, 0, pick, k)
        aten.index_add(x, 1, pick, y[:, :4]{ | , alpha=2})
        aten.index_reduce(x, 2, pick, y[..., :4], '{prod | mean | amax | amin}', include_self={True | False})
        script: aten.bincount(bag{ | , None, 11 | , big[0, :12]})
        aten.histc(x{ | , 5, -1, 1})
    """,
    "reductions": """
        aten.{sum | mean | nansum | nanmean}(x{ | , [1] | , [0, -1], True | , dtype=torch.float64})
        aten.sum({i32 | mask | none | s | half}), aten.sum(none, [0]), aten.sum(s, [0]), aten.sum(mask, [1], dtype=torch.int32)
        aten.{nansum | nanmean}(odd.clamp(-3, 3), [1]), aten.count_nonzero(ties), aten.count_nonzero(ties, 1)
        aten.prod({unit | j}[:2, :2]{ | , 1 | , -1, True})
        aten.{max | min | argmax | argmin}({ties | odd | i}{ | , 1 | , -1, True})
        aten.argmax(x, None, True), aten.max(s, 0), aten.max(mask, 1)
        aten.{amax | amin}({odd | i}{ | , [0, 2] | , [1], True}), aten.aminmax(x), aten.aminmax(x, dim=1, keepdim=True)
        aten.{all | any}({mask | u8 | ties}{ | , 0 | , [0, 1], True})
        aten._is_all_true(mask), aten._is_any_true(mask)
        aten.{logsumexp | special_logsumexp}({x * 50, [1] | i, [0, 2], True | odd, [0]})
        aten.{var | std | var_mean | std_mean}(x{ | , False | , [1] | , [0, 2], False, True | , [1], correction=2 | , correction=0, keepdim=True})
        prims.var(x, [1], correction=0.0)
        aten.{cumsum | cumprod}({x, 1 | j, -1 | mask, 0 | s, 0 | i, 1, dtype=torch.float32})
        aten.{cummax | cummin}({ties | odd}, 2), aten.logcumsumexp(x * 30, 1)
        aten.diff({x | x, 2, 1 | mask | x, 1, 0, y, z})
        aten.{softmax | log_softmax | special_softmax | special_log_softmax}({x * 20, 1 | x, -1 | s, 0 | i, 0, dtype=torch.float32})
        aten.{_softmax | _log_softmax}(x, 0, False), aten._safe_softmax(x.masked_fill(cells.unsqueeze(2), float('-inf')), -1)
    """,
    "sorting": """
        aten.{sort | argsort}({x | x, 0, True | s})
        aten.{sort | argsort}({ties | odd.abs() | i}, stable=True, dim=1, descending={False | True})
        aten.topk(x, {2 | 3, 0, False | 0 | x.size(0), 0}), aten.kthvalue(x, 2), aten.kthvalue(x, 3, 1, True)
        aten.median(x{ | , 1 | , -1, True}), aten.median(odd, 1)[0]
        aten.searchsorted(ties.sort()[0], i{ | , right=True | , side='right', out_int32=True})
        aten.searchsorted(v, x, sorter=v.argsort()), aten.searchsorted(v.sort()[0], 0.1)
        aten.bucketize({i | 1}, pick.sort()[0], right={False | True})
        aten.isin({i, grid_of | i, 2 | 2, i}, invert={False | True})
        script: aten._unique(i, True, True), aten._unique2(ties, True, True, True), aten._unique2(i)[0]
        script: aten.unique_dim(mask[:, :, :2].long(), {0 | 1}, True, True, True)
        script: aten.unique_consecutive({ties, True, True | mask[0, :, :1], True, True, 0})
    """,
    "norms": """
        aten.norm(ties + x{ | , 1 | , 3, [1] | , 0.5, [0, 2], True | , float('inf'), [1] | , None, [1], False, dtype=torch.float64})
        aten.linalg_vector_norm(ties, {2 | 0 | -1 | float('-inf')}, [1]), aten.frobenius_norm(x, [0, 1])
        aten.{linalg_matrix_norm | linalg_norm}(m{ | , 'fro' | , 1 | , -1 | , float('inf')})
        aten.linalg_norm(x, 3, [1], True), aten.linalg_norm(x), aten.linalg_matrix_norm(x, 1, [2, 0], True)
        aten.norm_except_dim(x, 2, {0 | 1 | -1})
        aten._weight_norm(x, {y[:, :1, :1], 0 | y[:1, :1], 2}), aten._weight_norm_interface(x, y[:, :1, :1].clone())
        aten.renorm(x, 2, 1, 4.5), aten.dist(x, y, 3), aten.pairwise_distance(x, y), aten.pairwise_distance(x, y, 1.0, 0.1, True)
        aten.cdist(x, y[:, :3], {2.0 | 1.0 | 3.5}), aten._cdist_forward(m2, x[0], 2.0, None), aten._euclidean_dist(m2, x[0])
        aten.{pdist | _pdist_forward}(m2{ | , 1.0})
        aten.cosine_similarity({x, y | x, v, -1 | x * 0, y, 0})
    """,
    "matrices": """
        aten.{matmul | linalg_matmul}({x, batch | x, v | vb, x | v, w | m, x | i, j.transpose(1, 2) | none, v})
        aten.mm(m, m2), aten.bmm(x, batch), aten.mv(m2, v), aten.dot(v, w)
        aten.linear({x, m2 | x, m2, vb | v, m2, vb | x, w})
        aten.{addmm(v, m, m2 | addmv(vb, m2, v | baddbmm(vb, x, batch | addbmm(vb, x, batch | addr(m2, vb, v}{ | , beta=0.5, alpha=2})
        aten.addmm(v * float('nan'), m, m2, beta=0), aten._addmm_activation(v, m, m2, use_gelu={False | True})
        aten.{outer | ger}(v, pick), aten.inner(x, m2), aten.inner(s, v)
        aten.tensordot(x, batch, {[2], [1] | [0, 1], [0, 2]})
        aten.einsum({'abc,acd->abd', [x, batch] | '...c,c', [x, v] | 'bii->b', [square] | 'ab,bc,c->a', [m, m2, v]})
        aten.bilinear(m[:, :4], m[:, :3], w1{ | , b6}), aten.kron(m, x)
        aten.cross(square, square.flip(0), 1), aten.cross(m2[:4, :3], x[0, :4, :3]), aten.linalg_cross(square, square.flip(0))
        whole: aten.{det | linalg_det}(square)
        aten.trace(m)
    """,
    "normalization": """
        aten.batch_norm({image | line | line[..., 0] | volume}, {p4, b4 | None, None}, b4, p4, False, 0.1, 0.01, True)
        aten.batch_norm(image, p4, b4, None, None, True, 0.1, 1e-5, True)
        aten.{native_batch_norm | _native_batch_norm_legit}(image, p4, b4, b4.clone(), p4.clone(), False, 0.1, 1e-5)[0]
        aten._native_batch_norm_legit(image, p4, None, True, 0.1, 1e-5)
        aten.{_native_batch_norm_legit_no_training | _batch_norm_no_update}(image, p4, b4, b4, p4, 0.1, 1e-5)[0]
        aten.instance_norm({image | line}, {p4, b4, None, None, True | None, None, None, None, True | p4, b4, b4, p4, False}, 0.1, 1e-5, True)
        aten.group_norm({image | volume | line[..., 0]}, {1 | 2, p4, b4, 0.1})
        aten.native_group_norm(line, p4, None, line.size(0), 4, line.size(2), 2, 1e-5)
        aten.{layer_norm | native_layer_norm}(x, {[x.size(2)], v, w | x.shape[1:], m2, None | [x.size(2)], None, None}, 0.01)
        aten.rms_norm(x, {[x.size(2)] | x.shape[1:], m2, 0.1}), aten._fused_rms_norm(x, [x.size(2)], v, 1e-6)[0]
    """,
    "convolution": """
        aten.conv1d({line | line[0]}, w1{ | , b6, [2], [3], [2] | , b6, [1], 'same', [3]})
        aten.conv2d({image | image[0]}, w2{ | , b6, [2, 1], [1, 2], [1, 3] | , None, [1], 'same' | , b6, [2], 'valid'})
        aten.conv3d(volume, w3{ | , b6, [1, 2, 3], [1, 0, 1]}), aten.conv2d(image, grouped, b4, [1], [1], [1], 2)
        aten.conv_transpose1d(line, w1.transpose(0, 1){ | , b6, [3], [1], [2], 1, [2]})
        aten.conv_transpose2d(image, grouped{ | , b4, [2, 3], [1, 0], [1, 2], 2, [1, 2]})
        aten.conv_transpose3d(volume, w3.transpose(0, 1), b6, [2])
        aten.convolution(image, grouped, b4, [2, 1], [1, 1], [1, 2], {False, [0, 0] | True, [1, 0]}, 2)
        aten._convolution(image, w2, None, [1, 1], [0, 1], [1, 1], False, [0, 0], 1, False, False, True{ | , True})
        aten._convolution_mode(image, w2, b6, [1, 1], 'same', [1, 1], 1)
        aten.conv_tbc(line.permute(2, 0, 1).contiguous(), w1.permute(2, 1, 0).contiguous(), b6, 1)
    """,
    "pooling": """
        aten.avg_pool{1d(line | 2d(image | 2d(image[0] | 3d(volume}, {[2] | [3], [2], [1] | [3], [2], [1], True | [3], [3], [1], True, False | [2], [3], [0], True})
        aten.avg_pool2d(image, [3, 2], [2, 2], [1, 1], {False | True}, {False | True}, 5)
        aten.max_pool{1d(line | 2d(image | 2d(image[0] | 3d(volume}, {[2] | [3], [2], [1], [2] | [2], [3], [1], [1], True})
        aten.max_pool{1d_with_indices(line | 2d_with_indices(image | 3d_with_indices(volume}.round(), {[2] | [3], [2], [1], [1], True})
        aten.{avg_pool2d | max_pool2d}(image, image.shape[2:])
        t, at = aten.max_pool2d_with_indices(image, [2]); aten.max_unpool2d(t, at, image.shape[2:])
        t, at = aten.max_pool3d_with_indices(volume, [2]); aten.max_unpool3d(t, at, volume.shape[2:], [2, 2, 2], [0, 0, 0])
        aten.adaptive_{avg | max}_pool{1d(line.round(), [5] | 2d(image.round(), [3, 5] | 2d(image, [1, 1] | 2d(image[0], [1, 17] | 2d(image[..., :6, :8], [3, 2] | 3d(volume.round(), [2, 3, 4]})
        aten._adaptive_avg_pool2d(image, [4, image.size(3)]), aten._adaptive_avg_pool3d(volume, [1, 2, 3])
    """,
    "resampling": """
        aten.{upsample_nearest | _upsample_nearest_exact}{1d(line, [41] | 1d(line, None, [0.7] | 1d(line, [30], 1.7 | 2d(image, [5, 29] | 2d(image, None, [2.0, 3.0] | 2d(image, None, [1.5, 0.6] | 2d(image, [9, 20], 1.3, 2.4 | 3d(volume, [3, 9, 15] | 3d(volume, None, [2.0, 1.0, 0.5]})
        aten.upsample_linear1d(line, {[41], False | [7], True | None, False, [1.7] | [1], False})
        aten.upsample_{bilinear | bicubic}2d(image, {[5, 29], False | [15, 3], True | None, False, [2.0, 2.0] | None, False, [1.3, 0.6] | None, True, [1.3, 0.6] | [1, 1], True | None, False, [1.05, 2.0]})
        whole: aten.upsample_bilinear2d(image, [18, 7], False, 2.1, None)
        aten.upsample_trilinear3d(volume, {[3, 9, 15], False | [8, 4, 9], True | None, False, [1.5, 2.0, 0.7]})
        aten._upsample_{bilinear | bicubic}2d_aa(image, {[3, 5], False | [15, 4], False | None, False, [0.4, 0.7]})
        script: aten.__interpolate(image, {[5, 9], None | 6, None | None, 1.5 | None, [2.0, 0.7]}, {'nearest', None | 'bilinear', False | 'bicubic', True | 'area', None})
        aten.{grid_sampler | grid_sampler_2d}(image, grid, {0 | 1 | 2}, {0 | 1 | 2}, {False | True})
        aten.grid_sampler_3d(volume, grid3, {0 | 1}, {0 | 2}, False)
        aten.affine_grid_generator({x[:2, :2, :3], [2, 1, 4, x.size(2)] | x[:2, :3, :4], [2, 1, 2, 4, 3]}, {False | True})
        whole: aten.affine_grid_generator(x[:2, :3, :4], [2, 1, 2, 1, 3], {False | True})
    """,
    "attention": f"""
        aten.scaled_dot_product_attention(q, key, value{{ | , m | , cells | , cells[None, :1] | , is_causal=True | , scale=0.9 | , m.expand(q.size(0), 1, -1, -1)}})
        aten.scaled_dot_product_attention({{q[0], key[0], value[0, ..., :3] | q[0, 0], key[0, 0], value[0, 0] | q, key[:1, :1], value[:1, :1] | q[:, :1], key, value | q[None], key[None], value[None], m | q, key[:, :2], value[:, :2], enable_gqa=True}})
        aten.scaled_dot_product_attention(q, key, value, cells & rows[:, None])
        aten._scaled_dot_product_attention_math(q, key, value{{ | , m, scale=0.2}})
        aten._scaled_dot_product_flash_attention_for_cpu(q, key, value{{ | , 0.0, True | , attn_mask=m, scale=0.2}})[0]
        script: aten._scaled_dot_product_flash_attention(q, q, q, 0.0, True)[0] => aten.scaled_dot_product_attention(q, q, q, None, 0.0, True)
        script: aten._scaled_dot_product_{{efficient | cudnn}}_attention(q, key, value, m, False)[0] => aten.scaled_dot_product_attention(q, key, value, m)
        whole: aten._native_multi_head_attention(tokens, {{tokens, tokens | tokens * 2, tokens + 1}}, {HEADS}{{ | , padding, True, False, 1}})
        whole: aten._native_multi_head_attention(tokens, tokens, tokens, {HEADS}, torch.ones_like(m2[:, :1] * vb).triu(1) > 0, False, True, 0)[0]
        whole: aten._transformer_encoder_layer_fwd(tokens, {HEADS}, {{False, False | True, True}}, {LAYER}{{ | , padding, 1}})
        script: t = aten._nested_tensor_from_mask(tokens, ~padding); t = aten._transformer_encoder_layer_fwd(t, {HEADS}, True, False, {LAYER}); aten.to_padded_tensor(t, 0.5{{ | , tokens.shape}})
        script: aten._nested_tensor_from_mask_left_aligned(tokens, padding)
    """,
    "recurrent": recurrent_cases()
    + """
        script: aten._pack_padded_sequence({tokens, lengths, True | tokens.transpose(0, 1), lengths.clamp(1, 3), False})
        script: data, sizes = aten._pack_padded_sequence(tokens, lengths, True); aten._pad_packed_sequence(data, sizes, {True, 0.0, 0 | False, 1.5, 9})
    """,
    "embeddings": """
        aten.embedding(big, {bag | grid_of.int() | k}{ | , 1})
        whole: aten.embedding_renorm_(big.clone(), grid_of, 1.5, 2.0)
        aten.{embedding_bag | _embedding_bag | _embedding_bag_forward_only}(big, bag, offsets, False, {0 | 1 | 2})[0]
        aten.embedding_bag(big, bag, torch.cat([offsets, offsets[:1] + 12]), False, {0 | 1 | 2}, False, None, True, {None | 3 | -45})[0]
        aten.embedding_bag(big, bag, offsets, False, 0, False, big[0, :12])[0]
        aten.embedding_bag(big, u8.long().flatten(), torch.arange(0, u8.numel(), u8.size(2)), False, {0 | 1 | 2 | 0, False, x.flatten()})[0]
    """,
    "signals": f"""
        aten.view_as_real(aten.fft_{{fft | ifft | rfft}}(x{{ | , 9, 1 | , 4, -1, 'ortho' | , None, 0, 'forward'}}).resolve_conj())
        aten.view_as_real(aten.fft_{{fft2 | ifft2 | rfft2 | fftn | ifftn | rfftn}}(x{{ | , [4, 9], [0, 2], 'ortho'}}))
        {PAIRS}; aten.fft_{{irfft(z1 | irfft(z1, 9, 0, 'ortho' | irfft2(z1 | irfftn(z1, [3, 7]}})
        {PAIRS}; aten.view_as_real(aten._fft_c2c(z1, [0, 1], {{0, False | 2, True}})), aten._fft_c2r(z1, [0, 1], 1, 2 * m.size(1) - 1)
        aten.view_as_real(aten._fft_r2c(x, [1, 2], 1, {{False | True}}))
        aten.fft_{{fftshift | ifftshift}}(x{{ | , [1]}}), aten.fft_fftfreq(x.size(2), 0.5), aten.fft_rfftfreq(x.size(2))
        aten.view_as_real(aten.stft({{wave | wave[0]}}, 16, {{None, None, None, False, None | 5, 12, big[0, :12], True, False | 4, 16, big[0, :16], True, 'reflect', False, True | 4, 10, None, True, 'constant', False, None}}, True))
        whole: aten.stft(wave, 16, 4, 16, big[0, :16], False, True, False)
        t = aten.stft(wave, 16, 5, 16, big[0, :16].abs() + 1, False, True, True); aten.istft(t, 16, 5, 16, big[1, :16].abs() + 1{{ | , False, True | , True, False, None, 50}})
        {PAIRS}; aten.real(z1), aten.imag(z1), aten.abs(z1), aten.angle(z1), aten.angle(m), z1.size(1) * m
        {PAIRS}; aten.view_as_real({{aten.polar(m.abs(), m) | aten.conj(z1).resolve_conj() | aten._conj(z1).resolve_conj() | aten.conj_physical(z1) | aten._conj_physical(z1) | m.to(torch.complex64) | aten.exp(z1) | z1 + z2 | z1 - m | z1 * z2 | z1 * 2.5 | m * z1 | z1 / z2 | z1 @ z2.t() | -z1}})
        {PAIRS}; aten.view_as_real({{z1.view(-1) | z1.permute(1, 0)[1:, 0] | z1[pick] | z1.sum(0) | z1.chunk(2)[1].unsqueeze(0) | torch.cat([z1, z2], -1) | z1.to(torch.device('cpu'))}}.contiguous())
    """,
    "vision": """
        torchvision.nms({boxes, scores | boxes[:0], scores[:0]}, {0.1 | 0.4})
        whole: torchvision.roi_align(image, regions, {0.5, 3, 2, 2 | 0.3, 2, 4, -1}, {False | True})
        whole: torchvision.roi_pool(image, regions, 0.5, 3, 2)[0]
    """,
}


def spell_out(line: str) -> list[str]:
    """Every combination of the choices."""
    pieces = re.split(r"\{(.*?)\}", line)
    choices = [
        [choice.strip() for choice in piece.split(" | ")] if i % 2 else [piece] for i, piece in enumerate(pieces)
    ]
    return ["".join(combination) for combination in itertools.product(*choices)]


CASES = {
    family: [case for line in text.splitlines() if line.strip() for case in spell_out(line.strip())]
    for family, text in FAMILIES.items()
}
