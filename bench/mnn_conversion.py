"""Converts ONNX files for MNN, which reads only a format of its own."""

import subprocess
import sys
import tempfile
from pathlib import Path

import onnx

from bench.suite import models_directory

# The converter's Python wrapper installs a package and uploads a log, so this calls what it wraps.
CONVERTER = [sys.executable, "-c", "import sys, _tools; _tools.mnnconvert(sys.argv)", "-f", "ONNX"]


def spell_out_is_nan(graph: onnx.GraphProto) -> None:
    """MNN lacks IsNaN, which PyTorch's masked attention uses; x != x is the same."""
    for index, node in reversed(list(enumerate(graph.node))):
        if node.op_type == "IsNaN":
            equal = onnx.helper.make_node("Equal", [node.input[0]] * 2, [f"{node.output[0]}_is_number"])
            node.op_type, node.input[0] = "Not", equal.output[0]
            graph.node.insert(index, equal)


def convert_for_mnn(source: Path) -> Path:
    """MNN's file for a model, made once."""
    target = models_directory() / f"{source.stem}.mnn"
    if target.exists() and target.stat().st_mtime >= source.stat().st_mtime:
        return target
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        model = onnx.load(source)
        spell_out_is_nan(model.graph)
        onnx.save(model, Path(folder, "in.onnx"))
        command = [*CONVERTER, "--modelFile", "in.onnx", "--MNNModel", "out.mnn"]
        log = subprocess.run(command, check=False, capture_output=True, text=True, cwd=folder)
        if not Path(folder, "out.mnn").exists():
            last_lines = (log.stdout + log.stderr).splitlines()[-2:]
            raise RuntimeError(f"MNN cannot convert {source.name}: {' '.join(map(str.strip, last_lines))}")
        return Path(folder, "out.mnn").replace(target)
