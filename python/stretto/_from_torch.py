"""The ways into stretto._torch, which leave PyTorch unimported until they are called."""

import importlib.util
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from stretto._errors import InvalidArgumentError

if TYPE_CHECKING:
    from stretto._torch.module import TorchModule


def from_torch(module: Any, example_inputs: object, **options: Any) -> "TorchModule":
    """A callable that takes and returns torch tensors as `module` does, but runs in Stretto and records no gradients.

    Args:
        module: A `torch.nn.Module` that `torch.export` can trace, in the mode that it should run in.
        example_inputs: One tensor, a tuple or list of positional arguments, or a dict of keyword arguments.
        options: Those of `stretto.load`. The back end is by default the device that the tensors are on.
    """
    import torch

    from stretto._torch.module import TorchModule

    if not isinstance(module, torch.nn.Module):
        raise InvalidArgumentError(f"expected a torch.nn.Module, got {type(module).__name__}")
    compiled = TorchModule(module, options)
    if isinstance(example_inputs, Mapping):
        compiled.prepare(**example_inputs)
    else:
        compiled.prepare(*(example_inputs if isinstance(example_inputs, tuple | list) else [example_inputs]))
    return compiled


def make_fallback(framework: object) -> object:
    """The adapter that runs what Stretto lacks."""
    if framework != "torch":
        raise InvalidArgumentError(f'fallback must be "torch" or None, not {framework!r}')
    if importlib.util.find_spec("torch") is None:
        raise InvalidArgumentError('fallback="torch" needs PyTorch, which is not installed')
    from stretto._torch.fallback import Fallback

    return Fallback()
