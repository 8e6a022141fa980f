"""from_torch, torch.compile and fallback="torch" agree with PyTorch."""

import io
import subprocess
import sys
import tomllib
from importlib.metadata import EntryPoint
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import torch
from torch import nn
from torch.jit._script import script
from torch.utils._pytree import tree_flatten

import stretto
from stretto._torch import trace

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def exports(monkeypatch):
    """The engines that have been made."""
    engines = []
    monkeypatch.setattr(trace, "load", lambda *a, **k: engines.append(stretto.load(*a, **k)) or engines[-1])
    return engines


@pytest.fixture
def compile_with_stretto():
    """The build folder is no installed package, so the entry point is read from where pip reads it."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    target = project["entry-points"]["torch_dynamo_backends"]["stretto"]
    if "stretto" not in torch.compiler.list_backends():
        torch._dynamo.register_backend(EntryPoint("stretto", target, "torch_dynamo_backends").load(), "stretto")
    torch.compiler.reset()
    return lambda model, **options: torch.compile(model, backend="stretto", **options)


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *positional, **keywords):
        return self.function(*positional, **keywords)


def assert_agrees(actual, expected):
    (actual, structure), (expected, expected_structure) = tree_flatten(actual), tree_flatten(expected)
    assert structure == expected_structure
    for a, b in zip(actual, expected, strict=True):
        assert type(a) is type(b)
        if isinstance(b, torch.Tensor):
            torch.testing.assert_close(a, b, rtol=1e-4, atol=1e-5)
        else:
            assert a == b


def small_cnn():
    model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten())
    model(torch.randn(4, 3, 8, 8))
    return model.eval()


def kernels(engine):
    return engine.summary(as_dict=True)["operators"]["cpu"]


# ---- from_torch ----


def test_one_export_serves_all_sizes(exports):
    model = small_cnn()
    fast = stretto.from_torch(model, torch.randn(2, 3, 8, 8), threads=1)
    for shape in [(2, 3, 8, 8), (5, 3, 12, 9)]:
        x = torch.randn(shape).contiguous(memory_format=torch.channels_last).requires_grad_()
        assert_agrees(fast(x), model(x))
    assert exports == [fast.engine]
    assert "conv" in fast.summary()


def test_sizes_and_arguments_that_the_code_tests_get_their_own_export(exports):
    model = Function(lambda x, flip=False: (x + 1 if x.shape[0] % 2 else x * 3) * (-1 if flip else 1))
    fast = stretto.from_torch(model, (torch.randn(4),))
    for length, flip, count in [(6, None, 1), (5, None, 2), (7, None, 2), (4, True, 3), (8, None, 3), (1, None, 4)]:
        x, keywords = torch.randn(length), {"flip": flip} if flip else {}
        assert_agrees(fast(x, **keywords), model(x, **keywords))
        assert len(exports) == count


class Pair(NamedTuple):
    total: torch.Tensor
    rows: int


def test_nested_arguments_and_results():
    model = Function(lambda xs, scale: {"pair": Pair(xs[0] + xs[1] * scale, xs[0].shape[0]), "other": [None, "text"]})
    x = torch.randn(2, 3)
    fast = stretto.from_torch(model, {"xs": [x, x], "scale": 0.5})
    xs = [torch.randn(4, 3), torch.randn(4, 3)]
    assert_agrees(fast(xs=xs, scale=0.5), model(xs=xs, scale=0.5))


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16, torch.int32])
def test_types_are_kept(dtype):
    x = torch.arange(6).to(dtype)
    assert_agrees(stretto.from_torch(Function(lambda x: x + x), x)(x), x + x)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_argument_that_is_written_in_place(mode):
    with mode():
        x = torch.ones(4)
        fast = stretto.from_torch(Function(lambda x: x[:2].mul_(2).sum()), x)
        assert x.tolist() == [1, 1, 1, 1]
        assert (fast(x).item(), x.tolist()) == (4, [2, 2, 1, 1])


class Accumulator(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(()))

    def forward(self, x):
        self.total.add_(x.sum())
        return x + self.total


def test_buffers_that_change_are_state():
    fast, x = stretto.from_torch(Accumulator(), torch.ones(2)), torch.ones(2)
    assert [fast(x)[0].item() for _ in range(2)] == [3, 5]
    fast.reset()
    assert fast(x)[0].item() == 3
    with pytest.raises(stretto.BadInputError, match="lose the module's state"):
        fast(torch.ones(2, 2))


def test_what_cannot_be_passed_is_refused():
    with pytest.raises(stretto.InvalidArgumentError, match=r"torch\.nn\.Module"):
        stretto.from_torch("model.pt", ())
    with pytest.raises(stretto.BadInputError, match="ndarray"):
        stretto.from_torch(nn.ReLU(), np.zeros(2))
    with pytest.raises(stretto.UnsupportedError, match="returns a range"):
        stretto.from_torch(Function(lambda x: range(2)), torch.ones(2))


# ---- torch.compile ----


def test_compiled_weights_are_constants(compile_with_stretto, exports):
    model, x = small_cnn(), torch.randn(2, 3, 8, 8)
    assert_agrees(compile_with_stretto(model, options={"threads": 1})(x), model(x))
    assert len(exports[0].inputs) == 1
    assert kernels(exports[0]) == kernels(stretto.from_torch(model, x).engine)


def test_compiled_model_follows_its_weights(compile_with_stretto):
    first, second, x = nn.Linear(3, 2), nn.Linear(3, 2), torch.randn(2, 3)
    compiled = compile_with_stretto(lambda layer, x: layer(x).relu() + 1)
    for layer in (first, second, first):
        assert_agrees(compiled(layer, x), layer(x).relu() + 1)
        layer.load_state_dict(nn.Linear(3, 2).state_dict())


@pytest.mark.parametrize(("dynamic", "count"), [(True, 1), (None, 2)])
def test_compiled_with_dynamic_shapes(compile_with_stretto, exports, dynamic, count):
    layer = nn.Linear(6, 2)
    model = Function(lambda x: (layer(x.reshape(x.shape[0], -1)) * 0.5, x.shape[0] * 2))
    compiled = compile_with_stretto(model, dynamic=dynamic)
    with torch.inference_mode():
        for batch in (4, 5, 7, 9):
            x = torch.randn(batch, 2, 3)
            assert_agrees(compiled(x), model(x))
    assert len(exports) == count


def test_compiled_with_numbers_that_change(compile_with_stretto):
    def function(x, times, scale):
        return x.repeat(times) * scale

    compiled, x = compile_with_stretto(function), torch.randn(3)
    for times, scale in [(2, 0.5), (3, 1.5), (4, 2.5)]:
        assert_agrees(compiled(x, times, scale), function(x, times, scale))


def test_compiled_across_graph_breaks(compile_with_stretto, exports):
    def function(x):
        y = x.sin()
        return (y + 1, "up") if y.sum() > 0 else (y * 2, None)

    compiled = compile_with_stretto(function)
    for x in (torch.ones(3), -torch.ones(3)):
        assert_agrees(compiled(x), function(x))
    assert len(exports) == 3


def test_compiled_writes_reach_inputs_and_views(compile_with_stretto):
    def function(x):
        head, whole = x.add_(1)[:2], x * 2
        tail = whole.split(2)[1]
        torch._dynamo.graph_break()
        head.mul_(10)
        tail.zero_()
        return whole

    x, same = torch.arange(4.0), torch.arange(4.0)
    assert_agrees([compile_with_stretto(function)(x), x], [function(same), same])


def test_compiled_buffers_change_in_the_module(compile_with_stretto, exports):
    model = Accumulator()
    compiled = compile_with_stretto(model)
    assert [compiled(torch.ones(2))[0].item() for _ in range(3)] == [3, 5, 7]
    assert (model.total.item(), len(exports)) == (6, 1)


def test_compiled_model_follows_a_buffer_made_in_inference_mode(compile_with_stretto):
    class Shifted(Accumulator):
        def forward(self, x):
            return x + self.total

    with torch.inference_mode():
        model = Shifted()
        compiled = compile_with_stretto(model)
        assert [(compiled(torch.ones(1)).item(), model.total.add_(2))[0] for _ in range(2)] == [1, 3]


# ---- fallback="torch" ----


@torch.library.custom_op("tests::wobble", mutates_args=())
def wobble(x: torch.Tensor, gain: float, axes: list[int], mode: str = "sum") -> tuple[torch.Tensor, torch.Tensor]:
    return x.sin() * gain, getattr(x, mode)(axes)


@wobble.register_fake
def _(x, gain, axes, mode="sum"):
    return torch.empty_like(x), x.sum(axes)


class Wobbly(nn.Module):
    def __init__(self):
        super().__init__()
        self.before, self.after = nn.Linear(4, 3), nn.Linear(3, 2)

    def forward(self, x):
        waves, peaks = torch.ops.tests.wobble(self.before(x), 1.5, [1], "amax")
        again, _ = torch.ops.tests.wobble(waves, -2.0, [0])
        return self.after(again) + peaks[:, None]


def saved(model, form, *example):
    file = io.BytesIO()
    if form == "torchscript":
        file.write(script(model).save_to_buffer())
    else:
        free = [{0: torch.export.Dim.DYNAMIC}] * len(example)
        torch.export.save(torch.export.export(model, example, dynamic_shapes=free), file)
    return file.getvalue()


both_forms = pytest.mark.parametrize("form", ["torchscript", "pt2"])


@both_forms
def test_fallback_runs_only_what_is_lacking(form):
    model = Wobbly().eval()
    file = saved(model, form, torch.randn(2, 4))
    with pytest.raises(stretto.UnsupportedError, match='(?s)tests::wobble.*fallback="torch"'):
        stretto.load(file)
    engine = stretto.load(file, fallback="torch")
    for batch in (2, 7, 1):
        x = torch.randn(batch, 4)
        assert_agrees(torch.from_numpy(engine(x)), model(x))
    assert [(name.partition(".")[0], n) for name, n in engine.summary(as_dict=True)["fallback"].items()] == [
        ("tests::wobble", 2)
    ]
    assert kernels(engine)["matmul"] == 2
    assert "fall back to PyTorch\n      2  tests::wobble" in engine.summary()


class Algebra(nn.Module):
    def forward(self, x):
        inverse = torch.linalg.inv(x @ x.transpose(1, 2) + torch.eye(3))
        # Neither the batch nor the side is 1, so this also fails if the sizes are tried at 1.
        return torch.linalg.matrix_exp(inverse)[:, 2] @ torch.ones(3, 2), torch.special.zeta(x.abs() + 2, 1.0)


@torch.library.custom_op("tests::run_sums", mutates_args=())
def run_sums(x: torch.Tensor) -> torch.Tensor:
    values, counts = torch.unique_consecutive(x, return_counts=True)
    return values * counts


@run_sums.register_fake
def _(x):
    return x.new_empty(torch.library.get_ctx().new_dynamic_size())


class Runs(nn.Module):
    def forward(self, x):
        return torch.ops.tests.run_sums(x.flatten().floor()) * 1


@both_forms
@pytest.mark.parametrize("model", [Algebra(), Runs()], ids=["chained", "sizes from data"])
def test_fallback_finds_the_sizes_of_results(form, model):
    engine = stretto.load(saved(model, form, torch.randn(2, 3, 3)), fallback="torch")
    for batch in (2, 5):
        x = torch.randn(batch, 3, 3)
        actual = [torch.from_numpy(array) for array in engine.run({engine.inputs[0].name: x}).values()]
        assert_agrees(actual, tree_flatten(model(x))[0])
    assert engine.summary(as_dict=True)["fallback"]


def test_fallback_with_fixed_inputs_and_sizes_from_data():
    engine = stretto.load(saved(Runs(), "torchscript"), shapes={"x": (4,)}, fallback="torch")
    assert engine([1.0, 1.0, 2.0, 3.0]).tolist() == [2, 2, 3]
    assert engine([5.0, 5.0, 5.0, 5.0]).tolist() == [20]


def test_failure_in_pytorch_is_the_errors_cause():
    class Inverse(nn.Module):
        def forward(self, x):
            return torch.linalg.inv(x)

    engine = stretto.load(saved(Inverse(), "torchscript"), fallback="torch")
    with pytest.raises(stretto.BadInputError, match="linalg_inv.*singular") as raised:
        engine(torch.zeros(2, 2))
    assert isinstance(raised.value.__cause__, torch.linalg.LinAlgError)
    assert engine(2 * torch.eye(2)).tolist() == [[0.5, 0], [0, 0.5]]


@torch.library.custom_op("tests::drain", mutates_args=["source"])
def drain(x: torch.Tensor, source: torch.Tensor) -> torch.Tensor:
    total = x + source
    source.zero_()
    return total


@drain.register_fake
def _(x, source):
    return torch.empty_like(x)


class Draining(nn.Module):
    def forward(self, x):
        source = x * 2
        return torch.ops.tests.drain(x, source) + source


@both_forms
def test_fallback_refuses_to_lose_a_write(form):
    with pytest.raises(stretto.Error, match='tests::drain.* writes into its argument "source"'):
        stretto.load(saved(Draining(), form, torch.ones(2)), fallback="torch")(torch.ones(2))


def test_fallback_from_python(compile_with_stretto):
    model = Wobbly().eval()
    options = {"fallback": "torch"}
    for fast in (stretto.from_torch(model, torch.randn(1, 4), **options), compile_with_stretto(model, options=options)):
        for x in (torch.randn(1, 4), torch.randn(5, 4)):
            assert_agrees(fast(x), model(x))


# ---- Imports ----


@pytest.mark.parametrize("imports", ["torch, stretto", "stretto; assert 'torch' not in sys.modules; import torch"])
def test_either_order_of_imports(imports):
    code = f"""import sys, {imports}
x = torch.rand(1, 3, 32, 32)
logits = stretto.load(sys.argv[1], threads=2)(x @ torch.eye(32))
assert (torch.from_numpy(logits).softmax(1).sum() - 1).abs() < 1e-5"""
    subprocess.run([sys.executable, "-c", code, ROOT / "examples/demo/shapes.onnx"], check=True)
