#!/usr/bin/env python3
"""Becomes the program of the same name in the sparseops package, without importing the package.

The wheel installs this file as `sparseops` and as `sparseops-server`.
"""

import os
import signal
import sys
from importlib.metadata import distribution

if __name__ == "__main__":
    name = os.path.basename(os.path.realpath(__file__))
    program = distribution("sparseops").locate_file(f"sparseops/{name}")
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and a program inherits that
    os.execv(str(program), [name, *sys.argv[1:]])
