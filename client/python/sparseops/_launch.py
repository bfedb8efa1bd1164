"""Becomes a program that gets SIGTERM when the thread that started it ends.

Usage: python _launch.py PARENT_PID PROGRAM [ARGUMENT...]. A `preexec_fn` could do the same, but
may deadlock in a parent that has threads.
"""

import ctypes
import os
import signal
import sys

PR_SET_PDEATHSIG = 1

if __name__ == "__main__":
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGTERM))
    if os.getppid() == int(sys.argv[1]):  # or the parent has died already
        os.execv(sys.argv[2], sys.argv[2:])
