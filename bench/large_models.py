"""How the time and memory to the first result grow with a model's nodes and with its weights."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from bench.engines import Workload
from bench.isolation import isolated
from bench.race import REFERENCE
from bench.startup import Startup, start_once

NODES_IN_A_BLOCK = 5


@dataclass(frozen=True)
class Network:
    """Residual blocks of a product, a bias, an activation and a norm."""

    name: str
    blocks: int
    width: int

    def save(self, path: Path) -> None:
        rng = np.random.default_rng(0)
        nodes, weights = [], []
        for i in range(self.blocks):
            for name, shape in ((f"w{i}", (self.width, self.width)), (f"b{i}", (self.width,))):
                weights.append(numpy_helper.from_array((rng.random(shape, np.float32) - 0.5) / self.width, name))
            nodes += [
                helper.make_node("MatMul", [f"x{i}", f"w{i}"], [f"product{i}"]),
                helper.make_node("Add", [f"product{i}", f"b{i}"], [f"shifted{i}"]),
                helper.make_node("Tanh", [f"shifted{i}"], [f"bent{i}"]),
                helper.make_node("Add", [f"bent{i}", f"x{i}"], [f"sum{i}"]),
                helper.make_node("LayerNormalization", [f"sum{i}", "gain"], [f"x{i + 1}"]),
            ]
        weights.append(numpy_helper.from_array(np.ones(self.width, np.float32), "gain"))
        first, last = (
            [helper.make_tensor_value_info(f"x{i}", onnx.TensorProto.FLOAT, ["n", self.width])]
            for i in (0, self.blocks)
        )
        model = helper.make_model(helper.make_graph(nodes, "blocks", first, last), ir_version=9)
        model.opset_import[0].version = 18
        model.graph.initializer.extend(weights)
        onnx.save(model, path, save_as_external_data=True, location="weights")


NETWORKS = (
    Network("10,000 nodes", 10_000 // NODES_IN_A_BLOCK, 8),
    Network("100,000 nodes", 100_000 // NODES_IN_A_BLOCK, 8),
    Network("0.27 GB", 4, 4096),
    Network("2.7 GB", 40, 4096),
)


def measure_large_models() -> list[Startup]:
    """One fresh process each, on one thread."""
    starts = []
    for network in NETWORKS:
        with tempfile.TemporaryDirectory() as folder:
            feeds = {"x0": np.random.default_rng(0).random((8, network.width), np.float32)}
            workload = Workload(network.name, Path(folder, "model.onnx"), feeds)
            isolated(network.save, workload.path)
            starts += [Startup(network.name, x, *isolated(start_once, x, workload, 1)) for x in (REFERENCE, "stretto")]
    return starts
