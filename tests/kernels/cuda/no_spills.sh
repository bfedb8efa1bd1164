#!/usr/bin/env bash
# Usage: no_spills.sh NVCC ARGUMENT...  Fails if any kernel keeps a value in local memory.
set -euo pipefail

report=$("$@" -Xptxas -v -cubin -o /dev/null 2>&1 | c++filt | tee /dev/stderr)
frames=$(grep 'stack frame' <<<"$report")
! grep -v ' 0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads' <<<"$frames"
