"""What the benchmark and the tests ask of Paddle 2 and Paddle 3 alike: static programs, and Paddle Inference."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import paddle
from paddle import inference

from bench.suite import Array, Feeds

LEGACY = paddle.__version__.startswith("2.")
SUFFIX = ".pdmodel" if LEGACY else ".json"


@contextmanager
def static_mode() -> Iterator[None]:
    """Inside it, Paddle's functions add to a new program."""
    paddle.enable_static()
    try:
        with paddle.static.program_guard(paddle.static.Program(), paddle.static.Program()):
            yield
    finally:
        paddle.disable_static()


class Predictor:
    """From NumPy inputs to NumPy outputs."""

    def __init__(
        self, program: Path, params: Path, *, threads: int = 1, optimized: bool = False, onednn: bool = False
    ) -> None:
        config = inference.Config(str(program), str(params))
        config.disable_glog_info()
        config.disable_gpu()
        config.set_cpu_math_library_num_threads(threads)
        config.switch_ir_optim(optimized)
        if optimized and program.suffix != ".json":
            config.enable_memory_optim()
        if onednn:
            config.enable_mkldnn()
        elif hasattr(config, "disable_mkldnn"):
            config.disable_mkldnn()
        self.native: Any = inference.create_predictor(config)
        self.inputs = {name: self.native.get_input_handle(name) for name in self.native.get_input_names()}
        self.output_names: list[str] = self.native.get_output_names()

    def __call__(self, feeds: Feeds) -> list[Array]:
        for name, array in feeds.items():
            self.inputs[name].copy_from_cpu(array)
        self.native.run()
        return [self.native.get_output_handle(name).copy_to_cpu() for name in self.output_names]
