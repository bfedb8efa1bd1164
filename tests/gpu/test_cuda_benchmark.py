import re
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent


def test_the_benchmark_agrees_with_pytorch_and_reports_every_figure():
    timer = HERE.parents[1] / "build/bin/time_kernels_emulated"
    command = [sys.executable, HERE / "benchmark.py", "--rehearse", timer]
    report = subprocess.check_output(command, text=True)
    assert re.findall(r"^  (\w+) .*x PyTorch", report, re.M) == [
        "lookup_kernel",
        "lookup",
        "update",
    ]
    assert re.findall(r"^  (\w+) .*% of peak", report, re.M) == ["lookup_kernel", "update_kernel"]
