"""Every operator in the ATen table agrees with PyTorch: scripted, exported, and exported and decomposed."""

import functools
import io
import re
import zipfile
from pathlib import Path

import pytest
import torch
import torchvision  # noqa: F401 (it registers its operators)

import stretto
from aten_cases import CASES
from aten_models import check, exported, scripted

pytestmark = pytest.mark.filterwarnings("ignore")

ALL = [case for cases in CASES.values() for case in cases]
TABLE = Path(__file__).parents[2] / "src/formats/torch/aten/operators"

# What old files say, as a change to the code that today's PyTorch saves for a case.
OLD_SPELLINGS = [
    ("script: aten.size(x)", r"torch\.size\(", "ops.prim.shape("),
    (
        "script: aten.ScalarImplicit(s)",
        r"annotate\(number, s\)|torch\.ScalarImplicit\(s\)",
        "ops.prim.ImplicitTensorToNum(s)",
    ),
    ("aten.grid_sampler(image, grid, 0, 0, True)", r", True\)", ")"),
    ("aten.linspace(0, 1, 100)", r", 100", ""),
    ("aten.sum(x, [1], True, dtype=torch.float64)", "dtype=", ""),
    ("aten.add(x, y, alpha=2)", "alpha=", ""),
]

TRAINING = [
    "aten.dropout(x, 0.5, True)",
    "aten.native_dropout(x, 0.5, True)",
    "aten.rrelu(x, 0.1, 0.2, True)",
    "aten.batch_norm(image, None, None, b4, p4, True, 0.1, 1e-5, True)",
    "aten._native_batch_norm_legit_functional(image, None, None, b4, p4, True, 0.1, 1e-5)",
    "aten.scaled_dot_product_attention(q, key, value, None, 0.5)",
]


def cases_without(*marks: str) -> list[tuple[str, str]]:
    return [(family, case) for family, cases in CASES.items() for case in cases if not case.startswith(marks)]


@functools.cache
def exported_family(family: str, decomposed: bool):
    marks = ("script:", "whole:") if decomposed else ("script:",)
    return exported([case for case in CASES[family] if not case.startswith(marks)], decomposed)


@pytest.mark.parametrize("case", [case for _, case in cases_without("export:")])
def test_scripted(case):
    check(scripted(case))


@pytest.mark.parametrize(("family", "case"), cases_without("script:"))
def test_exported(family, case):
    check(exported_family(family, False)[case])


@pytest.mark.parametrize(("family", "case"), cases_without("script:", "whole:"))
def test_decomposed(family, case):
    check(exported_family(family, True)[case])


@pytest.mark.parametrize(("case", "pattern", "replacement"), OLD_SPELLINGS)
def test_old_spellings(case, pattern, replacement):
    saved = scripted(case)
    result, changes = io.BytesIO(), 0
    with zipfile.ZipFile(io.BytesIO(saved.archive)) as new, zipfile.ZipFile(result, "w") as old:
        for name in new.namelist():
            content = new.read(name)
            if name.endswith(".py"):
                content, count = re.subn(pattern, replacement, content.decode())
                changes += count
            old.writestr(name, content)
    assert changes == 1
    saved.archive = result.getvalue()
    check(saved)


@pytest.mark.parametrize("case", TRAINING)
def test_training_is_refused(case):
    with pytest.raises(stretto.UnsupportedError, match=r"training mode; call model.eval\(\)"):
        check(scripted(case))


def test_random_operators_are_listed():
    with pytest.raises(
        stretto.UnsupportedError, match=r'bernoulli \(random\), aten::randn_like \(random\).*fallback="torch"'
    ):
        check(scripted("aten.randn_like(x) + aten.bernoulli(unit.abs())"))


def test_choice_between_sizes():
    class Module(torch.nn.Module):
        def forward(self, x):
            return x + torch.sym_ite(x.size(0) > 3, x.size(0), x.size(1))

    free = ({0: torch.export.Dim("a"), 1: torch.export.Dim("b")},)
    file = io.BytesIO()
    torch.export.save(torch.export.export(Module(), (torch.zeros(5, 7),), dynamic_shapes=free), file)
    engine = stretto.load(file.getvalue())
    assert [engine(torch.zeros(rows, 9).numpy())[0, 0] for rows in (4, 2)] == [4, 9]


def test_every_operator_has_a_case():
    listed = set()
    for file in TABLE.glob("*.cc"):
        entries = re.sub(r'"\s+"', "", file.read_text().partition("kOperators =")[2])
        for names in re.findall(r'\{"([\w:|]+)\(', entries):
            listed |= {name.replace("::", ".") if "::" in name else f"aten.{name}" for name in names.split("|")}
    called = set(re.findall(r"\w+\.\w+(?=\()", "\n".join([*ALL, Path(__file__).read_text()])))
    assert len(listed) > 500
    assert {name for name in listed if not called & {name, f"{name}_"}} == set()
