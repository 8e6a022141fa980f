"""Resident memory over a million runs, on several threads, at changing shapes, with failures and reloads between."""

import contextlib
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import onnx

import stretto
from bench.varying_shapes import MemorySample, resident_mib

CALLERS = 4
RELOADS = 1000
RUNS_BETWEEN_RELOADS = 1000
SHAPES = 200  # more than the plan cache holds
ROWS = 50
# A gather that checks its indices, a product, a size that depends on data, and a branch.
MODEL = """<ir_version: 9, opset_import: ["" : 18]> soak (int64[n] ids) => (float[m, 16] y) {
    rows = Gather(table, ids)
    product = MatMul(rows, w)
    odd = Mod(ids, two)
    wanted = Cast <to = 9> (odd)
    kept = Compress <axis = 0> (product, wanted)
    count = Size(kept)
    any = Cast <to = 9> (count)
    y = If(any) <then_branch = some () => (float[m, 16] a) { a = Relu(kept) },
                 else_branch = none () => (float[m, 16] b) { b = Identity(kept) }>
}"""


def measure_soak() -> list[MemorySample]:
    """At each tenth of the runs. Every result is compared with NumPy's."""
    rng = np.random.default_rng(0)
    table, w = (rng.integers(-4, 5, shape).astype(np.float32) for shape in ((ROWS, 16), (16, 16)))
    model = onnx.parser.parse_model(MODEL)
    weights = {"table": table, "w": w, "two": np.array(2)}
    model.graph.initializer.extend(onnx.numpy_helper.from_array(array, name) for name, array in weights.items())
    inputs = [rng.integers(0, ROWS, size) for size in range(SHAPES)]
    expected = [np.maximum(table[ids[ids % 2 == 1]] @ w, 0) for ids in inputs]

    def call(engine: stretto.Engine, seed: int) -> None:
        own = engine.clone() if seed % 2 else engine
        with contextlib.suppress(stretto.BadInputError):
            own([ROWS])
        for size in np.random.default_rng(seed).integers(0, SHAPES, RUNS_BETWEEN_RELOADS // CALLERS):
            if not np.array_equal(own(inputs[size]), expected[size]):
                raise RuntimeError(f"a wrong result for {size} rows")

    samples = []
    with ThreadPoolExecutor(CALLERS) as pool:
        for reloads in range(1, RELOADS + 1):
            engine = stretto.load(model.SerializeToString(), threads=2)
            list(pool.map(partial(call, engine), range(reloads * CALLERS, (reloads + 1) * CALLERS)))
            if reloads % (RELOADS // 10) == 0:
                samples.append(MemorySample(reloads * RUNS_BETWEEN_RELOADS, resident_mib()))
    return samples
