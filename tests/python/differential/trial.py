"""Makes a graph from a seed, compares the ways to run it, and shrinks one on which they differ."""

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random

import numpy as np
import onnx

import stretto
from differential.graph import FREE_SIZES, Graph, fixed
from differential.layers import LAYERS, width
from differential.steps import STEPS

TOLERANCE = 1e-4
# Other orders of summation may round this many times worse than the reference, which sums in double.
NOISE_FACTOR = 50
LARGEST_TENSOR = 20_000
Feeds = dict[str, np.ndarray]
Runner = Callable[[Feeds], list[np.ndarray]]
Subject = Callable[[bytes], Runner]


@dataclass(frozen=True)
class Recipe:
    """Each step, and each further output, has a seed of its own, so that any can be left out."""

    seed: int
    steps: tuple[int, ...]
    outputs: tuple[int, ...]

    @staticmethod
    def of(seed: int) -> "Recipe":
        random = Random(seed)
        counts = random.randint(2, 10), random.choice([0, 0, 1, 2, 4])
        return Recipe(seed, *(tuple(random.getrandbits(32) for _ in range(count)) for count in counts))

    def smaller(self) -> Iterator["Recipe"]:
        for field, seeds in (("outputs", self.outputs), ("steps", self.steps)):
            yield from (replace(self, **{field: seeds[:i] + seeds[i + 1 :]}) for i in reversed(range(len(seeds))))

    def build(self, dtype: type[np.floating] = np.float32) -> tuple[onnx.ModelProto, list[Feeds]]:
        g = Graph(dtype)
        g.random.seed(self.seed)
        names = g.pick("NCHW", "NCHW", "NLC", "HNC", "NCW", "NC", "NHWC")
        free = g.pick(1, 0.6, 0)
        sizes = {name: size if g.chance(free) else fixed(size[0]) for name, size in FREE_SIZES.items()}
        x = g.input([sizes.get(name) or fixed(width(g)) for name in names])
        for seed in self.steps:
            g.random.seed(seed)
            start = x if g.chance(0.85) else g.pick(*g.values)
            for _ in range(10):
                y = g.pick(*(LAYERS if g.chance(0.5) else STEPS))(g, start)
                if y is not None and y.largest_count <= LARGEST_TENSOR:
                    x = y
                    break
            g.values = [value for value in g.values if value.largest_count <= LARGEST_TENSOR]
        outputs = [x, *(Random(seed).choice(g.values) for seed in self.outputs)]
        return g.model(list({value.name: value for value in outputs}.values())), g.feeds


def on_backend(backend: str, **options) -> Subject:
    def load(model: bytes) -> Runner:
        engine = stretto.load(model, backend=backend, **options)
        return lambda feeds: list(engine.run(feeds).values())

    return load


def through_export(model: bytes) -> Runner:
    import onnxruntime

    with tempfile.TemporaryDirectory() as folder:
        stretto.load(model).export(Path(folder, "model.onnx"))
        exported = Path(folder, "model.onnx").read_bytes()
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(exported, options)
    return lambda feeds: session.run(None, feeds)


UNOPTIMISED = on_backend("reference", disabled_rules="all", threads=1)


def largest(x: np.ndarray) -> float:
    return float(np.abs(x[np.isfinite(x)]).max(initial=0))


def differ(actual: np.ndarray, expected: np.ndarray, noise: float = 0) -> bool:
    allowed = TOLERANCE * max(largest(expected), 1) + NOISE_FACTOR * noise
    return actual.shape != expected.shape or not np.allclose(actual, expected, rtol=0, atol=allowed, equal_nan=True)


def fault_of(recipe: Recipe, subject: Subject, empty_cases: bool = True) -> str | None:
    """How the subject departs from the unoptimised reference, by more than the graph's own rounding explains."""
    model, cases = recipe.build()
    content = model.SerializeToString()
    try:
        reference, run = UNOPTIMISED(content), subject(content)
        for case, feeds in enumerate(cases):
            expected = reference(feeds)
            if not empty_cases and any(x.size == 0 for x in [*feeds.values(), *expected]):
                continue
            for index, actual in enumerate(run(feeds)):
                if not differ(actual, expected[index]):
                    continue
                wide_model, wide_cases = recipe.build(np.float64)
                exact = UNOPTIMISED(wide_model.SerializeToString())(wide_cases[case])[index]
                if differ(actual, expected[index], largest(exact - expected[index])):
                    return f"in case {case}, output {index} is\n{actual}\nand not\n{expected[index]}"
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return None


def check(seed: int, subject: Subject, empty_cases: bool = True) -> str | None:
    """Nothing, or the story of the smallest graph from this seed that still fails."""
    recipe = Recipe.of(seed)
    if fault_of(recipe, subject, empty_cases) is None:
        return None
    while smaller := next((each for each in recipe.smaller() if fault_of(each, subject, empty_cases)), None):
        recipe = smaller
    text = onnx.printer.to_text(recipe.build()[0].graph)
    lines = "\n".join(line if len(line) < 1500 else f"{line[:1500]} ..." for line in text.splitlines())
    with np.printoptions(threshold=12, edgeitems=2):
        return f"seed {seed}, shrunk to {recipe}: {fault_of(recipe, subject, empty_cases)}\n{lines}"
