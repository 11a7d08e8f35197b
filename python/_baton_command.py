"""The `baton` command of an installed package, which becomes the program that the wheel carries.

It is outside the package so that it starts without importing numpy.
"""

import os
import signal
import sys


def main() -> None:
    # Python ignores these two, and the program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    os.execv(os.path.join(os.path.dirname(__file__), "baton", "baton"), ["baton", *sys.argv[1:]])
