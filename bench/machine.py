"""Describes the machine and the software that a measurement was taken with."""

import importlib.metadata
import os
import platform
import re
import subprocess
from collections.abc import Sequence
from pathlib import Path


def describe_machine(peers: Sequence[str]) -> dict[str, str]:
    """The processor, and the version of every engine."""
    import stretto

    named = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return {
        "processor": named[1] if named else platform.machine(),
        "cores": str(len(os.sched_getaffinity(0))),
        "stretto": stretto.__version__,
        **{peer: importlib.metadata.version(peer) for peer in peers},
    }


def measure_fma_peak(program: Path, threads: int) -> float:
    """The GFLOP/s that this many threads reach together, each running the program built from fma_peak.cc."""
    processes = [subprocess.Popen([program], stdout=subprocess.PIPE) for _ in range(threads)]
    return sum(float(process.communicate()[0]) for process in processes)
