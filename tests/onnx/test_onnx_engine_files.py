"""ONNX's own node tests, which between them reach nearly every operator, give the same bits from an engine file."""

from pathlib import Path

import onnx
import pytest

import stretto
from test_onnx_node_suite import CASES, read_arrays, refusal


@pytest.mark.parametrize("name", sorted(name for name in CASES if not refusal(name)))
def test_saved_case(name, tmp_path):
    folder = Path(CASES[name].model_dir)
    inputs = read_arrays(folder / "test_data_set_0", "input")
    engine = stretto.load(onnx.load(folder / "model.onnx").SerializeToString())

    def outputs_of(engine: stretto.Engine) -> list[tuple]:
        outputs = engine.run({port.name: x for port, x in zip(engine.inputs, inputs, strict=True)})
        return [(key, y.dtype, y.shape, y.tobytes()) for key, y in outputs.items()]

    expected = outputs_of(engine)
    engine.save(tmp_path / "saved")
    # With another choice of rules, the imported graph is read instead of the fused one.
    for disabled in (None, ["fuse-embedding-bag"]):
        assert outputs_of(stretto.load(tmp_path / "saved", disabled_rules=disabled)) == expected
