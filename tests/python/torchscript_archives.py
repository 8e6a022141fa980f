"""Writes TorchScript archives without PyTorch: the code as text, and the attributes through Python's own pickler."""

import dataclasses
import io
import pickle
import textwrap
import zipfile

import numpy as np

STORAGES = {"float32": "Float", "float64": "Double", "int64": "Long", "int16": "Short", "bool": "Bool"}


@dataclasses.dataclass
class Saved:
    """A tensor: a window on a flat storage, whose place is counted in elements."""

    storage: np.ndarray
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int = 0
    device: str = "cpu"
    flags: tuple[dict[str, bool], ...] = ()  # the optional last argument of `_rebuild_tensor_v2`


@dataclasses.dataclass
class Instance:
    class_name: str
    attributes: dict


def plain(value) -> bytes:
    """The opcodes that leave the value on the stack."""
    file = io.BytesIO()
    pickler = pickle.Pickler(file, protocol=2)
    pickler.fast = True
    pickler.dump(value)
    return file.getvalue()[2:-1]


def named(qualified: str) -> bytes:
    return pickle.GLOBAL + "{}\n{}\n".format(*qualified.rsplit(".", 1)).encode()


def opcodes(value, storages: list[np.ndarray]) -> bytes:
    def several(values) -> bytes:
        return pickle.MARK + b"".join(item if isinstance(item, bytes) else opcodes(item, storages) for item in values)

    if isinstance(value, np.ndarray):
        value = Saved(value.ravel(), value.shape, tuple(stride // value.itemsize for stride in value.strides))
    if isinstance(value, Saved):
        if not any(value.storage is storage for storage in storages):
            storages.append(value.storage)
        key = next(str(i) for i, storage in enumerate(storages) if storage is value.storage)
        kind = named(f"torch.{STORAGES[value.storage.dtype.name]}Storage")
        storage = several(["storage", kind, key, value.device, value.storage.size]) + pickle.TUPLE + pickle.BINPERSID
        arguments = several([storage, value.offset, value.shape, value.strides, False, {}, *value.flags]) + pickle.TUPLE
        return named("torch._utils._rebuild_tensor_v2") + arguments + pickle.REDUCE
    if isinstance(value, Instance):
        made = named(value.class_name) + pickle.EMPTY_TUPLE + pickle.NEWOBJ
        return made + opcodes(value.attributes, storages) + pickle.BUILD
    if isinstance(value, dict):
        return pickle.EMPTY_DICT + several(part for item in value.items() for part in item) + pickle.SETITEMS
    return several(value) + pickle.TUPLE if isinstance(value, tuple) else plain(value)


def pickle_entries(name: str, value) -> dict[str, bytes]:
    storages: list[np.ndarray] = []
    entries = {f"{name}.pkl": pickle.PROTO + b"\2" + opcodes(value, storages) + pickle.STOP}
    return entries | {f"{name}/{key}": storage.tobytes() for key, storage in enumerate(storages)}


def module_entries(code: str, version: int = 10, constants: tuple = (), **attributes) -> dict[str, bytes]:
    """`code` defines the class `Model`, or is only the inside of it."""
    code = textwrap.dedent(code).strip()
    if "class Model" not in code:
        code = "class Model(Module):\n" + textwrap.indent(code, "  ")
    entries = {"version": b"%d\n" % version, "code/__torch__.py": code.encode()}
    return (
        entries
        | pickle_entries("data", Instance("__torch__.Model", attributes))
        | pickle_entries("constants", constants)
    )


def zipped(entries: dict[str, bytes], folder: str = "model/", compression: int = zipfile.ZIP_STORED) -> bytes:
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", compression) as archive:
        for name, content in entries.items():
            archive.writestr(folder + name, content)
    return file.getvalue()


def module(code: str, **options) -> bytes:
    return zipped(module_entries(code, **options))


def forward(body: str, signature: str = "(self, x: Tensor) -> Tensor", **options) -> bytes:
    return module(f"def forward{signature}:\n" + textwrap.indent(textwrap.dedent(body).strip(), "  "), **options)
