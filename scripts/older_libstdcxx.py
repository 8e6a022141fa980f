"""Lets a library that GCC 14 or later compiled load with an older libstdc++, such as Debian 12's.

Where an exception leaves a noexcept function, newer compilers call __cxa_call_terminate, and older ones
std::terminate. If that is all that a library needs of CXXABI_1.3.15, it is enough to rename the import.
"""

import argparse
import struct
from pathlib import Path

# The names of a library's imports, and their versions, come before its code.
TABLES = 1 << 20


def version_hash(name: bytes) -> bytes:
    """The ELF hash, and the empty flags that follow it where a version is required."""
    value = 0
    for byte in name:
        value = (value << 4) + byte
        value = (value ^ (value >> 24 & 0xF0)) & 0x0FFFFFFF
    return struct.pack("<IH", value, 0)


REPLACEMENTS = {
    b"__cxa_call_terminate\0": b"_ZSt9terminatev",
    b"CXXABI_1.3.15\0": b"GLIBCXX_3.4",
    version_hash(b"CXXABI_1.3.15"): version_hash(b"GLIBCXX_3.4"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=Path)
    library = parser.parse_args().library
    content = library.read_bytes()
    tables = content[:TABLES]
    for old, new in REPLACEMENTS.items():
        if tables.count(old) != 1:
            raise SystemExit(f"{library} does not have {old!r} exactly once")
        tables = tables.replace(old, new.ljust(len(old), b"\0"))
    # A new file, since the old one may be linked into a package cache.
    mode = library.stat().st_mode
    library.unlink()
    library.write_bytes(tables + content[TABLES:])
    library.chmod(mode)


if __name__ == "__main__":
    main()
