#!/usr/bin/env python3
"""Checks the format, lint and types of the named files, or of every file in the repository."""

import argparse
import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import clang_tidy

ROOT = Path(__file__).resolve().parent.parent
CXX_SUFFIXES = {".c", ".cc", ".h", ".hpp"}
PYTHON_SUFFIXES = {".py", ".pyi"}
TYPED_FOLDERS = ("bench", "python", "scripts")
TOOLS = ("clang-format", "ruff", "mypy", "clang-tidy")
# Version 22 passes over system headers, which nearly halves its time.
CLANG_TIDY = ("clang-tidy-22", "clang-tidy-19")


def repository_files() -> list[Path]:
    """Every file that git tracks or would track."""
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    names = subprocess.run(command, cwd=ROOT, check=True, capture_output=True, text=True).stdout
    return sorted(ROOT / name for name in names.split("\0") if (ROOT / name).is_file())


def find_program(*names: str) -> str:
    """The path of the first that exists, looking first beside this interpreter, in its virtual environment."""
    folders = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
    for name in names:
        if path := shutil.which(name, path=folders):
            return path
    sys.exit(f"lint: {names[0]} is not installed; `make lint` installs it")


def passes(program: str, options: Sequence[str], files: Sequence[Path]) -> bool:
    """Runs a checker on the files, if there are any."""
    return not files or subprocess.run([find_program(program), *options, *files], cwd=ROOT, check=False).returncode == 0


def run_tool(tool: str, files: Sequence[Path], arguments: argparse.Namespace) -> bool:
    """Whether the files that concern `tool` pass it."""
    cxx = [file for file in files if file.suffix in CXX_SUFFIXES]
    python = [file for file in files if file.suffix in PYTHON_SUFFIXES]
    if tool == "clang-format":
        return passes("clang-format-19", ["-i"] if arguments.fix else ["--dry-run", "--Werror"], cxx)
    if tool == "ruff":
        formatted = passes("ruff", ["format", "--quiet", *([] if arguments.fix else ["--diff"])], python)
        return passes("ruff", ["check", "--quiet", *(["--fix"] if arguments.fix else [])], python) and formatted
    if tool == "mypy":
        typed = [file for file in python if any(file.is_relative_to(ROOT / folder) for folder in TYPED_FOLDERS)]
        return passes("mypy", ["--no-error-summary"], typed)
    return not cxx or clang_tidy.check(find_program(*CLANG_TIDY), cxx, ROOT, arguments.build, arguments.jobs)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="files or folders (default: the whole repository)")
    parser.add_argument("--only", action="append", choices=TOOLS, help="run this tool alone; may be repeated")
    parser.add_argument("--fix", action="store_true", help="reformat the files and apply ruff's fixes")
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="the folder with compile_commands.json")
    parser.add_argument("--jobs", "-j", type=int, default=len(os.sched_getaffinity(0)))
    arguments = parser.parse_args()

    for path in arguments.files:
        if not path.exists():
            parser.error(f"{path} does not exist")
    chosen = [path.resolve() for path in arguments.files] or [ROOT]
    files = [file for file in repository_files() if any(file.is_relative_to(path) for path in chosen)]
    failed = [tool for tool in arguments.only or TOOLS if not run_tool(tool, files, arguments)]
    print(f"lint: {', '.join(failed)} failed" if failed else f"lint: {len(files)} files passed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
