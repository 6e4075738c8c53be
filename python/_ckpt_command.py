"""The `ckpt` command: this process becomes the program.

It lies outside the package, since importing that would take longer than most commands do.
"""

import os
import signal
import sys


def main() -> None:
    # Python ignores it, and the program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execv(os.path.join(os.path.dirname(__file__), "ckpt/bin/ckpt"), ["ckpt", *sys.argv[1:]])
