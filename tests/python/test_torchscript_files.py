"""TorchScript archives of every age and packing open, and damaged or hostile ones give errors."""

import contextlib
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest

import stretto
from support import assert_same
from torchscript_archives import Instance, Saved, forward, module, module_entries, named, pickle_entries, plain, zipped

X = np.float32([[1, 2, 3], [4, 5, 6]])
WEIGHT = np.float32([10, 20, 30])
SCALE = "def forward(self, x: Tensor) -> Tensor:\n  return torch.mul(x, self.weight)"
EXPECTED_ERRORS = (
    stretto.InvalidModelError,
    stretto.UnsupportedError,
    stretto.BadInputError,
    stretto.InvalidArgumentError,
    stretto.LimitError,
)


def saved_weight(weight) -> np.ndarray:
    return stretto.load(forward("return self.weight", weight=weight))(X)


@pytest.mark.parametrize("folder", ["", "model/", "./a b/ü/"])
@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_repacked_archives(folder, compression):
    entries = module_entries(SCALE, weight=WEIGHT) | {"code/": b""}
    assert_same(stretto.load(zipped(entries, folder, compression))(X), X * WEIGHT)


def test_zip64(monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 1)
    content = module(SCALE, weight=WEIGHT)
    assert b"PK\6\6" in content
    assert_same(stretto.load(content)(X), X * WEIGHT)


def test_the_code_of_pytorch_1_3():
    code = """
        op_version_set = 1
        import __torch__.other
        class Model(Module):
          __parameters__ = []
          __annotations__ = []
          __annotations__["0"] = __torch__.Layer
          def forward(self: __torch__.Model,
            input: Tensor) -> Tensor:
            weight = ops.prim.unchecked_unwrap_optional(getattr(self, "0").weight)
            _0 = ops.prim.NumToTensor(torch.size(input, 1))
            _1 = torch.slice(torch.add(input, weight, alpha=1), 1, 0, 9223372036854775807, 1)
            return torch.view(_1, [-1, int(torch.div(_0, CONSTANTS.c0)), 2])
        class Layer(Module):
          weight : Optional[Tensor]"""
    layer = {"0": Instance("__torch__.Layer", {"weight": WEIGHT})}
    engine = stretto.load(module(code, version=1, constants=(np.array(2),), **layer))
    assert_same(engine(X), (X + WEIGHT).reshape(3, 1, 2))


@pytest.mark.parametrize(
    ("call", "version", "expected"),
    [
        ("torch.div(x, 2)", 3, np.int64([-3, 3])),
        ("torch.div(x, 2)", 4, np.float32([-3.5, 3.5])),
        ("torch.full([1], 7, dtype=None)", 4, np.float32([7])),
        ("torch.full([1], 7, dtype=None)", 5, np.int64([7])),
        ("torch.linspace(0, 99, None)", 7, np.arange(100, dtype=np.float32)),
    ],
)
def test_operators_keep_the_meaning_that_they_had(call, version, expected):
    assert_same(stretto.load(forward(f"return {call}", version=version))(np.int64([-7, 7])), expected)


def test_windows_on_a_storage_saved_from_a_gpu():
    storage = np.arange(12, dtype=np.int16)
    assert_same(saved_weight(Saved(storage, (2, 3), (3, 1), 6, "cuda:1")), storage.reshape(4, 3)[2:])
    assert_same(saved_weight(Saved(storage, (3, 2), (1, 6), 1, "cuda:0")), storage.reshape(2, 6).T[1:4])
    assert_same(saved_weight(Saved(storage, (2, 2), (0, 5))), np.int16([[0, 5], [0, 5]]))


def test_a_lazily_negated_view_is_refused():
    with pytest.raises(stretto.Error, match="lazily negated"):
        saved_weight(Saved(np.ones(2, np.float32), (2,), (1,), flags=({"neg": True},)))


def test_big_endian_weights():
    entries = module_entries(SCALE, weight=WEIGHT.astype(">f4")) | {"byteorder": b"big"}
    assert_same(stretto.load(zipped(entries))(X), X * WEIGHT)


@pytest.mark.parametrize(
    ("window", "message"),
    [
        (((4,), (1,)), "reaches past"),
        (((2,), (1,), 2), "reaches past"),
        (((2,), (-1,), 2), "strides"),
        (((2, 2), (1,)), "strides"),
        (((2**20, 2**20), (0, 0)), "far larger"),
        (((3, 3), (2**62, 2**62)), "weight"),
    ],
)
def test_a_window_must_fit_its_storage(window, message):
    with pytest.raises(stretto.Error, match=message):
        saved_weight(Saved(WEIGHT, *window))


@pytest.mark.usefixtures("workspace")
def test_a_pickle_runs_nothing():
    call = named("os.mkdir") + plain(("made",)) + pickle.REDUCE
    assert_same(stretto.load(module(SCALE, weight=WEIGHT, unused=call))(X), X * WEIGHT)
    with pytest.raises(stretto.UnsupportedError, match='"weight", which is saved as os.mkdir'):
        stretto.load(module(SCALE, weight=call))(X)
    assert not any(Path().iterdir())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"weight": WEIGHT}, "a state dict"),
        (Instance("torchvision.models.resnet.ResNet", {"training": False}), "pickled nn.Module.*ResNet"),
        ({"epoch": 3, "model": {"weight": WEIGHT}}, "a checkpoint"),
    ],
)
def test_files_of_torch_save_show_how_to_export(content, message):
    with pytest.raises(stretto.InvalidModelError, match=f"{message}.*holds no graph.*torch.export.save"):
        stretto.load(zipped(pickle_entries("data", content)))


def test_the_layout_before_pytorch_1_3_is_named(corpus):
    with pytest.raises(stretto.UnsupportedError, match="PyTorch 1.2 or older.*torch.jit.save"):
        stretto.load(corpus / "odd/legacy-torchscript.pth")


def test_a_cut_download_is_named(corpus):
    content = (corpus / "torchscript/mtcnn-pnet/PNet.pth").read_bytes()
    with pytest.raises(stretto.InvalidModelError, match="cut short"):
        stretto.load(content[: len(content) // 2])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": b"11"}, "version 11"),
        ({"data/0": None}, 'lacks "data/0"'),
        ({"code/__torch__.py": None}, "lacks the code"),
        ({"code/__torch__.py": b"class Model(Module):\n  def forward(self:\n"}, r"code/__torch__.py.*line \d"),
        ({"code/__torch__.py": b"class Model(Module):\n  def encode(self):\n    pass"}, 'no forward.*"encode"'),
        ({"data.pkl": b"\x80\x02]q\x00h\x00a"}, "ends too soon"),
        ({"constants.pkl": b"\x80\x02]q\x00h\x00a."}, "nest more than"),
    ],
)
def test_what_is_wrong_with_an_archive_is_named(change, message):
    entries = module_entries(SCALE, weight=WEIGHT) | change
    with pytest.raises(stretto.Error, match=message):
        stretto.load(zipped({name: content for name, content in entries.items() if content is not None}))


def test_damage_anywhere_gives_an_error_or_a_result():
    body = """
        def forward(self, x: Tensor) -> List[Tensor]:
          _0 = annotate(List[Tensor], [])
          for i in range(torch.size(x, 0)):
            _1 = torch.append(_0, torch.mul(torch.select(x, 0, i), self.weight))
          if bool(torch.gt(torch.sum(x), 1.5)):
            y, self.name = torch.stack(_0), torch.format("{}\\n", {1: 2}[1])
          else:
            y = x
          return [y]"""
    entries = module_entries(body, weight=WEIGHT, name="")
    assert_same(stretto.load(zipped(entries))(X), X * WEIGHT)

    def damaged(content: bytes):
        for position in range(len(content)):
            yield content[:position]
            for byte in (content[position] ^ 1, 0xFF):
                yield content[:position] + bytes([byte]) + content[position + 1 :]

    archives = list(damaged(zipped(entries, compression=zipfile.ZIP_DEFLATED)))
    for name in ("data.pkl", "code/__torch__.py"):
        archives += [zipped(entries | {name: content}) for content in damaged(entries[name])]
    for archive in archives:
        with contextlib.suppress(*EXPECTED_ERRORS):
            stretto.load(archive, threads=1)(X)


@pytest.mark.parametrize(
    "body",
    [
        "while True:\n  pass",
        "y = (self).forward(x, )",
        "y = [x]\nwhile True:\n  y = torch.add(y, y)",
        'y = "ab"\nwhile True:\n  y = torch.add(y, y)',
        "y = (x,)\nfor i in range(200000):\n  y = (y, y)\nz = str(y)",
        "y = [1]\nz = torch.append(y, y)\nz = torch.eq(y, y)",
        "y = torch.mul([x], 9223372036854775807)",
        "y = " + "[" * 100000 + "]" * 100000,
        "y = (x)" + ".a" * 100000,
        "".join("  " * depth + "if True:\n" for depth in range(1000)) + "  " * 1000 + "pass",
    ],
    ids=range(10),
)
def test_endless_code_meets_a_limit(body):
    with pytest.raises(stretto.LimitError):
        stretto.load(forward(body + "\nreturn x"))


LONG_STRING = 'y = "ab"\nfor i in range(15):\n  y = torch.add(y, y)\n'


@pytest.mark.parametrize(
    "body",
    [
        "z = torch.mul([y], 4000)",
        "z = [y]\nfor i in range(4000):\n  _0 = torch.append(z, y)",
        "z = [y]\nfor i in range(12):\n  z = torch.add(z, z)",
        "z = {0: y}\nfor i in range(4000):\n  _0 = torch.values(z)",
        'z = torch.strip(torch.upper(y), torch.add(y, "AB"))',
    ],
    ids=range(5),
)
def test_work_on_long_strings_counts_towards_the_limit(body):
    limits = {"inlining": 50_000}
    assert_same(stretto.load(forward(LONG_STRING + "return x"), limits=limits)(X), X)
    with pytest.raises(stretto.LimitError, match="does not end within"):
        stretto.load(forward(LONG_STRING + body + "\nreturn x"), limits=limits)


def test_chains_within_brackets_add_up_to_their_depth():
    chain = "(" * 10 + "x" + (")" + ".a" * 100) * 10
    with pytest.raises(stretto.LimitError, match="nested more than"):
        stretto.load(forward(f"if False:\n  y = {chain}\nreturn x"))


def test_a_tensor_has_a_bounded_rank():
    with pytest.raises(stretto.LimitError, match="more than 256 axes"):
        stretto.load(forward("return torch.zeros(torch.mul([1], 300))"))(X)


def test_the_time_limit_holds_for_very_many_inputs():
    with pytest.raises(stretto.LimitError, match="load_ms"):
        stretto.load(forward("return x[300000]", "(self, x: List[Tensor]) -> Tensor"), limits={"load_ms": 1000})


@pytest.mark.parametrize("value", ["[x, k=x]", "(x, k=x)", "{(k=1): 2}"])
def test_only_a_call_has_keywords(value):
    with pytest.raises(stretto.InvalidModelError, match='"=" is not expected here'):
        stretto.load(forward(f"y = {value}\nreturn x"))
