"""A predictor's switches, and the options of `stretto.load` that they come to."""

import os
import warnings
from collections.abc import Callable, Iterable
from enum import IntEnum
from pathlib import Path
from typing import Any, NoReturn, TypeAlias

import stretto

_Path: TypeAlias = str | os.PathLike[str]

# The kinds of layer that start a stretch of 16 bits, each with Paddle's operators that come to it.
_PRODUCTS = {
    "conv": {"conv2d", "depthwise_conv2d", "conv3d", "fused_conv2d"},
    "conv_transpose": {"conv2d_transpose"},
    "matmul": {"matmul", "matmul_v2", "fused_matmul", "mul", "fc"},
    "attention": {"matmul", "matmul_v2"},
    "recurrent": {"fusion_gru", "fusion_lstm", "rnn"},
}


class PrecisionType(IntEnum):
    Float32 = 0
    Int8 = 1
    Half = 2
    Bfloat16 = 3


_PRECISIONS = {PrecisionType.Half: "f16", PrecisionType.Bfloat16: "bf16"}


def _ignored(self: "Config", *arguments: Any, **keywords: Any) -> None:
    """Does nothing: it concerns a part of Paddle that Stretto has no need of."""


def _refused(reason: str) -> Callable[..., NoReturn]:
    def refuse(self: "Config", *arguments: Any, **keywords: Any) -> NoReturn:
        raise stretto.UnsupportedError(reason)

    return refuse


class Config:
    """Names a model's folder, or its program and parameters. Any of Stretto's formats serves as the program."""

    Precision = PrecisionType

    def __init__(self, model: "_Path | Config | None" = None, params: _Path | None = None, /) -> None:
        self._model_dir = self._prog_file = self._params_file = self._cache_dir = ""
        self._buffers: tuple[bytes, bytes] | None = None
        self._threads = 1
        self._ir_optim = True
        self._ir_debug = self._quiet = False
        self._deleted_passes: frozenset[str] = frozenset()
        self._mkldnn = self._bfloat16 = self._int8 = False
        self._bfloat16_operators: frozenset[str] = frozenset()
        self._cache_capacity = 0
        self._gpu = False
        self._gpu_id, self._pool_mb, self._gpu_precision = 0, 100, PrecisionType.Float32
        self._tensorrt = False
        self._tensorrt_precision = PrecisionType.Float32
        self._workspace_size = 0
        if isinstance(model, Config):
            vars(self).update(vars(model))
        elif model is not None:
            self.set_model(model, params)

    # ---- The model ----

    def set_model(self, model: _Path, params: _Path | None = None, /) -> None:
        self._buffers = None
        if params is None:
            self._model_dir = os.fspath(model)
        else:
            self._model_dir, self._prog_file, self._params_file = "", os.fspath(model), os.fspath(params)

    def set_prog_file(self, path: _Path, /) -> None:
        self._prog_file = os.fspath(path)

    def set_params_file(self, path: _Path, /) -> None:
        self._params_file = os.fspath(path)

    def set_model_buffer(self, program: bytes, program_size: int, params: bytes, params_size: int, /) -> None:
        self._buffers = bytes(program[:program_size]), bytes(params[:params_size])

    def model_dir(self) -> str:
        return self._model_dir

    def prog_file(self) -> str:
        return self._prog_file

    def params_file(self) -> str:
        return self._params_file

    def model_from_memory(self) -> bool:
        return self._buffers is not None

    # ---- The CPU ----

    def set_cpu_math_library_num_threads(self, threads: int, /) -> None:
        self._threads = threads

    def cpu_math_library_num_threads(self) -> int:
        return self._threads

    def enable_mkldnn(self) -> None:
        """The `onednn` back end, or where that is missing `cpu`, with a warning."""
        self._mkldnn = True

    def disable_mkldnn(self) -> None:
        self._mkldnn = False

    def mkldnn_enabled(self) -> bool:
        return self._mkldnn

    def set_mkldnn_cache_capacity(self, capacity: int = 0) -> None:
        """How many sets of input shapes keep their plan, on any back end; 0 means the default."""
        self._cache_capacity = capacity

    def enable_mkldnn_bfloat16(self) -> None:
        self._bfloat16 = True

    def set_bfloat16_op(self, operators: Iterable[str], /) -> None:
        """Each kind of product of which this names no operator stays in float32."""
        self._bfloat16_operators = frozenset(operators)

    def enable_mkldnn_int8(self, mkldnn_int8_enabled_op_types: Iterable[str] = ()) -> None:
        """Quantised layers always run in int8, so this only brings a warning if the model has none."""
        self._int8 = True

    def mkldnn_int8_enabled(self) -> bool:
        return self._int8

    enable_onednn, disable_onednn, onednn_enabled = enable_mkldnn, disable_mkldnn, mkldnn_enabled
    enable_onednn_bfloat16, set_onednn_cache_capacity = enable_mkldnn_bfloat16, set_mkldnn_cache_capacity
    enable_onednn_int8, onednn_int8_enabled = enable_mkldnn_int8, mkldnn_int8_enabled

    # ---- The GPU ----

    def enable_use_gpu(
        self, memory_pool_init_size_mb: int, device_id: int = 0, precision_mode: PrecisionType = PrecisionType.Float32
    ) -> None:
        """The `cuda` back end, or the one that the variable STRETTO_PADDLE_GPU names."""
        self._gpu, self._pool_mb, self._gpu_id = True, memory_pool_init_size_mb, device_id
        self._gpu_precision = PrecisionType(int(precision_mode))

    def disable_gpu(self) -> None:
        self._gpu = False

    def use_gpu(self) -> bool:
        return self._gpu

    def gpu_device_id(self) -> int:
        return self._gpu_id

    def memory_pool_init_size_mb(self) -> int:
        return self._pool_mb

    def enable_tensorrt_engine(
        self,
        workspace_size: int = 1 << 30,
        max_batch_size: int = 1,
        min_subgraph_size: int = 3,
        precision_mode: PrecisionType = PrecisionType.Float32,
        use_static: bool = False,
        use_calib_mode: bool = True,
        use_cuda_graph: bool = False,
    ) -> None:
        """After `enable_use_gpu`, gives the precision and the workspace limit."""
        if self._gpu:
            self._tensorrt, self._workspace_size = True, workspace_size
            self._tensorrt_precision = PrecisionType(int(precision_mode))
        else:
            self._warn("enable_tensorrt_engine is ignored; call enable_use_gpu first", stacklevel=3)

    def tensorrt_engine_enabled(self) -> bool:
        return self._tensorrt

    def tensorrt_precision_mode(self) -> PrecisionType:
        return self._tensorrt_precision

    # ---- Passes and messages ----

    def switch_ir_optim(self, x: bool = True) -> None:
        self._ir_optim = bool(x)

    def ir_optim(self) -> bool:
        return self._ir_optim

    def switch_ir_debug(self, x: bool = True, passes: Iterable[str] = ()) -> None:
        """Dumps the graph after every rule, into `ir_debug` in the cache folder or the current one."""
        self._ir_debug = bool(x)

    def set_optim_cache_dir(self, path: _Path, /) -> None:
        self._cache_dir = os.fspath(path)

    def delete_pass(self, name: str, /) -> None:
        """Switches off one of `stretto.rules()`. Paddle's own passes never run."""
        self._deleted_passes |= {name}

    def disable_glog_info(self) -> None:
        """Silences the warnings about switches."""
        self._quiet = True

    def glog_info_disabled(self) -> bool:
        return self._quiet

    def summary(self) -> str:
        """The model, and the options of `stretto.load` that the switches come to."""
        rows = {"model_dir": self._model_dir, "model_file": self._prog_file, "params_file": self._params_file}
        return "".join(f"{name:20} {value}\n" for name, value in (rows | self._options()).items() if value)

    # Memory is always planned, every shape runs, and a back end takes all the nodes that it can.
    enable_memory_optim = enable_tensorrt_memory_optim = _ignored
    set_trt_dynamic_shape_info = enable_tuned_tensorrt_dynamic_shape = collect_shape_range_info = _ignored
    set_mkldnn_op = set_onednn_op = exp_disable_tensorrt_ops = _ignored
    # These choose among Paddle's own parts.
    switch_use_feed_fetch_ops = switch_specify_input_names = enable_new_ir = enable_new_executor = _ignored
    set_optimization_level = use_optimized_model = enable_cinn = enable_tensorrt_varseqlen = _ignored
    enable_onnxruntime = disable_onnxruntime = enable_ort_optimization = _ignored
    disable_mkldnn_fc_passes = disable_onednn_fc_passes = _ignored

    enable_profile = _refused("enable_profile is not supported; call predictor.engine.profile(inputs)")
    enable_xpu = enable_ipu = enable_custom_device = enable_tensorrt_dla = _refused(
        "the config asks for another device, but Stretto runs on CPUs and GPUs only"
    )

    # ---- What the switches come to ----

    def _gpu_precisions(self) -> list[PrecisionType]:
        return [self._tensorrt_precision, self._gpu_precision] if self._gpu else []

    def _options(self) -> dict[str, Any]:
        options: dict[str, Any] = {"threads": max(self._threads, 0), "lod_outputs": True}
        if self._gpu:
            options["backend"] = f"{os.environ.get('STRETTO_PADDLE_GPU') or 'cuda'}:{self._gpu_id}"
            options["precision"] = next(filter(None, map(_PRECISIONS.get, self._gpu_precisions())), None)
            options["workspace_limit"] = self._workspace_size if self._workspace_size > 0 else None
        else:
            options["backend"] = "onednn" if self._mkldnn and "onednn" in stretto.backends() else "cpu"
            options["precision"] = "bf16" if self._bfloat16 else None
            if self._bfloat16 and (listed := self._bfloat16_operators):
                options["keep_f32"] = [f"{kind}?" for kind, names in _PRODUCTS.items() if names.isdisjoint(listed)]
        options["disabled_rules"] = sorted(self._deleted_passes & set(stretto.rules())) if self._ir_optim else ["all"]
        options["dump_directory"] = Path(self._cache_dir, "ir_debug") if self._ir_debug else None
        options["plan_cache_capacity"] = self._cache_capacity if self._cache_capacity > 0 else None
        return options

    def _source(self) -> tuple[_Path | bytes, _Path | bytes | None]:
        """The model and its parameters."""
        if self._buffers is not None:
            return self._buffers[0], self._buffers[1] or None
        model, params = self._model_dir or self._prog_file, self._params_file  # as in Paddle, the folder comes first
        if not model:
            raise stretto.InvalidArgumentError("the config names no model; call set_model")
        # Paddle 3 also takes a folder, and the name that its files share.
        if params and Path(model).is_dir() and Path(params).name == params and not Path(params).is_file():
            return Path(model, params), None
        return model, None if params in ("", model) else params

    def _load(self) -> stretto.Engine:
        (model, params), options = self._source(), self._options()
        engine = stretto.load(model, params=params, **options)
        if self._mkldnn and options["backend"] == "cpu":
            self._warn("MKLDNN is enabled, but the cpu back end runs the model, since onednn is not usable here")
        if PrecisionType.Int8 in self._gpu_precisions() or (self._int8 and not self._gpu):
            by_backend = engine.summary(as_dict=True).get("operators", {}).values()
            if not any(kind.startswith("quantized_") for kinds in by_backend for kind in kinds):
                self._warn("int8 is enabled, but no layer runs in it; stretto.quantize calibrates a model")
        return engine

    def _warn(self, message: str, stacklevel: int = 4) -> None:
        """By default it points at the caller of create_predictor."""
        if not self._quiet:
            warnings.warn(message, RuntimeWarning, stacklevel=stacklevel)
