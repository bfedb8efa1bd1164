"""Writes sparseops/ops.py and docs/ops.md from the built server's op registry.

Usage: build/venv/bin/python client/python/tools/generate_ops.py
"""

from __future__ import annotations

import json
import math
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING

import sparseops as so

if TYPE_CHECKING:
    from sparseops._native import OpInfo, OpSetting

ROOT = Path(__file__).resolve().parents[3]
NOTICE = "Generated from the op registry by client/python/tools/generate_ops.py. Do not edit."

MODULE_HEAD = f'''\
# {NOTICE}
# fmt: off
"""The server's stateless ops, as typed methods."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Generic, TypeVar

In = TypeVar("In")
Out = TypeVar("Out")


class Ops(ABC, Generic[In, Out]):
    """On a client's arrays, or on a program's values.

    Inputs keep their dtype. `device` is "auto", "cpu", "cuda" or "cuda:N".
    """

    @abstractmethod
    def _call(
        self,
        op: str,
        inputs: dict[str, Any],
        attributes: dict[str, Any],
        outputs: Sequence[str],
        device: str | None,
    ) -> Any: ...
'''

PAGE_HEAD = f"""\
<!-- {NOTICE} -->
# Op reference

Each op is a method of `client.ops` in [Python](python.md), a name for `CallOp` in [C++](cpp.md),
and a step for [programs](programs.md). Ops keep no state and never change their inputs. No dtype is
promoted. Element-wise ops broadcast as NumPy's do, except the gradients of activations, whose
inputs must have one shape.
"""


def literal(value: object) -> str:
    if isinstance(value, float) and not math.isfinite(value):
        return f'float("{value}")'
    return json.dumps(value) if isinstance(value, str) else repr(value)


def is_required(setting: OpSetting) -> bool:
    return setting["default_value"] is None and not setting["optional"]


def parameter(setting: OpSetting) -> str:
    declared = f"{setting['name']}: {setting['type'].replace('number', 'float')}"
    if is_required(setting):
        return declared
    default = setting["default_value"]
    return f"{declared} | None = None" if default is None else f"{declared} = {literal(default)}"


def docstring(op: OpInfo) -> str:
    facts = [f"{entry['name']}: {', '.join(entry['dtypes'])}" for entry in op["inputs"]]
    facts += [f"{s['name']}: {', '.join(s['choices'])}" for s in op["attributes"] if s["choices"]]
    facts.append(f"Returns {', '.join(op['outputs'])}.")
    paragraphs = [textwrap.fill(text, 88) for text in (op["summary"], op["notes"]) if text]
    text = "\n\n".join([*paragraphs, "\n".join(textwrap.fill(fact, 88) for fact in facts)])
    return '"""' + text.replace("\\", "\\\\").replace('"""', '\\"""') + '\n"""'


def dictionary(names: list[str]) -> str:
    # A no-break space keeps a key beside its value when the line is wrapped.
    entries = ", ".join(f'"{name}":\xa0{name}' for name in names)
    return textwrap.fill(f"{{{entries}}},", 86, subsequent_indent=" ").replace("\xa0", " ")


def method(op: OpInfo) -> str:
    """The source of an op's method in ops.py."""
    parameters = ["self"]
    optional = False  # Python wants a default for every input after the first that has one
    for entry in op["inputs"]:
        optional |= entry["optional"]
        parameters.append(f"{entry['name']}: In{' | None = None' if optional else ''}")
    parameters += ["*", *map(parameter, op["attributes"]), "device: str | None = None"]
    result = "Out" if len(op["outputs"]) == 1 else "tuple[Out, ...]"
    arguments = [
        f'"{op["name"]}",',
        dictionary([entry["name"] for entry in op["inputs"]]),
        dictionary([setting["name"] for setting in op["attributes"]]),
        f"{json.dumps(op['outputs'])},",
        "device,",
    ]
    body = [
        docstring(op),
        f"result: {result} = self._call(",
        indent(arguments),
        ")",
        "return result",
    ]
    signature = [f"def {op['name']}(", indent([f"{p}," for p in parameters]), f") -> {result}:"]
    return indent([*signature, indent(body)]) + "\n"


def indent(lines: list[str]) -> str:
    return textwrap.indent("\n".join(lines), "    ")


def section(op: OpInfo) -> str:
    """An op's section of docs/ops.md."""
    rows = ["| Argument | Takes | Default |", "|---|---|---|"]
    for entry in op["inputs"]:
        default = "optional" if entry["optional"] else "required"
        rows.append(f"| `{entry['name']}` | tensor of {', '.join(entry['dtypes'])} | {default} |")
    for setting in op["attributes"]:
        takes = ", ".join(f"`{literal(choice)}`" for choice in setting["choices"])
        default = "required" if is_required(setting) else "optional"
        if setting["default_value"] is not None:
            default = f"`{literal(setting['default_value'])}`"
        rows.append(f"| `{setting['name']}` | {takes or setting['type']} | {default} |")
    returns = f"Returns {', '.join(f'`{name}`' for name in op['outputs'])}."
    if op["host_only"]:
        returns += " Runs on the CPU whichever device is asked for."
    blocks = [f"## {op['name']}", op["summary"], "\n".join(rows), returns, op["notes"]]
    return "\n\n".join(filter(None, blocks)) + "\n"


def generate(address: str) -> dict[Path, str]:
    """The text of each generated file, from the server at `address`."""
    ops = sorted(so.connect(address)._native.list_ops(), key=lambda op: op["name"])
    return {
        ROOT / "client/python/sparseops/ops.py": "\n".join([MODULE_HEAD, *map(method, ops)]),
        ROOT / "docs/ops.md": "\n".join([PAGE_HEAD, *map(section, ops)]),
    }


if __name__ == "__main__":
    with so.serve(ephemeral=True) as server:
        for path, text in generate(server.address).items():
            path.write_text(text)
