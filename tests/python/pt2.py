"""Writes small .pt2 archives without PyTorch, in the layouts of its different versions."""

import io
import json
import zipfile

import numpy as np

FLOAT32 = 7


def tensor(name: str) -> dict:
    return {"as_tensor": {"name": name}}


def meta(*sizes) -> dict:
    """A float32 tensor. A size is a number or a formula."""
    return {
        "dtype": FLOAT32,
        "sizes": [{"as_expr": {"expr_str": size}} if isinstance(size, str) else {"as_int": size} for size in sizes],
    }


def node(target: str, output: str, module: str = "", **inputs) -> dict:
    """An input is the name of a tensor, or an argument as the schema has it."""
    return {
        "target": f"torch.ops.{target}",
        "inputs": [{"name": key, "arg": tensor(arg) if isinstance(arg, str) else arg} for key, arg in inputs.items()],
        "outputs": [tensor(output)],
        "metadata": {"nn_module_stack": f"L__self__,,Model;L__self__{module},{module},Layer"} if module else {},
    }


def program(nodes: list[dict], values: dict, inputs: list[str], outputs: list[str], buffers=(), **rest) -> dict:
    """Each buffer's input is named as the buffer is."""
    specs = [{"buffer": {"arg": {"name": name}, "buffer_name": name}} for name in buffers]
    graph = {"inputs": [tensor(name) for name in [*buffers, *inputs]], "outputs": [tensor(name) for name in outputs]}
    signature = {
        "input_specs": specs + [{"user_input": {"arg": tensor(name)}} for name in inputs],
        "output_specs": [{"user_output": {"arg": tensor(name)}} for name in outputs],
    }
    return {"graph_module": {"graph": graph | {"nodes": nodes, "tensor_values": values}, "signature": signature}} | rest


def zipped(files: dict[str, bytes | str]) -> bytes:
    result = io.BytesIO()
    with zipfile.ZipFile(result, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return result.getvalue()


def unzipped(content: bytes) -> dict[str, bytes]:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def package(model: dict | str, **weights: np.ndarray) -> bytes:
    """The layout of PyTorch 2.9 and later."""
    files = {"archive_format": "pt2", "models/model.json": model if isinstance(model, str) else json.dumps(model)}
    config = {}
    for name, array in weights.items():
        strides = [{"as_int": stride // array.itemsize} for stride in array.strides]
        layout = meta(*array.shape) | {"strides": strides, "storage_offset": {"as_int": 0}}
        config[name] = {"path_name": name, "use_pickle": False, "tensor_meta": layout}
        files[f"data/weights/{name}"] = array.tobytes()
    files["data/weights/model_weights_config.json"] = json.dumps({"config": config})
    return zipped({f"archive/{name}": content for name, content in files.items()})


def as_in_2_1(part: dict) -> dict:
    """One object of the JSON: unions list their unset members too, and the signature is a few maps."""
    if "input_specs" in part:
        specs = [(kind, spec) for choice in part["input_specs"] for kind, spec in choice.items()]
        maps = {
            f"inputs_to_{wanted}s": {
                spec["arg"]["name"]: spec[f"{kind}_name"] for kind, spec in specs if kind == wanted
            }
            for wanted in ("parameter", "buffer")
        }
        return maps | {"buffers_to_mutate": {}}
    if "strides" in part:
        return {"meta": part}
    if part.get("as_float") == "-Infinity":
        part = {"as_float": -np.inf}
    if len(part) == 1 and next(iter(part)).startswith("as_"):
        return {"as_bool": None} | part
    return {key: value for key, value in part.items() if key not in ("kind", "module_call_graph", "schema_version")}


def older_layouts(archive: bytes, weights: bytes) -> dict[str, bytes]:
    """The same program, laid out as other versions do it. `weights` is what torch.save makes of the state dict."""
    text = next(content for name, content in unzipped(archive).items() if name.endswith("models/model.json"))
    oldest = json.dumps(json.loads(text, object_hook=as_in_2_1))
    program_name = "serialized_exported_program.json"
    return {
        "2.8": zipped({"m/archive_format": "pt2", "m/models/model.json": text, "m/data/weights/model.pt": weights}),
        "2.3": zipped({program_name: text, "serialized_state_dict.pt": weights, "serialized_constants.pt": b""}),
        "2.1": zipped({program_name: oldest, "serialized_state_dict.json": weights}),
    }
