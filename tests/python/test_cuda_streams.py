"""DLPack's order of work on cuda. The stand-in for the driver does a stream's work only when something waits for it."""

import ctypes
from pathlib import Path

import numpy as np
import pytest

import stretto
from support import assert_same, identity, in_fresh_process, model_bytes

DRIVER = Path(stretto.__file__).parents[2] / "tests" / "cuda" / "stand_in" / "libcuda.so.1"
DEFAULT_STREAM = 1
X = np.float32([1, 2, 3, 4])

pytestmark = pytest.mark.skipif(not DRIVER.exists(), reason="this build has no CUDA toolkit")


class Library:
    """Another user of the device, such as PyTorch."""

    def __init__(self):
        self.driver, context = ctypes.CDLL(DRIVER), ctypes.c_void_p()
        self.call("cuInit", 0)
        self.call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
        self.call("cuCtxPushCurrent_v2", context)

    def call(self, function, *arguments):
        assert getattr(self.driver, function)(*arguments) == 0

    def make_stream(self) -> int:
        stream, non_blocking = ctypes.c_void_p(), 1
        self.call("cuStreamCreate", ctypes.byref(stream), non_blocking)
        return stream.value

    def queue_copy(self, to_capsule, from_capsule, stream):
        """A DLManagedTensor starts with the address of its data."""
        open_capsule = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
            ("PyCapsule_GetPointer", ctypes.pythonapi)
        )
        addresses = [ctypes.c_uint64.from_address(open_capsule(c, b"dltensor")) for c in (to_capsule, from_capsule)]
        self.call("cuMemcpyDtoDAsync_v2", *addresses, ctypes.c_size_t(X.nbytes), ctypes.c_void_p(stream))


def open_engine():
    return stretto.load(model_bytes(identity(np.float32, "n")), backend="cuda")


def run_on_an_input_that_is_still_being_written(own_stream):
    library, engine = Library(), open_engine()
    engine.stream = None if own_stream else library.make_stream()
    source, target = engine.to_device(X), engine.to_device(0 * X)
    capsules = target.__dlpack__(), source.__dlpack__()

    class Pending:
        __dlpack_device__ = target.__dlpack_device__

        def __dlpack__(self, *, stream, max_version):
            assert stream == (engine.stream or DEFAULT_STREAM)
            library.queue_copy(*capsules, stream)
            return target.__dlpack__(max_version=max_version)

    result = engine(Pending())
    assert result.__dlpack_device__() == (2, 0)
    assert_same(result.numpy(), X)
    with pytest.raises(stretto.BadInputError, match="lies on cuda:0, but the engine runs on cuda:1"):
        stretto.load(model_bytes(identity(np.float32, "n")), backend="cuda:1")(Pending())


@pytest.mark.parametrize("own_stream", [True, False])
def test_run_waits_for_the_work_that_writes_its_input(own_stream):
    in_fresh_process(run_on_an_input_that_is_still_being_written, own_stream)


def drop_an_output_that_is_still_being_read():
    library, engine = Library(), open_engine()
    first, second, copy = engine.to_device(X), engine.to_device(-X), engine.to_device(0 * X)
    target = copy.__dlpack__()
    library.queue_copy(target, engine(first).__dlpack__(stream=DEFAULT_STREAM), DEFAULT_STREAM)
    assert_same(engine(second).numpy(), -X)
    library.call("cuStreamSynchronize", ctypes.c_void_p(DEFAULT_STREAM))
    assert_same(copy.numpy(), X)


def test_lent_memory_is_not_reused_while_it_is_read():
    in_fresh_process(drop_an_output_that_is_still_being_read)
