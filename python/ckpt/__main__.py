"""The `ckpt` command, and `python -m ckpt`: this process becomes the program."""

import os
import signal
import sys

from ._program import PROGRAM


def main() -> None:
    # Python ignores it, and the program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execv(PROGRAM, ["ckpt", *sys.argv[1:]])


if __name__ == "__main__":
    main()
