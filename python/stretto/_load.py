"""Opens models."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

from stretto import _native
from stretto._engine import Engine
from stretto._errors import InvalidArgumentError
from stretto._from_torch import make_fallback
from stretto._operators import Adapter, Operator

_NOT_IN_ENGINE_FILES = (
    "backend",
    "threads",
    "plan_cache_capacity",
    "disabled_rules",
    "typical_shapes",
    "tune",
    "workspace_limit",
    "limits",
)


def backends() -> list[str]:
    """The names of the back ends that are usable on this machine."""
    return _native.backends()


def rules() -> list[str]:
    """The rewrite rules that the passes consist of, in the order in which they first run."""
    return _native.rules()


def load(
    path: str | os.PathLike[str] | bytes | bytearray | memoryview,
    backend: str = "cpu",
    precision: str | None = None,
    threads: int = 0,
    inputs: Iterable[str] | None = None,
    outputs: Iterable[str] | None = None,
    shapes: Mapping[str, Sequence[int | str | None]] | None = None,
    *,
    plan_cache_capacity: int | None = None,
    disabled_rules: Iterable[str] | None = None,
    dump_directory: str | os.PathLike[str] | None = None,
    operators: Mapping[str, Operator] | None = None,
    fallback: Literal["torch"] | None = None,
    signature: str | None = None,
    typical_shapes: Mapping[str, Sequence[int]] | None = None,
    tune: bool = False,
    workspace_limit: int | None = None,
    params: str | os.PathLike[str] | bytes | bytearray | memoryview | None = None,
    lod_outputs: bool = False,
    keep_f32: Iterable[str] | None = None,
    ranges: str | os.PathLike[str] | None = None,
    weights: Literal["int8", "int4"] | None = None,
    limits: Mapping[str, int] | None = None,
) -> Engine:
    """Opens a model; its content tells the format.

    Args:
        path: The model's file or folder, or its bytes. A file over 16 MiB stays mapped, and must not be written to.
        backend: One of `backends()` or `devices()`.
        precision: The type to compute in: "f32" by default, or what an engine file was saved with.
        threads: How many threads a run may use; 0 means the cores that affinity and the cgroup quota allow.
        inputs: Values at which to cut the graph, which become its inputs in this order.
        outputs: Values that become its outputs, in this order.
        shapes: Sizes to fix, by input. A size of None, -1 or a str is left free.
        plan_cache_capacity: How many sets of input shapes keep their plan.
        disabled_rules: Rewrite rules to switch off, by their names in `rules()`, or "all".
        dump_directory: A folder that receives the graph, as text and for Graphviz, after each rule that changes it.
        operators: Custom operators by "domain::Type", or by "Type" in the default domain.
        fallback: With "torch", the operators that Stretto lacks of a PyTorch model run in PyTorch.
        signature: Which of a SavedModel's signatures to run; "serving_default" by default.
        typical_shapes: Sizes, by input, for which the load compiles and checks a device's kernels. Others still run.
        tune: Whether the load times a device's candidate kernels at the typical shapes, and keeps the fastest.
        workspace_limit: The most bytes of device memory that one kernel of a vendor's library may work in.
        params: A Paddle program's parameters, as a path or bytes; by default they are looked for beside it.
        lod_outputs: Whether each output that has a LoD in Paddle gains an output "NAME.lod" of offsets.
        keep_f32: Layers that stay in float32, by name ("*" stands for any text) or by kind of operator. One that
            matches nothing is an error, unless it has "?" at its end.
        ranges: A file that `quantize` has saved, or a calibration cache of TensorRT's, by which layers run in int8.
        weights: Rounds the weights of matrix products and tables alone, which needs no data.
        limits: Bounds on what the model may cost: "memory" and "decompressed" in bytes, "load_ms", "run_ms", "nesting",
            "inlining", "folding" and "loop_iterations".

    Raises:
        InvalidModelError: The file is missing, damaged or not a model.
        UnsupportedError: The model or an option needs something that Stretto does not implement.
        LimitError: The model goes past one of the limits.
        InvalidArgumentError: An option is wrong.
    """
    options = _native.Options()

    def assign(name: str, value: object, expected: str) -> None:
        try:
            setattr(options, name, value)
        except TypeError:
            raise InvalidArgumentError(f"{name} must be {expected}, not {value!r}") from None

    assign("backend", backend, "a str")
    assign("threads", threads, "a count of threads")
    lists = {"inputs": inputs, "outputs": outputs, "disabled_rules": disabled_rules, "keep_f32": keep_f32}
    for name, names in lists.items():
        if names is not None:
            assign(name, _as_list(names), "a list of names")
    for name, sizes in (("shapes", shapes), ("typical_shapes", typical_shapes)):
        if sizes is not None:
            assign(name, _with_free_sizes(sizes), "a dict from input names to sequences of sizes")
    assign("tune", tune, "True or False")
    assign("lod_outputs", lod_outputs, "True or False")
    for name, value, expected in (
        ("precision", precision, "a str"),
        ("plan_cache_capacity", plan_cache_capacity, "a count of plans"),
        ("weights", weights, "a str"),
        ("signature", signature, "a str"),
        ("workspace_limit", workspace_limit, "a count of bytes"),
        ("limits", limits, "a dict from names of limits to whole numbers"),
    ):
        if value is not None:
            assign(name, value, expected)
    if dump_directory is not None:
        options.set_dump_directory(os.fsencode(dump_directory))
    if ranges is not None:
        if not isinstance(ranges, str | os.PathLike):
            raise InvalidArgumentError(f"ranges must be the path of a file, not {type(ranges).__name__}")
        options.set_ranges(os.fsencode(ranges))
    if params is not None:
        _set_params(options, params)

    adapters: list[object] = []
    for name, op in (operators or {}).items():
        if not isinstance(op, Operator):
            raise InvalidArgumentError(f'operator "{name}" must be a stretto.Operator, not {type(op).__name__}')
        adapters.append(Adapter(op))
        options.add_operator(name, adapters[-1])
    if fallback is not None:
        adapters.append(make_fallback(fallback))
        options.add_operator("*", adapters[-1])

    settings = {name: getattr(options, name) for name in _NOT_IN_ENGINE_FILES}
    if isinstance(path, bytes | bytearray | memoryview):
        return Engine(_native.load_memory(path, options), adapters, settings)
    if isinstance(path, str | os.PathLike):
        return Engine(_native.load(os.fsencode(path), options), adapters, settings)
    raise InvalidArgumentError(f"expected a model's path or its bytes, got {type(path).__name__}")


def _set_params(options: _native.Options, params: object) -> None:
    if isinstance(params, bytes | bytearray | memoryview):
        options.set_params_content(bytes(params))
    elif isinstance(params, str | os.PathLike):
        options.set_params(os.fsencode(params))
    else:
        raise InvalidArgumentError(f"params must be a path or bytes, not {type(params).__name__}")


def _as_list(names: Any) -> object:
    """A lone name stands for itself, not for its letters. What is not a collection is left for the caller to refuse."""
    if isinstance(names, str):
        return [names]
    return list(names) if isinstance(names, Iterable) else names


def _with_free_sizes(shapes: Any) -> object:
    """The shapes with -1 for each free size. What is not a dict of sequences is left for the caller to refuse."""
    if not isinstance(shapes, Mapping) or any(
        isinstance(s, str) or not isinstance(s, Iterable) for s in shapes.values()
    ):
        return shapes
    return {name: [-1 if isinstance(size, str | None) else size for size in shape] for name, shape in shapes.items()}
