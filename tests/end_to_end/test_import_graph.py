"""The package has no cycle of imports, counting those in functions and under TYPE_CHECKING."""

import ast
import graphlib
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[2] / "client/python/sparseops"


def import_graph(package):
    """Maps each module of the package to those of its modules that it imports."""
    files = {}
    for path in [*package.rglob("*.py"), *package.rglob("*.pyi")]:
        name = ".".join(path.relative_to(package.parent).with_suffix("").parts)
        files[name.removesuffix(".__init__")] = path

    def imported(path):
        folder = path.parent.relative_to(package.parent).parts
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                start = folder[: len(folder) + 1 - node.level] if node.level else ()
                source = ".".join(filter(None, [*start, node.module]))
                for alias in node.names:
                    submodule = f"{source}.{alias.name}"
                    yield submodule if submodule in files else source

    return {name: files.keys() & imported(path) for name, path in files.items()}


def test_the_package_has_no_cycle_of_imports():
    graph = import_graph(PACKAGE)
    assert "sparseops.torch._module" in graph["sparseops.torch"]
    graphlib.TopologicalSorter(graph).prepare()


@pytest.mark.parametrize(
    "source",
    [
        "import p.a",
        "from p import a",
        "from p import name",
        "from .a import name",
        "def f():\n    from . import a",
        "if TYPE_CHECKING:\n    from p.a import name",
    ],
)
def test_each_form_of_import_can_close_a_cycle(tmp_path, source):
    (package := tmp_path / "p").mkdir()
    for name, text in {"__init__": "from p.a import name", "a": "import p.b", "b": source}.items():
        (package / f"{name}.py").write_text(text)
    with pytest.raises(graphlib.CycleError):
        graphlib.TopologicalSorter(import_graph(package)).prepare()
