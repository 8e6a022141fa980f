"""Stretto behind ONNX's standard backend interface, `onnx.backend.base`. This module needs the `onnx` package."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.backend import base

import stretto


class BackendRep(base.BackendRep):
    """A loaded model."""

    def __init__(self, engine: stretto.Engine) -> None:
        self.engine = engine

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes one array, a sequence in the model's order or a dict. The outputs can be indexed by name too."""
        if isinstance(inputs, np.ndarray | np.generic):
            inputs = [inputs]
        if not isinstance(inputs, Mapping):
            names = [port.name for port in self.engine.inputs]
            if len(inputs) != len(names):
                raise stretto.BadInputError(f"got {len(inputs)} arrays for the inputs {names}")
            inputs = dict(zip(names, inputs, strict=True))
        results = self.engine.run(inputs)
        names = [port.name for port in self.engine.outputs]
        return base.namedtupledict("Outputs", names)(*(results[name] for name in names))


class Backend(base.Backend):
    """Other keyword arguments are those of `stretto.load`."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0].lower() in stretto.backends()

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        try:
            cls.prepare(model, device, **kwargs)
        except stretto.UnsupportedError:
            return False
        return True

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> BackendRep:
        # ONNX's test runner passes its tolerances to every backend.
        options = {key: value for key, value in kwargs.items() if key not in ("rtol", "atol")}
        options.setdefault("backend", device.lower().removesuffix(":0"))
        return BackendRep(stretto.load(model.SerializeToString(), **options))

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Runs one node, in the opset `opset_version` or else the newest, on an array for each input that it names."""
        if not isinstance(inputs, Mapping):
            inputs = dict(zip(filter(None, node.input), inputs, strict=True))
        arrays = {name: np.asarray(value) for name, value in inputs.items()}
        graph = onnx.helper.make_graph(
            [node],
            node.op_type,
            [
                onnx.helper.make_tensor_value_info(name, onnx.helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
                for name, array in arrays.items()
            ],
            [onnx.helper.make_empty_tensor_value_info(name) for name in node.output if name],
        )
        opset = onnx.helper.make_opsetid("", kwargs.pop("opset_version", onnx.defs.onnx_opset_version()))
        return cls.prepare(onnx.helper.make_model(graph, opset_imports=[opset]), device, **kwargs).run(arrays)


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
