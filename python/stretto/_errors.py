"""The errors that Stretto raises, one class for each status of the C interface."""

import threading


class Error(Exception):
    """The base of every error that Stretto raises."""

    __module__ = "stretto"


class InvalidArgumentError(Error, ValueError):
    """The call is wrong, as with an unknown option value."""

    __module__ = "stretto"


class InvalidModelError(Error):
    """The file is missing, damaged or not a model."""

    __module__ = "stretto"


class UnsupportedError(Error):
    """The model or option is valid, but Stretto does not implement it."""

    __module__ = "stretto"


class BadInputError(Error, ValueError):
    """The values given to a run do not suit the model."""

    __module__ = "stretto"


class LimitError(Error):
    """Memory, time or another limit ran out."""

    __module__ = "stretto"


class CancelledError(Error):
    """`Engine.cancel`, or the `RunOptions.terminate` of the drop-in for ONNX Runtime, stopped the run."""

    __module__ = "stretto"


class InternalError(Error):
    """A fault in Stretto."""

    __module__ = "stretto"


_BY_STATUS = {
    1: InvalidArgumentError,
    2: InvalidModelError,
    3: UnsupportedError,
    4: BadInputError,
    5: LimitError,
    7: CancelledError,
    8: CancelledError,
}

# Only text crosses the C interface, so a custom operator's exception waits here for the failure that it causes.
_pending = threading.local()


def note_cause(exception: BaseException) -> str:
    """Keeps the exception of a custom operator, and gives the reason to report for it."""
    reason = str(exception) if isinstance(exception, Error) else f"{type(exception).__name__}: {exception}"
    _pending.failure = (exception, reason)
    return reason


def from_status(status: int, message: str) -> BaseException:
    """The exception for a failed call. An interrupt or exit inside a custom operator stays what it was."""
    error = _BY_STATUS.get(status, InternalError)(message)
    failure: tuple[BaseException, str] | None = vars(_pending).pop("failure", None)
    if failure and failure[1] in message:
        if not isinstance(failure[0], Exception):
            return failure[0]
        error.__cause__ = failure[0]
    return error
