"""The TorchScript language agrees with PyTorch's own interpreter."""

import enum
import io
import math
from typing import NamedTuple, Optional

import numpy as np
import pytest
import torch
from torch import Tensor, nn

import stretto
from torchscript import (
    assert_agrees,
    both,
    interface,
    load,
    saved,
    script,
    scripted,
    trace,
)

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def names(ports) -> list[str]:
    return [port.name for port in ports]


class Pair(NamedTuple):
    value: Tensor
    count: int


class Mode(enum.Enum):
    ADD = 1
    MULTIPLY = 2


class Accumulator:
    def __init__(self, start: Tensor):
        self.total = start
        self.count = 0

    def add(self, x: Tensor, weight: float = 2.0):
        self.total = self.total + weight * x
        self.count += 1


# ---- Functions of one matrix. Those in GENERAL need no example of it: one graph serves every size and value. ----


def size_arithmetic(x):
    rows, columns = x.shape
    half = (rows * columns + 1) // 2
    scale = 1.0 / math.sqrt(float(columns))
    return x.reshape(-1)[:half] * scale, rows % 3, max(rows, columns) / 4, [rows, int(columns * 1.5)], rows > columns


def lists(x):
    numbers = [3, 1, 2] * 2
    numbers.insert(1, 7)
    numbers.remove(2)
    del numbers[0]
    numbers[-1] += numbers.pop(0) + numbers.index(3) + numbers.count(1)
    numbers.extend(sorted(numbers)[::-2])
    numbers.sort(reverse=True)
    same = numbers
    same += [min(numbers), max(numbers), sum(numbers), len(numbers), int(4 in numbers)]
    parts = [x * n for n in numbers[1:4]]
    parts.reverse()
    for i, (part, n) in enumerate(zip(parts, numbers)):  # noqa: B905
        x = x + part * i - n
    return x, numbers, numbers == same, any([n > 9 for n in numbers]), all([n > 1 for n in numbers])  # noqa: C419


def dicts(x):
    table = {"a": x, "é": x * 2}
    table["c"] = table.get("missing", x) + table.setdefault("d", x - 1)
    table.update({"a": -x, "e": x * x})
    other = table.copy()
    del other["c"]
    first = other.popitem()
    for key, value in other.items():
        table[key + "'"] = value + len(key) + int("c" in other) + table.pop("e", x)
    return table, first[1]


def strings(x):
    words = ' Alpha,beta,,GAMMA\t"q"\n'.strip().lower().replace("beta", "b").split(",")
    joined = "-".join(words) + f"{len(words)}|{True}|{[1, 2]}" + "%d%%%s" % (3, "z")  # noqa: UP031
    facts = [joined.find("b"), joined.rfind("a"), int(joined.startswith("al")), int(joined.endswith("b")), int("12")]
    return x, [ord(c) for c in joined[1:-1] + joined.upper()[2]], facts, len("a  b c ".split())  # noqa: SIM905


def objects(x):
    accumulator = Accumulator(x)
    accumulator.add(x)
    accumulator.add(weight=0.5, x=x.abs())
    mode = Mode.MULTIPLY
    if mode == Mode.ADD or mode.name != "MULTIPLY":
        x = x + mode.value
    return Pair(accumulator.total + x, accumulator.count * mode.value)


def describe(value: int | Tensor | list[int]) -> int:
    if isinstance(value, int):
        return value
    if torch.jit.isinstance(value, list[int]):
        return len(value)
    return 100


def unions(x):
    with torch.no_grad():
        later = torch.jit._async.fork(torch.neg, x)
    return torch.jit._async.wait(later), [describe(5), describe(x), describe([1, 2])]


def views_and_writes(x):
    y = x.clone()
    row = y[0]
    y[:, 1:] += 1
    row.mul_(2)
    y.t()[0].fill_(float("-inf"))
    return y.clamp_(min=-5), row


def branch_on_data(x):
    kept = [x, x]
    y = x.clone()
    if x.sum() > 0 and x[0, 0] > 0:
        z, n = x[:1] * 2, 1
        kept[1] = -x
    elif x.mean() < -0.1:
        z, n = x.exp(), 2
        y[0] += 1
    else:
        z, n = x.t() + 1, x.size(0)
    return z, n, kept, y


def early_exits(x):
    steps = 0
    while True:
        steps += 1
        if x.abs().sum() > 200:
            break
        if steps % 2 == 0:
            continue
        x = x * 2 + 0.1
    for i in range(x.size(0)):
        if x[i].sum() > 0:
            return x[i], steps + i
    return x[0] * 0, -steps


def loop_over_rows(x):
    state = torch.zeros(x.size(1))
    outputs = [state]
    for row in x.unbind(0):
        state = torch.tanh(row + 0.5 * state)
        outputs += [state]
    outputs.append(-state)
    return torch.stack(outputs, 1), torch.cat(outputs), len(outputs)


def loop_that_writes(x):
    y = torch.zeros_like(x)
    totals = [x[0], x[0]]
    for i in range(x.size(0) - 1, -1, -1):
        for j in range(0, x.size(1), 2):
            y[i, j] = x[i, j] * (i + j)
        totals[1] = totals[1] + y[i]
    return y, totals


def loop_that_grows(x):
    while x.size(0) < 20:
        x = torch.cat([x, x * 2])
    return x


def long_loop(x):
    for i in range(5000):
        x = x * 0.999 + i * 1e-4
    return x


def checks(x):
    assert x.dim() == 2 and x.size(1) > 1, "two columns at least"  # noqa: PT018
    if bool(torch.isnan(x).any()):
        raise ValueError("there is a NaN")
    return x + 1


def branches_of_two_ranks(x):
    return x.sum(0) if x.sum() > 0 else x


def write_after_a_branch(x):
    y = x * 1
    z = y if x.sum() > 0 else x * 2
    z.add_(1)
    return y, z


def list_read_in_its_loop(x):
    sums = [x[0]]
    for i in range(1, x.size(0)):
        sums.append(sums[-1] + x[i])
    return torch.stack(sums)


def uneven_chunks(x):
    return torch.cat([x[i : i + 2].softmax(0) for i in range(0, x.size(0), 2)])


def first_iteration_differs(x):
    best: Optional[Tensor] = None  # noqa: UP045
    for i in range(x.size(0)):
        best = x[i] if best is None else torch.maximum(best, x[i])
    assert best is not None
    return best


def gathers_what_it_overwrites(x):
    total = x[0].clone()
    seen = []
    for i in range(x.size(0)):
        total += x[i]
        seen.append(total)
    return torch.stack(seen)


def appends_on_a_condition(x):
    kept = [x[0]]
    for i in range(x.size(0)):
        if x[i, 0] > 0:
            kept.append(x[i])
    return torch.stack(kept)


def keys_from_sizes(x):
    table = {f"rows {x.size(0)}": x, "rows 3": -x}
    counts: list[int] = (x[0] > 0).long().tolist()
    return table[f"rows {x.size(0)}"] + sum(counts)


GENERAL = [
    size_arithmetic,
    lists,
    dicts,
    strings,
    objects,
    unions,
    views_and_writes,
    branch_on_data,
    early_exits,
    loop_over_rows,
    loop_that_writes,
    loop_that_grows,
    long_loop,
    checks,
]
SPECIAL = [
    branches_of_two_ranks,
    write_after_a_branch,
    list_read_in_its_loop,
    uneven_chunks,
    first_iteration_differs,
    gathers_what_it_overwrites,
    appends_on_a_condition,
    keys_from_sizes,
]


def matrices():
    return [torch.randn(shape) + shift for shape in [(3, 4), (5, 2), (1, 3)] for shift in (-1, 0, 0, 1)]


@pytest.mark.parametrize("function", GENERAL + SPECIAL)
def test_function_agrees(function):
    engine, reference = scripted(function)
    for x in matrices():
        assert_agrees(engine, reference, x)


@pytest.mark.parametrize("function", GENERAL)
def test_function_is_built_without_an_example(function):
    engine, reference = scripted(function, shapes={"x": [-1, -1]})
    assert all(port.shape is not None for port in engine.outputs)
    for x in matrices():
        assert_agrees(engine, reference, x)


@pytest.mark.parametrize("options", [{}, {"shapes": {"x": [-1, -1]}}])
def test_the_models_own_errors_reach_the_user(options):
    engine, reference = scripted(checks, **options)
    assert_agrees(engine, reference, torch.ones(2, 2))
    with pytest.raises(stretto.BadInputError, match="AssertionError: two columns at least"):
        engine(np.ones((2, 1), np.float32))
    with pytest.raises(stretto.BadInputError, match="ValueError: there is a NaN"):
        engine(np.full((2, 2), np.nan, np.float32))
    assert_agrees(engine, reference, torch.ones(3, 2))


# ---- Arguments and results ----


def with_numbers(x, repeats: int, scale: float, negate: bool, sizes: list[int]):
    for _ in range(repeats):
        x = x * scale
    return (-x if negate else x).reshape(sizes)


def test_numbers_are_inputs():
    engine, reference = scripted(with_numbers)
    for arguments in [(2, 0.1, True, [3, 2]), (0, 3.0, False, [1, 6, 1]), (5, -1.5, False, [-1])]:
        assert_agrees(engine, reference, torch.randn(2, 3), *arguments)
    with pytest.raises(stretto.BadInputError, match='"repeats": expected int64'):
        engine(np.ones(6, np.float32), 1.5, 1.0, True, np.int64([6]))


class WithDefaults(nn.Module):
    def forward(self, x, mask: Tensor | None = None, scale: float = 2.0, mode: str = "sum"):
        y = x * scale if mask is None else x * mask * scale
        return {"y": y, "total": y.sum() if mode == "sum" else y.mean()}


def test_arguments_with_defaults_are_inputs_on_request():
    engine, reference = scripted(WithDefaults())
    assert (names(engine.inputs), names(engine.outputs)) == (["x"], ["y", "total"])
    assert_agrees(engine, reference, torch.randn(3))
    engine, _ = scripted(WithDefaults(), inputs=["x", "mask", "scale"])
    assert_agrees(engine, reference, torch.randn(3), torch.randn(3), 0.5)
    engine, _ = scripted(WithDefaults(), inputs=["scale", "x"], outputs=["total"])
    assert_agrees(engine, lambda scale, x: reference(x, None, scale)["total"], 0.5, torch.randn(3))


def nested(state: tuple[Tensor, Pair], parts: list[Tensor], batch: dict[str, Tensor]):
    h, pair = state
    return [h + pair.value * pair.count, parts[1]], (batch["image"] - batch["mean"], None, torch.cat(parts))


@pytest.mark.parametrize("count", [2, 3])
def test_nested_arguments_and_results_are_flattened(count):
    inputs = [
        "state.0",
        "state.1.value",
        "state.1.count",
        *(f"parts.{i}" for i in range(count)),
        "batch.image",
        "batch.mean",
    ]
    engine, reference = scripted(nested, inputs=inputs if count > 2 else None)
    assert names(engine.inputs) == inputs
    assert names(engine.outputs) == ["output.0.0", "output.0.1", "output.1.0", "output.1.2"]
    a, b, c, d, *parts = torch.randn(4 + count, 2)
    assert_agrees(engine, reference, (a, Pair(b, 3)), parts, {"image": c, "mean": d})


def test_a_traced_example_tells_what_containers_hold():
    example = ([torch.ones(2), torch.ones(3), torch.ones(1)], {"ids": torch.tensor([1, 0])})
    engine, reference = both(trace(lambda parts, batch: torch.cat(parts)[batch["ids"]], example))
    assert names(engine.inputs) == ["parts.0", "parts.1", "parts.2", "batch.ids"]
    assert_agrees(engine, reference, [torch.randn(1), torch.randn(2), torch.randn(4)], {"ids": torch.tensor([6, 2, 0])})


def split_in_pairs(x):
    return x.split(2)


def test_outputs_whose_number_follows_from_sizes():
    with pytest.raises(stretto.Error, match="how many outputs"):
        scripted(split_in_pairs)
    engine, reference = scripted(split_in_pairs, shapes={"x": [5, -1]})
    assert_agrees(engine, reference, torch.randn(5, 3))
    engine, _ = scripted(split_in_pairs, outputs=["output.1"])
    assert_agrees(engine, lambda x: reference(x)[1], torch.randn(7))


# ---- Modules ----


@interface
class Layer(nn.Module):
    def forward(self, input: Tensor) -> Tensor:
        pass


class Restored(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.weight = torch.randn(4)
        self.mode = Mode.ADD

    @torch.jit.export
    def __getstate__(self):
        return self.weight * 2, self.mode, self.training

    @torch.jit.export
    def __setstate__(self, state: tuple[Tensor, Mode, bool]) -> None:
        self.weight = state[0] / 2
        self.mode = state[1]
        self.training = state[2]

    def forward(self, x):
        return x + self.weight if self.mode == Mode.ADD else x


def double_the_input(module, inputs: tuple[Tensor, int]) -> tuple[Tensor, int]:
    return inputs[0] * 2, inputs[1]


def return_both(module, inputs: tuple[Tensor, int], output: Tensor) -> tuple[Tensor, Tensor]:
    return output, inputs[0]


class Switch(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.ModuleList([nn.Linear(4, 4), nn.Tanh()])
        self.restored = Restored()
        self.register_forward_pre_hook(double_the_input)
        self.register_forward_hook(return_both)

    def forward(self, x, which: int):
        layer: Layer = self.layers[which]
        return self.restored(layer.forward(x))


def test_hooks_interfaces_and_restored_state():
    engine, reference = scripted(Switch())
    for which in (0, 1, 0):
        assert_agrees(engine, reference, torch.randn(2, 4), which)


def test_training_mode():
    assert_agrees(*both(script(nn.BatchNorm1d(3, track_running_stats=False))), torch.randn(5, 3))
    for layer in (nn.Dropout(), nn.BatchNorm1d(3)):
        with pytest.raises(stretto.UnsupportedError, match=r"eval\(\)"):
            stretto.load(saved(script(layer)))(np.ones((5, 3), np.float32))


def test_recurrent_module_with_its_state_as_an_input():
    engine, reference = scripted(nn.LSTM(3, 4, 2), inputs=["input", "hx.0", "hx.1"])
    for length, batch in [(5, 2), (2, 3)]:
        assert_agrees(engine, reference.forward__0, torch.randn(length, batch, 3), tuple(torch.randn(2, 2, batch, 4)))


def test_transformer():
    engine, reference = scripted(nn.Transformer(16, 2, 2, 2, 32, batch_first=True))
    for batch, length in [(2, 5), (1, 7)]:
        assert_agrees(engine, reference, torch.randn(batch, length, 16), torch.randn(batch, 3, 16))


def unsupported_here_and_there(x):
    y = torch.linalg.eigvalsh(x)
    return torch.linalg.matrix_exp(x) if y.sum() > 0 else torch.special.zeta(x, x)


def test_all_unsupported_operators_are_in_one_error():
    with pytest.raises(stretto.UnsupportedError, match="linalg_eigvalsh, aten::linalg_matrix_exp, aten::special_zeta"):
        scripted(unsupported_here_and_there)


# ---- State ----


class Streaming(nn.Module):
    hidden: tuple[Tensor, Tensor] | None
    history: list[Tensor]
    cache: dict[str, Tensor]

    def __init__(self) -> None:
        super().__init__()
        self.cell = nn.LSTMCell(3, 4)
        self.register_buffer("total", torch.zeros(2, 3))
        self.steps = 0
        self.level = 1.0
        self.hidden = None
        self.history = []
        self.cache = {}

    def forward(self, x):
        self.total[self.steps % 2] += x.sum(0)
        self.steps += 1
        if x.mean() > 0:
            self.level *= 0.5
        h, c = self.cell(x, self.hidden)
        self.hidden = (h, c)
        self.history.append(h)
        if len(self.history) > 3:
            self.history.pop(0)
        if "first" not in self.cache:
            self.cache["first"] = x
        return torch.cat(self.history) * self.level, self.total + self.cache["first"], self.steps


def test_attributes_last_from_run_to_run():
    content = saved(script(Streaming().eval()))
    engine = stretto.load(content)
    for _ in range(2):
        reference = load(io.BytesIO(content))
        for _ in range(8):
            assert_agrees(engine, reference, torch.randn(2, 3))
        engine.reset()
