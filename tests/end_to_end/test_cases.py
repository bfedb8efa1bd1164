"""Op calls from tests/cases, with the results that the framework in `source` gave."""

import json
from pathlib import Path

import numpy as np
import pytest

CASES = [
    json.loads(line)
    for path in sorted((Path(__file__).parents[1] / "cases").glob("*.jsonl"))
    for line in path.read_text().splitlines()
]
TOLERANCES = {"float16": 2e-3, "float32": 2e-5, "float64": 1e-10}


def array(tensor):
    # JSON has no NaN or infinity, so those are strings, which NumPy reads.
    return np.array(tensor["data"], object).astype(tensor["dtype"]).reshape(tensor["shape"])


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_case(client, refused, case):
    op = getattr(client.ops, case["op"])
    arguments = {name: array(tensor) for name, tensor in case["inputs"].items()} | case["attrs"]
    if "error" in case:
        with refused(*case["error"]):
            op(**arguments)
        return
    result = op(**arguments)
    outputs = result if isinstance(result, tuple) else [result]
    for output, expected in zip(outputs, case["outputs"], strict=True):
        if tolerance := TOLERANCES.get(expected["dtype"]):
            np.testing.assert_allclose(output, array(expected), tolerance, tolerance, strict=True)
        else:
            np.testing.assert_array_equal(output, array(expected), strict=True)
