"""ONNX's own node tests, which between them reach nearly every operator, still pass once they have been exported."""

from pathlib import Path

import onnx
import pytest
from onnx.backend.test.runner import Runner

import stretto
from export_cases import exported, outputs_of
from test_onnx_node_suite import CASES, ROUNDING_NOISE, read_arrays, refusal


@pytest.mark.parametrize("name", sorted(name for name in CASES.keys() - ROUNDING_NOISE if not refusal(name)))
def test_exported_case(name, tmp_path):
    case = CASES[name]
    inputs, expected = (read_arrays(Path(case.model_dir, "test_data_set_0"), role) for role in ("input", "output"))
    engine = stretto.load(onnx.load(Path(case.model_dir, "model.onnx")).SerializeToString())
    outputs_of(engine, *inputs)
    if name.startswith("test_bitcast") and "float" in name:
        with pytest.raises(stretto.UnsupportedError, match="cannot read the bits"):
            engine.export(tmp_path / "model.onnx")
        return
    exported(engine, tmp_path / "model.onnx")
    actual = outputs_of(stretto.load(tmp_path / "model.onnx"), *inputs)
    Runner.assert_similar_outputs(expected, actual, case.rtol, case.atol)
