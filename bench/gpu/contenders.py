"""Opens a model for timing in Stretto or in PyTorch. Each call has its inputs on the device, and waits for its end."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import stretto
from bench.gpu import models
from bench.gpu.rows import expect

PRECISION = "f16"


@dataclass(frozen=True)
class Setting:
    backend: str
    model: str
    batch: int
    tune: bool


@dataclass(frozen=True)
class Contender:
    call: Callable[[], object]
    conclude: Callable[[], str] = str  # checks the results after the timing, and gives a remark


def open_stretto(setting: Setting) -> Contender:
    feeds = models.feeds(setting.model, setting.batch)
    shapes = {name: array.shape for name, array in feeds.items()}
    engine = stretto.load(models.source(setting.model), setting.backend, PRECISION, shapes=shapes, tune=setting.tune)
    inputs = {name: engine.to_device(array) for name, array in feeds.items()}

    def conclude() -> str:
        outputs = [array.numpy() for array in engine.run(inputs).values()]
        print(engine.summary(), engine.profile(inputs, runs=3), sep="\n")
        error = models.error_against_cpu(setting.model, feeds, outputs)
        expect(error <= models.TOLERANCES[PRECISION], f"differs from cpu by {error:.1e}")
        return f"error {error:.1e}"

    return Contender(partial(engine.run, inputs), conclude)


def open_torch(setting: Setting, *, compiled: bool) -> Contender:
    import torch

    from bench.export import build

    torch.backends.cudnn.benchmark = setting.tune
    torch.cuda.set_device(int(setting.backend.partition(":")[2] or 0))
    model = build(setting.model).to("cuda", torch.float16, memory_format=torch.channels_last)
    inputs = [torch.from_numpy(array).cuda() for array in models.feeds(setting.model, setting.batch).values()]
    inputs = [x.half() if x.is_floating_point() else x for x in inputs]
    inputs = [x.contiguous(memory_format=torch.channels_last) if x.ndim == 4 else x for x in inputs]
    if compiled:
        model = torch.compile(model, mode="reduce-overhead", dynamic=False)  # this mode replays CUDA graphs
    torch.set_grad_enabled(False)

    def call() -> None:
        model(*inputs)
        torch.cuda.synchronize()

    return Contender(call)


CONTENDERS: dict[str, Callable[[Setting], Contender]] = {
    "stretto": open_stretto,
    "eager": partial(open_torch, compiled=False),
    "torch.compile": partial(open_torch, compiled=True),
}
