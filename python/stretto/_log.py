"""The library's log, which the whole process shares."""

import atexit
from collections.abc import Callable
from typing import Literal, TypeAlias, get_args

from stretto import _native
from stretto._errors import InvalidArgumentError

LogLevel: TypeAlias = Literal["off", "error", "warning", "info", "debug"]

_LEVELS: tuple[LogLevel, ...] = get_args(LogLevel)
_callback: Callable[[LogLevel, str], object] | None = None


def set_log_level(level: LogLevel) -> None:
    """Each level includes those before it. The default is "off", or what the variable STRETTO_LOG names."""
    if level not in _LEVELS:
        raise InvalidArgumentError(f"the log level must be one of {', '.join(_LEVELS)}, not {level!r}")
    _native.set_log_level(_LEVELS.index(level))


def set_log_callback(callback: Callable[[LogLevel, str], object] | None) -> None:
    """Sends each message's level and text to `callback`, or with None to standard error again.

    It may be called from any thread, and must not use an engine.
    """
    global _callback
    if callback is not None and not callable(callback):
        raise InvalidArgumentError(f"the log callback must be a function or None, not {callback!r}")
    _callback = callback
    _native.redirect_log(callback is not None)


def deliver(level: int, message: str) -> None:
    """Is called by the compiled module."""
    if (callback := _callback) is not None:
        callback(_LEVELS[level], message)


@atexit.register
def _detach() -> None:
    if _callback is not None:
        set_log_callback(None)
