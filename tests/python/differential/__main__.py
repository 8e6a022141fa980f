"""Compares many random graphs with the unoptimised reference, and prints each failure, shrunk."""

import argparse
import sys
from concurrent.futures import ProcessPoolExecutor

from differential.trial import check, on_backend, through_export

# An OpenCL device takes seconds to compile a graph's kernels.
OPENCL_EVERY = 100


def failures_of(seed: int) -> dict[str, str | None]:
    failures = {"cpu": check(seed, on_backend("cpu", threads=1 + seed % 2))}
    # ONNX Runtime refuses or mishandles empty tensors in many operators.
    failures["onnxruntime"] = check(seed, through_export, empty_cases=False)
    if seed % OPENCL_EVERY == 0:
        failures["opencl"] = check(seed, on_backend("opencl"))
    return failures


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m differential", description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=1)
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()
    results: dict[str, list[bool]] = {}
    with ProcessPoolExecutor(arguments.jobs) as pool:
        for failures in pool.map(failures_of, range(arguments.first, arguments.first + arguments.count), chunksize=10):
            for subject, failure in failures.items():
                results.setdefault(subject, []).append(failure is None)
                if failure:
                    print(f"{subject}, {failure}\n", flush=True)
    for subject, passed in results.items():
        print(f"{subject}: {sum(passed)} of {len(passed)} graphs agree")
    return 0 if all(map(all, results.values())) else 1


if __name__ == "__main__":
    sys.exit(main())
