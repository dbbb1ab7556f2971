"""Starts the `roost` program that a wheel carries. It is outside the package to load no NumPy."""

import importlib.util
import os
import signal
import sys


def main() -> None:
    package = importlib.util.find_spec("roost")
    if package is None or package.origin is None:
        sys.exit("roost: the Python package that holds this program is missing")
    # Python ignores these two, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(os.path.join(os.path.dirname(package.origin), "bin", "roost"), sys.argv)
