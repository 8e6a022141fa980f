#!/usr/bin/env python3
"""Packs a build into a folder that checks and times Stretto on another x86-64 Linux machine, offline."""

import argparse
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# Every Linux has these, and its own copies must be the ones that its other libraries get.
BASE_SYSTEM = re.compile(r"ld-linux|lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+)\.so")
PYTHON_VERSIONS = {"3.12", f"{sys.version_info.major}.{sys.version_info.minor}"}


def copy_stripped(source: Path, folder: Path) -> None:
    """Keeps the names of functions, for a debugger's or a sanitizer's reports."""
    subprocess.run(["strip", "--strip-debug", "-o", folder / source.name, source], check=True)


def needed_libraries(programs: Iterable[Path]) -> set[Path]:
    listing = subprocess.run(["ldd", *programs], check=True, capture_output=True, text=True).stdout
    found = {Path(path) for path in re.findall(r"=> (/.*) \(0x", listing)}
    return {path for path in found if not BASE_SYSTEM.match(path.name) and not path.name.startswith("libstretto")}


def fetch_binding_backend(version: str, cache: Path) -> Path:
    """The module is built for Python's stable ABI, and this package holds the part that depends on the version."""
    requirements = ROOT / "scripts" / "requirements" / "gpu-bundle.txt"
    folder = cache / version
    if not folder.exists() or folder.stat().st_mtime < requirements.stat().st_mtime:
        shutil.rmtree(folder, ignore_errors=True)
        options = ["--quiet", "--no-deps", "--no-compile", "--only-binary=:all:", f"--python-version={version}"]
        subprocess.run([sys.executable, "-m", "pip", "install", *options, "-t", folder, "-r", requirements], check=True)
    return folder


def pack(build: Path, bundle: Path) -> None:
    shutil.rmtree(bundle, ignore_errors=True)
    caches = shutil.ignore_patterns("__pycache__", "run", "*.cc", "CMakeLists.txt")
    shutil.copytree(ROOT / "python" / "stretto", bundle / "stretto", ignore=caches)
    shutil.copytree(ROOT / "bench", bundle / "bench", ignore=caches)
    shutil.copy(ROOT / "bench" / "gpu" / "run", bundle)
    shutil.copy(ROOT / "LICENSE", bundle)
    for version in PYTHON_VERSIONS:
        shutil.copytree(fetch_binding_backend(version, build / "gpu-bundle-packages"), bundle, dirs_exist_ok=True)

    # The library and the suite each look for the back ends' modules beside themselves.
    modules = [module for name in ("cuda", "opencl") if (module := build / f"libstretto_{name}.so").exists()]
    parts = [
        build / "libstretto.so.0",
        build / "python/stable/_native.abi3.so",
        build / "tests/backends_test",
        *modules,
    ]
    for part in parts:
        copy_stripped(part, bundle / "stretto")
    (bundle / "lib").mkdir()
    for library in needed_libraries(parts):
        shutil.copy(library, bundle / "lib")
    if build / "libstretto_cuda.so" not in modules:
        print("This build found no CUDA toolkit, so the bundle lacks the cuda back end.", file=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the build folder, which receives gpu-bundle")
    build = parser.parse_args().build.resolve()
    bundle = build / "gpu-bundle"
    pack(build, bundle)
    size = sum(path.lstat().st_size for path in bundle.rglob("*"))
    print(f"{bundle} holds {size / 1e6:.1f} MB. Copy it to the machine, and start its `run`.")


if __name__ == "__main__":
    main()
