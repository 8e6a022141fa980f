"""Stretto runs trained neural networks: `stretto.load(path)` gives an engine that is called on arrays."""

from stretto import _native
from stretto._devices import DeviceArray, devices
from stretto._engine import Engine, Port
from stretto._errors import (
    BadInputError,
    CancelledError,
    Error,
    InternalError,
    InvalidArgumentError,
    InvalidModelError,
    LimitError,
    UnsupportedError,
)
from stretto._from_torch import from_torch
from stretto._load import backends, load, rules
from stretto._log import set_log_callback, set_log_level
from stretto._operators import Operator, TensorType
from stretto._quantize import quantize

__version__ = _native.version()

__all__ = [
    "BadInputError",
    "CancelledError",
    "DeviceArray",
    "Engine",
    "Error",
    "InternalError",
    "InvalidArgumentError",
    "InvalidModelError",
    "LimitError",
    "Operator",
    "Port",
    "TensorType",
    "UnsupportedError",
    "backends",
    "devices",
    "from_torch",
    "load",
    "quantize",
    "rules",
    "set_log_callback",
    "set_log_level",
]
