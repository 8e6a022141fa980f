"""Turns the cases of aten_cases.py into saved models, with what PyTorch computes for them."""

import io
import json
import re
import zipfile
from dataclasses import dataclass

import numpy as np

from aten_cases import make_tensors

NAMES = list(make_tensors(0))
# The largest difference, over the largest expected magnitude.
TOLERANCES = {np.float16: 2e-3, np.float32: 2e-5, np.float64: 1e-6}


@dataclass
class Sample:
    inputs: dict[str, np.ndarray]
    expected: list[np.ndarray]
    has_list: bool = False  # A script must be told its inputs' shapes to know how many outputs a list makes.


@dataclass
class Saved:
    """A model, the outputs that belong to one case (None for all), and samples for them."""

    archive: bytes
    outputs: list[str] | None
    samples: list[Sample]


def unmarked(case: str) -> str:
    return re.sub(r"^(script|export|whole): ", "", case)


def parameters_of(code: str) -> list[str]:
    return [name for name in NAMES if re.search(rf"(?<![\w.']){name}(?![\w=(])", code)]


def source_of(code: str, parameters: list[str]) -> str:
    code = re.sub(r"(?<![\w.])(aten|prim|prims|torchvision)\.", r"torch.ops.\1.", code.split("  #")[0])
    *statements, result = code.split("; ")
    return "\n    ".join([f"def forward({', '.join(parameters)}):", *statements, f"return {result}\n"])


def function_of(code: str, parameters: list[str]):
    import torch

    scope = {"torch": torch, "List": list}
    exec(source_of(code, parameters), scope)
    return scope["forward"]


def leaves(result) -> list:
    """A list of sizes is one output."""
    is_nest = isinstance(result, tuple) or (isinstance(result, list) and not isinstance(result[0], int))
    return [leaf for part in result for leaf in leaves(part)] if is_nest else [result]


def sample(function, parameters: list[str], seed: int) -> Sample:
    import torch

    inputs = {name: tensor for name, tensor in make_tensors(seed).items() if name in parameters}
    with torch.no_grad():
        result = function(*(torch.tensor(inputs[name]) for name in parameters))
    has_list = any(isinstance(part, list) for part in (result if isinstance(result, tuple) else [result]))
    return Sample(inputs, [np.asarray(leaf) for leaf in leaves(result)], has_list)


def scripted(case: str) -> Saved:
    """One engine serves all the samples, whose shapes differ."""
    import torch

    def compiled(code):
        unit = torch._C.CompilationUnit()
        unit.define(source_of(code, parameters), {"torch": torch}.get)
        return unit.find_function("forward")

    code, _, stand_in = unmarked(case).partition(" => ")
    parameters = parameters_of(code) or ["x"]
    reference = compiled(stand_in or code) if case.startswith("script: ") else function_of(code, parameters)
    with torch.jit.optimized_execution(False):
        samples = [sample(reference, parameters, seed) for seed in (1, 2)]
    return Saved(compiled(code).save_to_buffer(), None, samples)


def without_positions(archive: bytes) -> bytes:
    """As PyTorch wrote it up to 2.5, where only its name tells which parameter an argument is for."""
    result = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(archive)) as old, zipfile.ZipFile(result, "w") as new:
        for name in old.namelist():
            content = old.read(name)
            if name.endswith("model.json"):
                content = json.dumps(json.loads(content, object_hook=lambda d: {k: d[k] for k in d if k != "kind"}))
            new.writestr(name, content)
    return result.getvalue()


def exported(cases: list[str], decomposed: bool) -> dict[str, Saved]:
    """All the cases share one program, since an export is slow. Each is cut out by its outputs."""
    import torch

    parameters = [name for name in NAMES if any(name in parameters_of(case) for case in cases)] or ["x"]
    functions = [function_of(unmarked(case), parameters) for case in cases]

    class Module(torch.nn.Module):
        def forward(self, tensors):
            return {f"case{i}": leaves(function(**tensors)) for i, function in enumerate(functions)}

    tensors = make_tensors(3)
    with torch.no_grad():
        program = torch.export.export(Module(), ({name: torch.tensor(tensors[name]) for name in parameters},))
    file = io.BytesIO()
    torch.export.save(program.run_decompositions() if decomposed else program, file)
    archive = file.getvalue() if decomposed else without_positions(file.getvalue())
    saved = {}
    for i, (case, function) in enumerate(zip(cases, functions, strict=True)):
        own = sample(function, parameters, 3)
        own.inputs = {f"tensors_{name}": tensor for name, tensor in own.inputs.items()}
        saved[case] = Saved(archive, [f"case{i}.{k}" for k in range(len(own.expected))], [own])
    return saved


def assert_agrees(actual: np.ndarray, expected: np.ndarray) -> None:
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if expected.dtype.kind == "f":
        scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
        np.testing.assert_allclose(actual, expected, rtol=0, atol=TOLERANCES[expected.dtype.type] * float(scale))
    else:
        np.testing.assert_array_equal(actual, expected)


def check(saved: Saved) -> None:
    import stretto

    engine = None
    for own in saved.samples:
        shapes = {name: x.shape for name, x in own.inputs.items()} if own.has_list and not saved.outputs else None
        if engine is None or shapes:
            engine = stretto.load(saved.archive, outputs=saved.outputs, shapes=shapes, threads=1)
        results = engine.run({port.name: own.inputs[port.name] for port in engine.inputs})
        assert len(results) == len(own.expected)
        for actual, expected in zip(results.values(), own.expected, strict=True):
            assert_agrees(actual, expected)
