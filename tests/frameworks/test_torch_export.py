"""Programs from torch.export: free sizes, nests, state, branches and loops, each before and after decomposition."""

import collections
import copy
import io

import pytest
import torch
from torch import nn
from torch._higher_order_ops import map as map_rows
from torch._higher_order_ops import scan
from torch.export import Dim
from torch.utils import _pytree as pytree

import stretto
from aten_models import assert_agrees

pytestmark = pytest.mark.filterwarnings("ignore")

BATCH = {0: Dim("batch")}


@pytest.fixture(params=[False, True], ids=["plain", "decomposed"])
def load(request):
    def load(module, example, dynamic_shapes=None, **options):
        program = torch.export.export(copy.deepcopy(module).eval(), example, dynamic_shapes=dynamic_shapes)
        file = io.BytesIO()
        torch.export.save(program.run_decompositions() if request.param else program, file)
        return stretto.load(file.getvalue(), threads=1, **options)

    torch.manual_seed(0)
    return load


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def assert_same_results(engine, module, *inputs):
    with torch.no_grad():
        expected = [leaf for leaf in pytree.tree_leaves(module.eval()(*inputs)) if leaf is not None]
    tensors = [leaf.numpy() for leaf in pytree.tree_leaves(inputs) if isinstance(leaf, torch.Tensor)]
    actual = engine.run(dict(zip((port.name for port in engine.inputs), tensors, strict=True)))
    for result, reference in zip(actual.values(), expected, strict=True):
        assert_agrees(result, torch.as_tensor(reference).numpy())


def loop_until_large(x):
    return torch.while_loop(lambda i, y: y.abs().sum() < 100, lambda i, y: (i + 1, y * 2), (torch.tensor(0), x))


def without_gradients(x):
    with torch.no_grad():
        y = x.sin()
    return y + x


def checked_selection(x):
    kept = x[x > 0]
    torch._check(kept.size(0) >= 2)
    return kept[: kept.size(0) // 2] * kept.sum()


def count_from_data(x):
    count = (x > 0).sum().item()
    torch._check(count >= 0)
    return x.new_ones(count, 2), count


FUNCTIONS = {
    "arithmetic on sizes": lambda x: (x.reshape(x.size(0) * 2, -1)[: x.size(0) // 2 + 1] * (x.size(0) / 3), x.size(0)),
    "powers of sizes": lambda x: x / torch.sym_max(x.size(0), 4) ** 2 + x.size(0) % 3 + x.size(0) ** 0.5,
    "branch on data": lambda x: torch.cond(x[0, 0] > 0, lambda y: (y.sin(), y + 1), lambda y: (y.cos(), y * 2), (x,)),
    "branch on size": lambda x: torch.cond(x.size(0) > 4, lambda y: y.sin(), lambda y: y.cos(), (x,)),
    "loop": loop_until_large,
    "map": lambda x: map_rows(lambda row, scale: row.cumsum(0) * scale, x, x.sum()),
    "scan": lambda x: scan(lambda total, row: (total + row, total * row), torch.ones(4), x),
    "no_grad": without_gradients,
    "size from data": checked_selection,
    "number from data": count_from_data,
    "infinities": lambda x: x.masked_fill(x > 0, float("-inf")).clamp(max=float("inf")).exp(),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_functions_at_any_batch(load, name):
    module = Function(FUNCTIONS[name])
    engine = load(module, (torch.randn(3, 4),), ({0: Dim.DYNAMIC},))
    for batch in (3, 4, 9):
        x = torch.randn(batch, 4)
        assert_same_results(engine, module, x)
        assert_same_results(engine, module, -x)


def test_assertion_on_data(load):
    engine = load(Function(checked_selection), (torch.ones(3, 4),))
    with pytest.raises(stretto.BadInputError, match="assertion failed for expression u. >= 2"):
        engine(torch.eye(3, 4).mul(torch.arange(4) == 0).numpy())


def test_nested_inputs_and_outputs(load):
    class Module(nn.Module):
        def forward(self, pair, scale, extra):
            return {"sum": pair[0] + pair[1], "rest": (extra["bias"] * scale, None, [pair[0].size(0)])}

    inputs = ((torch.randn(3), torch.randn(3)), 2, {"bias": torch.randn(2)})
    engine = load(Module(), inputs)
    assert [port.name for port in engine.inputs] == ["pair_0", "pair_1", "extra_bias"]
    assert [port.name for port in engine.outputs] == ["sum", "rest.0", "rest.2.0"]
    assert_same_results(engine, Module(), *inputs)


Pair = collections.namedtuple("Pair", ["low", "high"])
pytree._register_namedtuple(Pair, serialized_type_name="test_pt2.Pair")


def test_named_tuple(load):
    engine = load(Function(lambda x: Pair(x.min(), x.max())), (torch.randn(3),))
    assert [port.name for port in engine.outputs] == ["low", "high"]


def test_integer_input(load):
    class Module(nn.Module):
        def forward(self, x, count):
            return x.repeat(count)

    engine = load(Module(), (torch.randn(3), 4), (None, Dim.DYNAMIC))
    assert engine(torch.ones(3).numpy(), 5).shape == (15,)


def test_buffers_are_state(load):
    class Module(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("history", torch.randn(2, 4))
            self.register_buffer("steps", torch.zeros(()), persistent=False)
            self.register_buffer("fixed", torch.randn(4))

        def forward(self, x):
            self.history[1:].add_(x.sum(0))
            with torch.no_grad():
                self.steps += 1
            return (self.fixed + x).mul_(self.history.sum(0)) / self.steps

    module = Module()
    engine = load(module, (torch.randn(3, 4),), (BATCH,))
    for _ in range(2):
        reference = copy.deepcopy(module)
        for batch in (3, 1, 5):
            assert_same_results(engine, reference, torch.randn(batch, 4))
        engine.reset()


def test_weights_of_every_kind(load):
    class Module(nn.Module):
        def __init__(self):
            super().__init__()
            self.table = nn.Embedding(5, 4)
            self.tied = nn.Linear(4, 5)
            self.tied.weight = self.table.weight
            self.window = nn.Parameter(torch.randn(9, 7).t()[2:6, 1:6])
            self.constant = torch.randn(5)
            self.register_buffer("turns", torch.polar(torch.ones(2), torch.randn(2)))
            self.register_buffer("nothing", torch.zeros(0, 5))

        def forward(self, ids):
            x = torch.view_as_real(torch.view_as_complex(self.table(ids).unflatten(1, (2, 2))) * self.turns).flatten(1)
            return torch.cat([self.tied(x) + x @ self.window + self.constant + torch.tensor([2.0]), self.nothing])

    module = Module()
    assert_same_results(load(module, (torch.tensor([1, 3, 0]),), (BATCH,)), module, torch.tensor([4, 2]))


def test_autocast(load):
    class Module(nn.Linear):
        def forward(self, x):
            with torch.autocast("cpu", torch.bfloat16):
                y = super().forward(x)
                with torch.autocast("cpu", enabled=False):
                    return y.float() * x

    module, x = Module(4, 4), torch.randn(3, 4)
    torch.testing.assert_close(torch.from_numpy(load(module, (x,))(x.numpy())), module(x), rtol=2e-2, atol=2e-2)


def test_sizes_outside_the_export_are_refused(load):
    class Module(nn.Module):
        def forward(self, x, y):
            return x.unflatten(0, (-1, 4)).sum(1) + y[1:]

    blocks = Dim("blocks", min=3, max=6)
    engine = load(Module(), (torch.randn(16), torch.randn(5)), ({0: 4 * blocks}, {0: blocks + 1}))
    assert_same_results(engine, Module(), torch.randn(24), torch.randn(7))
    for sizes, message in [((28, 8), "at most"), ((8, 3), "at least"), ((17, 5), r"4\*s"), ((16, 6), r"s\d+ \+ 1")]:
        with pytest.raises(stretto.BadInputError, match=f"must be {message}"):
            engine(*(torch.zeros(size).numpy() for size in sizes))


def test_guard_on_a_path_not_taken(load):
    module = Function(lambda x: x + 1 if x.size(0) % 2 == 0 else x - 1)
    engine = load(module, (torch.randn(4),), ({0: Dim.AUTO},))
    assert_same_results(engine, module, torch.randn(8))
    with pytest.raises(stretto.BadInputError):
        engine(torch.zeros(5).numpy())
