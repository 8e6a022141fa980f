"""Starts the `stretto` command that is packaged beside this file."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn


def main() -> NoReturn:
    command = Path(__file__).parent / "bin" / "stretto"
    if not command.exists():
        sys.exit("stretto: this package was built without the command (STRETTO_BUILD_CLI=OFF)")
    # Python ignores SIGPIPE, and the command would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execv(command, ["stretto", *sys.argv[1:]])


if __name__ == "__main__":
    main()
