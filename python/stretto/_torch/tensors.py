"""Moves tensors between PyTorch and engines, without copies where their layout allows."""

from typing import Any

import numpy as np
import torch

from stretto._arrays import Array, bfloat16
from stretto._errors import UnsupportedError


def torch_dtype(dtype: np.dtype[Any]) -> torch.dtype:
    return getattr(torch, dtype.name)


def to_numpy(tensor: torch.Tensor) -> Array:
    if tensor.is_complex() or tensor.is_quantized or tensor.layout != torch.strided:
        raise UnsupportedError(f"Stretto has no tensors of {tensor.dtype} with the layout {tensor.layout}")
    is_bfloat16 = tensor.dtype == torch.bfloat16
    array: Array = (tensor.view(torch.int16) if is_bfloat16 else tensor).numpy(force=True)
    return array.view(bfloat16()) if is_bfloat16 else array


def to_input(tensor: torch.Tensor, device: str | None) -> object:
    """What an engine on `device` takes."""
    return tensor.detach().contiguous() if str(tensor.device) == device else to_numpy(tensor)


def _from_device(array: object) -> torch.Tensor:
    """Memory that Stretto has lent may be reused once the default stream is done with it, so others get a copy."""
    shared = torch.from_dlpack(array)
    stream = torch.cuda.current_stream(shared.device)
    if stream == torch.cuda.default_stream(shared.device):
        return shared
    copy = shared.clone()
    stream.synchronize()
    return copy


def to_torch(array: Any) -> torch.Tensor:
    """From a NumPy array or a DeviceArray."""
    if not isinstance(array, np.ndarray):
        return _from_device(array)
    if array.dtype.kind == "V":  # NumPy's kind for a type that another package has added
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)
