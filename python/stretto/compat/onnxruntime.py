"""ONNX Runtime's Python interface over Stretto: `import stretto.compat.onnxruntime as onnxruntime`."""

import copy
import os
import threading
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NoReturn, TypeAlias

import stretto
from stretto import _native
from stretto._arrays import Array
from stretto.compat._onnx_header import ModelMetadata, Size, read_header

__all__ = [
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "RunOptions",
    "SessionOptions",
    "get_available_providers",
    "get_device",
    "set_default_logger_severity",
]

_Settings: TypeAlias = Mapping[str, Any]
_Providers: TypeAlias = Sequence[str | tuple[str, _Settings]]

_CPU = "CPUExecutionProvider"
_TENSORRT = "TensorrtExecutionProvider"
_BACKENDS = {_TENSORRT: "cuda", "CUDAExecutionProvider": "cuda", "DnnlExecutionProvider": "onednn", _CPU: "cpu"}
_TYPE_NAMES = {"float32": "float", "float64": "double"}


class GraphOptimizationLevel(IntEnum):
    """The first runs no rewrite rule, and the others run all."""

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


@dataclass(slots=True)
class SessionOptions:
    intra_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL

    # A session refuses these, since the file that they promise would not appear.
    enable_profiling: bool = False
    optimized_model_filepath: str = ""

    # These tune ONNX Runtime's own parts, and are only recorded.
    inter_op_num_threads: int = 0
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    profile_file_prefix: str = "onnxruntime_profile_"

    _entries: dict[str, str] = field(default_factory=dict, init=False)
    _fixed_sizes: dict[str, int] = field(default_factory=dict, init=False)

    def add_free_dimension_override_by_name(self, name: str, size: int, /) -> None:
        self._fixed_sizes[name] = size

    def add_session_config_entry(self, key: str, value: str, /) -> None:
        """Only recorded."""
        self._entries[key] = value

    def get_session_config_entry(self, key: str, /) -> str:
        if key not in self._entries:
            raise RuntimeError(f"the session options have no entry {key!r}")
        return self._entries[key]

    def register_custom_ops_library(self, path: str, /) -> NoReturn:
        raise stretto.UnsupportedError(f"{path} is for ONNX Runtime alone; give the session `operators` instead")


@dataclass(slots=True)
class RunOptions:
    """`terminate` stops the runs that were given these options, and refuses more. The others are only recorded."""

    _runs: set["_native.StopFlag"] = field(default_factory=set, init=False, repr=False, compare=False)

    terminate: bool = False
    only_execute_path_to_fetches: bool = False
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""

    def __setattr__(self, name: str, value: object) -> None:
        object.__setattr__(self, name, value)
        if name == "terminate" and value:
            for flag in self._runs.copy():
                flag.set()


@dataclass(frozen=True)
class NodeArg:
    """An input or output. A free size is its name in the file, or None; an unknown rank has no sizes."""

    name: str
    type: str
    shape: list[Size]


class InferenceSession:
    """A model in any of Stretto's formats. Many threads may run one session at once.

    `sess_options` may also be ONNX Runtime's own. Further keywords are those of `stretto.load`.
    """

    engine: stretto.Engine

    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | bytes,
        sess_options: SessionOptions | None = None,
        providers: _Providers | None = None,
        provider_options: Sequence[_Settings] | None = None,
        **options: Any,
    ) -> None:
        if not isinstance(path_or_bytes, str | os.PathLike | bytes):
            raise TypeError(f"expected a model's path or its bytes, got {type(path_or_bytes).__name__}")
        self._source = path_or_bytes
        self._session_options = sess_options or SessionOptions()
        self._header = read_header(path_or_bytes)
        for own_part in ("disabled_optimizers", "enable_fallback"):
            options.pop(own_part, None)
        self._load_options = _to_load_options(self._session_options) | options
        if "shapes" not in options and (fixed := getattr(self._session_options, "_fixed_sizes", None)):
            self._load_options["shapes"] = {
                name: [fixed.get(size, size) for size in shape]
                for name, shape in self._declared_inputs().items()
                if not fixed.keys().isdisjoint(shape)
            }
        self._open(_usable_providers(providers, provider_options))

    def _declared_inputs(self) -> Mapping[str, Sequence[Size]]:
        """Outside ONNX, only a load tells the names of the sizes."""
        if self._header is not None:
            return self._header.inputs
        return {port.name: port.shape or () for port in stretto.load(self._source, **self._load_options).inputs}

    def _open(self, providers: dict[str, _Settings]) -> None:
        self.engine = stretto.load(self._source, **_to_backend(*next(iter(providers.items()))) | self._load_options)
        self._providers = providers

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: RunOptions | None = None
    ) -> list[Array]:
        """The named outputs, or with no names all of them."""
        if isinstance(output_names, str):
            raise TypeError(f"output_names must be a list of names, such as [{output_names!r}]")
        results = self.engine.run(input_feed) if run_options is None else self._run_with(input_feed, run_options)
        try:
            return [results[name] for name in output_names or results]
        except KeyError as name:
            raise stretto.InvalidArgumentError(f"the model has no output {name}; it has {list(results)}") from None

    def _run_with(self, inputs: Mapping[str, Any], options: RunOptions) -> dict[str, Array]:
        """`Engine.cancel` would also stop the runs that have other options."""
        flag = _native.StopFlag()
        runs: set[_native.StopFlag] = getattr(options, "_runs", set())  # ONNX Runtime's own options have none
        runs.add(flag)  # before the test, so that no change is missed
        try:
            if options.terminate:
                raise stretto.CancelledError("the run's options say to terminate")
            return flag.watch(lambda: self.engine.run(inputs))
        finally:
            runs.discard(flag)

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Array], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Runs on another thread, which then calls `callback` with the results, `user_data` and any error's text."""

        def work() -> None:
            try:
                results, error = self.run(output_names, input_feed, run_options), ""
            except Exception as failure:  # the caller may be waiting for the callback
                results, error = [], str(failure)
            callback(results, user_data, error)

        threading.Thread(target=work).start()

    def get_inputs(self) -> list[NodeArg]:
        return self._describe(self.engine.inputs, self._header.inputs if self._header else {})

    def get_outputs(self) -> list[NodeArg]:
        return self._describe(self.engine.outputs, self._header.outputs if self._header else {})

    def _describe(self, ports: Sequence[stretto.Port], declared: Mapping[str, list[Size]]) -> list[NodeArg]:
        return [
            NodeArg(
                port.name,
                f"tensor({_TYPE_NAMES.get(port.dtype.name, port.dtype.name)})",
                self._sizes(port.shape, declared.get(port.name, [])),
            )
            for port in ports
        ]

    def _sizes(self, inferred: Sequence[int | str] | None, declared: list[Size]) -> list[Size]:
        """The file's words for the free sizes, in place of the engine's own names and formulas."""
        if inferred is None or self._header is None:
            return list(declared if inferred is None else inferred)
        names = {size for shape in self._header.inputs.values() for size in shape}
        sizes = [size if isinstance(size, int) or size in names else None for size in inferred]
        if len(declared) != len(sizes):
            return sizes
        return [
            size if isinstance(size, int) or word is None else word for size, word in zip(sizes, declared, strict=True)
        ]

    def get_overridable_initializers(self) -> list[NodeArg]:
        """None: an input that has an initialiser is a weight, unless the keyword `inputs` names it."""
        return []

    def get_modelmeta(self) -> ModelMetadata:
        if self._header is not None:
            return copy.deepcopy(self._header.metadata)
        entries = self.engine.metadata
        return ModelMetadata(entries.get("producer", ""), custom_metadata_map=entries)

    def get_session_options(self) -> SessionOptions:
        return self._session_options

    def get_providers(self) -> list[str]:
        """The first is the one that runs the model."""
        return list(self._providers)

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {name: {key: str(value) for key, value in own.items()} for name, own in self._providers.items()}

    def set_providers(
        self, providers: _Providers | None = None, provider_options: Sequence[_Settings] | None = None
    ) -> None:
        """Loads the model again."""
        self._open(_usable_providers(providers, provider_options))

    def disable_fallback(self) -> None:
        """Changes nothing: a run that fails is never tried on another provider."""

    def io_binding(self) -> NoReturn:
        raise stretto.UnsupportedError("there is no IOBinding; run() itself takes arrays that lie on the device")


def get_available_providers() -> list[str]:
    """As in ONNX Runtime's own packages, oneDNN's is not offered. A session takes it where it is usable."""
    return [name for name, backend in _BACKENDS.items() if backend != "onednn" and backend in stretto.backends()]


def get_device() -> str:
    return "GPU" if "cuda" in stretto.backends() else "CPU"


def set_default_logger_severity(severity: int, /) -> None:
    """From 0, verbose, to 4. A failure is raised, and so is not logged as well."""
    if severity not in range(5):
        raise stretto.InvalidArgumentError(f"the severity must be from 0 to 4, not {severity!r}")
    stretto.set_log_level(("debug", "info", "warning", "off", "off")[severity])


def _to_load_options(options: SessionOptions) -> dict[str, Any]:
    if options.enable_profiling:
        raise stretto.UnsupportedError("enable_profiling is not supported; call session.engine.profile(inputs)")
    if options.optimized_model_filepath:
        raise stretto.UnsupportedError("optimized_model_filepath is not supported; call session.engine.save(path)")
    chosen: dict[str, Any] = {"threads": max(options.intra_op_num_threads, 0)}
    if int(options.graph_optimization_level) == GraphOptimizationLevel.ORT_DISABLE_ALL:
        chosen["disabled_rules"] = "all"
    return chosen


def _usable_providers(providers: _Providers | None, settings: Sequence[_Settings] | None) -> dict[str, _Settings]:
    """As in ONNX Runtime, one that is missing is passed over with a warning, and the CPU's is always there."""
    entries = [providers] if isinstance(providers, str) else providers or []
    if settings and len(settings) != len(entries):
        raise stretto.InvalidArgumentError("providers and provider_options must have the same length")
    usable: dict[str, _Settings] = {}
    for index, entry in enumerate(entries):
        name, own = (entry, settings[index] if settings else {}) if isinstance(entry, str) else entry
        if name == _CPU or _BACKENDS.get(name) in stretto.backends():
            usable.setdefault(name, own)
        else:
            warnings.warn(f"the provider {name!r} is not available; use {get_available_providers()}", stacklevel=3)
    usable.setdefault(_CPU, {})
    return usable


def _to_backend(provider: str, settings: _Settings) -> dict[str, Any]:
    if _BACKENDS[provider] != "cuda":
        return {"backend": _BACKENDS[provider]}
    half = provider == _TENSORRT and str(settings.get("trt_fp16_enable")).lower() in ("1", "true")
    return {"backend": f"cuda:{settings.get('device_id', 0)}", "precision": "f16" if half else None}
