"""The code in a TorchScript archive: its inputs and outputs, branches, loops, state and errors."""

import numpy as np
import pytest

import stretto
from support import FIXTURES, assert_same
from torchscript_archives import Instance, forward, module

X = np.float32([[1, 2, 3], [4, 5, 6]])
FREE = {"x": [-1, -1]}

SIGNATURE = "(self, x: Tensor, pair: Tuple[Tensor, int], bias: Optional[Tensor]=None) -> Tuple[Tensor, Dict[str, int]]"
BODY = """
    y, n, = pair
    if torch.__is__(bias, None):
      z = x
    else:
      z = torch.add(x, unchecked_cast(Tensor, bias))
    return (torch.mul(z, y), {"rows": torch.size(x, 0), "next": torch.add(n, 1)})"""


def test_inputs_and_outputs_are_named_by_their_paths():
    engine = stretto.load(forward(BODY, SIGNATURE))
    assert [port.name for port in engine.inputs] == ["x", "pair.0", "pair.1"]
    assert engine.metadata["optional inputs"] == '"bias"'
    results = engine.run({"x": X, "pair.0": X, "pair.1": 4})
    assert {name: value.tolist() for name, value in results.items()} == {
        "output.0": (X * X).tolist(),
        "output.1.rows": 2,
        "output.1.next": 5,
    }


def test_options_choose_and_order_inputs_and_outputs():
    engine = stretto.load(forward(BODY, SIGNATURE), inputs=["bias", "x", "pair.1", "pair.0"], outputs=["output.0"])
    assert_same(engine(X[0], X, 0, X[1]), (X + X[0]) * X[1])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"inputs": ["x"]}, 'also needs "pair.0"'),
        ({"inputs": ["z"]}, 'no input "z".*cannot be cut'),
        ({"outputs": ["z"]}, 'no output "z"'),
        ({"outputs": ["output.0", "output.0"]}, "twice"),
        ({"shapes": {"z": [1]}}, 'shape is given for "z"'),
        ({"shapes": {"pair.1": [2]}}, "cannot have the shape"),
    ],
)
def test_wrong_options_are_refused(options, message):
    with pytest.raises(stretto.InvalidArgumentError, match=message):
        stretto.load(forward(BODY, SIGNATURE), **options)


def test_any_rank_and_type_is_taken():
    engine = stretto.load(forward("return torch.add(x, x)"))
    for x in (X, X[0], np.int32(X), X[:0]):
        assert_same(engine(x), x + x)


def test_a_loop_and_a_branch_need_no_example():
    body = """
        rows = annotate(List[Tensor], [])
        total = torch.select(x, 0, 0)
        for i in range(torch.size(x, 0)):
          row = torch.select(x, 0, i)
          if bool(torch.gt(torch.sum(row), 0)):
            total0 = torch.add(total, row)
          else:
            total0 = torch.neg(total)
          _0 = torch.append(rows, total0)
          total = total0
        return torch.stack(rows)"""
    engine = stretto.load(forward(body), shapes=FREE)
    assert len(engine.outputs[0].shape) == 2
    assert_same(engine(X), np.float32([[2, 4, 6], [6, 9, 12]]))
    assert_same(engine(np.float32([[1], [-1], [5]])), np.float32([[2], [-2], [3]]))


def test_a_write_reaches_the_tensor_that_a_branch_chose():
    body = """
        y = torch.clone(x)
        if bool(torch.gt(torch.sum(x), 0)):
          z = y
        else:
          z = torch.clone(x)
        _0 = torch.add_(z, 1)
        return y"""
    engine = stretto.load(forward(body))
    assert_same(engine(X), X + 1)
    assert_same(engine(-X), -X)


def test_a_write_in_the_first_iteration_reaches_what_the_loop_began_with():
    body = """
        y = x
        for i in range(torch.size(x, 0)):
          y = torch.relu(torch.add_(y, torch.mul(x, 2)))
        return y"""
    # The first iteration triples x, and the second adds twice that.
    assert_same(stretto.load(forward(body))(X), 9 * X)


@pytest.mark.parametrize("shapes", [None, FREE])
def test_the_models_own_errors_reach_the_user(shapes):
    body = """
        if torch.ne(torch.size(x, 1), 3):
          ops.prim.RaiseException(torch.format("got {}", torch.size(x)), "builtins.ValueError")
        else:
          pass
        if bool(torch.lt(torch.min(x), 0)):
          ops.prim.RaiseException("AssertionError: negative")
        else:
          pass
        return x"""
    engine = stretto.load(forward(body), shapes=shapes)
    with pytest.raises(stretto.BadInputError, match=r"raises ValueError: got \[3, 2\]"):
        engine(X.T)
    with pytest.raises(stretto.BadInputError, match="raises AssertionError: negative"):
        engine(-X)
    assert_same(engine(X), X)


def test_errors_name_the_submodule():
    code = """
        class Model(Module):
          def forward(self, x: Tensor) -> Tensor:
            return (getattr(self.head, "0")).forward(x, )
        class Sequential(Module):
          training : bool
        class Linear(Module):
          def forward(self, x: Tensor) -> Tensor:
            return torch.linear(x, self.weight)"""
    head = Instance("__torch__.Sequential", {"0": Instance("__torch__.Linear", {"weight": X})})
    with pytest.raises(stretto.BadInputError, match=r'"head.0" \(aten::linear\)'):
        stretto.load(module(code, head=head))(X.T)


def test_missing_operators_are_listed_together_but_not_those_never_reached():
    body = """
        if self.training:
          y = ops.mine.loss(x)
        else:
          y = ops.mine.first(x)
        return torch.second(y)"""
    with pytest.raises(stretto.UnsupportedError, match="2 unsupported operators: aten::second, mine::first;"):
        stretto.load(forward(body, training=False))


def test_an_operator_that_only_another_rank_needs_is_missed_only_then():
    body = """
        if torch.eq(torch.dim(x), 2):
          y = x
        else:
          y = ops.mine.other(x)
        return y"""
    engine = stretto.load(forward(body))
    assert_same(engine(X), X)
    with pytest.raises(stretto.UnsupportedError, match="mine::other"):
        engine(X[0])


def test_state_belongs_to_a_clone_until_it_is_reset():
    engine = stretto.load(FIXTURES / "torchscript-smoother.pt")
    with np.load(FIXTURES / "torchscript-smoother.npz") as arrays:
        inputs, outputs = arrays["inputs"], arrays["outputs"]
    for _ in range(2):
        for step, x in enumerate(inputs):
            np.testing.assert_allclose(engine(x), outputs[step], rtol=1e-5, atol=1e-6)
        engine.reset()
    engine(inputs[0])
    np.testing.assert_allclose(engine.clone()(inputs[0]), outputs[0], rtol=1e-5, atol=1e-6)
    np.testing.assert_allclose(engine(inputs[1]), outputs[1], rtol=1e-5, atol=1e-6)


def test_a_real_view_changes_its_shape_alone():
    body = """
        z = torch.view_as_complex(torch.clone(x))
        _0 = torch.unsqueeze_(torch.view_as_real(z), 0)
        return torch.real(z)"""
    assert_same(stretto.load(forward(body))(np.float32([[1, 2], [3, 4]])), np.float32([1, 3]))


def test_the_fields_of_a_percent_format():
    body = 'ops.prim.RaiseException(torch.percentFormat("{}", 1.5, 1.5, 1.5))\nreturn x'
    with pytest.raises(stretto.Error, match=r"raises 1 1\.500000 1\.500000E\+00"):
        stretto.load(forward(body.format("%d %f %E")))(X)
    with pytest.raises(stretto.Error, match="a field that TorchScript does not know"):
        stretto.load(forward(body.format("%d %f %.2f")))(X)
