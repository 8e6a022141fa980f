"""A network of the suite in PyTorch, as TorchScript and as a torch.export archive."""

import warnings

import torch
from torch.jit._trace import trace

from bench.export import build
from bench.formats import Subject, serve
from bench.suite import SUITE, Array, cached_file


def make_subject(name: str, threads: int) -> Subject:
    torch.set_num_threads(threads)
    torch.set_grad_enabled(False)
    model, inputs = build(name), list(SUITE[name].feeds().values())
    tensors = tuple(map(torch.from_numpy, inputs))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        files = {
            "torchscript": cached_file(
                f"{name}.pt", lambda path: trace(model, tensors, check_trace=False).save(str(path))
            ),
            "pt2": cached_file(
                f"{name}.pt2", lambda path: torch.export.save(torch.export.export(model, tensors), path)
            ),
        }

    def call() -> Array:
        with torch.inference_mode():
            output: Array = model(*tensors).numpy()
            return output

    return Subject("pytorch", call, inputs, files)


if __name__ == "__main__":
    serve(make_subject)
