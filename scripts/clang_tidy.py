"""Runs clang-tidy, remembering each clean result by content so that any checkout of the same code skips it."""

import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "stretto" / "clang-tidy"
INCLUDE = re.compile(rb'^\s*#\s*include\s*["<]([^">]+)[">]', re.MULTILINE)
# The compile commands may be GCC's.
OPTIONS = ("--quiet", "--extra-arg=-Wno-unknown-warning-option", "--extra-arg=-Wno-ignored-optimization-argument")


@dataclass(frozen=True)
class Unit:
    """A translation unit, and the project's files that it may read."""

    source: Path
    command: str
    files: frozenset[Path]


@cache
def direct_includes(file: Path, folders: tuple[Path, ...]) -> list[Path]:
    """The headers in `folders` that a file names. Conditions are ignored, which can only add to the list."""
    names = [name.decode() for name in INCLUDE.findall(file.read_bytes())]
    candidates = [folder / name for name in names for folder in (file.parent, *folders)]
    return [path.resolve() for path in candidates if path.is_file()]


def read_unit(entry: dict[str, str]) -> Unit:
    """The unit of one entry in compile_commands.json. Other projects' headers come by -isystem and are left out."""
    source = Path(entry["file"]).resolve()
    folders = tuple(Path(entry["directory"], word[2:]) for word in shlex.split(entry["command"]) if word[:2] == "-I")
    files: set[Path] = set()
    pending = [source]
    while pending:
        if (file := pending.pop()) not in files:
            files.add(file)
            pending += direct_includes(file, folders)
    return Unit(source, entry["command"], frozenset(files))


def select_units(files: Sequence[Path], build: Path) -> tuple[list[Unit], list[Path]]:
    """Units that between them read all the files, and the files that no unit reads."""
    database = build / "compile_commands.json"
    if not database.exists():
        sys.exit(f"lint: {database} is missing; configure the build first, or name its folder with --build")
    units = [read_unit(entry) for entry in json.loads(database.read_text()) if Path(entry["file"]).exists()]
    selected = list({unit.source: unit for unit in units if unit.source in files}.values())
    unread = []
    for file in files:
        if any(file in unit.files for unit in selected):
            continue
        if readers := [unit for unit in units if file in unit.files]:
            selected.append(min(readers, key=lambda unit: len(unit.files)))
        else:
            unread.append(file)
    return selected, unread


def fingerprint(unit: Unit, version: str, root: Path, build: Path) -> str:
    """A digest of all that decides the unit's result, wherever the checkout lies."""

    def portable(text: object) -> bytes:
        return str(text).replace(str(build), "<build>").replace(str(root), "<root>").encode()

    configs = [folder / ".clang-tidy" for folder in unit.source.parents if folder.is_relative_to(root)]
    digest = hashlib.sha256(portable((version, OPTIONS, unit.command)))
    for file in sorted({*unit.files, *filter(Path.exists, configs)}, key=portable):
        digest.update(portable(file) + hashlib.sha256(file.read_bytes()).digest())
    return digest.hexdigest()


def check(program: str, files: Sequence[Path], root: Path, build: Path, jobs: int) -> bool:
    """Whether all the files are clean. A header is checked through a unit that includes it."""
    build = build.resolve()
    units, unread = select_units(files, build)
    for file in unread:
        print(f"{file}: no target of the build in {build} compiles or includes this file")
    version = subprocess.run([program, "--version"], check=True, capture_output=True, text=True).stdout.splitlines()[0]
    CACHE.mkdir(parents=True, exist_ok=True)

    def is_clean(unit: Unit) -> bool:
        mark = CACHE / fingerprint(unit, version, root, build)
        if not mark.exists():
            command = [program, *OPTIONS, "-p", str(build), str(unit.source)]
            result = subprocess.run(command, check=False, capture_output=True, text=True)
            if result.returncode != 0:
                print(result.stdout or result.stderr, end="", flush=True)
                return False
            mark.touch()
        return True

    with ThreadPoolExecutor(jobs) as pool:
        results = list(pool.map(is_clean, units))
    return all(results) and not unread
