"""The shape of the package: which way imports run, and what is promised to users."""

import ast
from pathlib import Path

import pytest

import gemmtune
import gemmtune.library
import gemmtune.problems

SOURCE = Path(gemmtune.__file__).parent
LAYERS = [  # each may import its own layer and those before it
    "errors files wording csvio yamlio compiler lifetime",
    "problems",
    "library",
    "config config_file records outcome run step timings selection_csv verified",
    "backends",
    "pipeline measure",
    "deploy",
    "tables",
    "report",
    "doctor",
    "cli __init__ __main__",
]
LAYER_OF = {name: number for number, names in enumerate(LAYERS) for name in names.split()}
VENDOR_PACKAGES = {"rocm", "nvmath", "cuda", "pynvml"}


def imports():
    """Each source file, the part of gemmtune that it is in, and the words of a name that it imports."""
    for path in SOURCE.rglob("*.py"):
        part = path.relative_to(SOURCE).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                module = getattr(node, "module", "")
                yield from (
                    (path, part, f"{module}.{each.name}".strip(".").split(".")) for each in node.names
                )


def test_imports_run_one_way_and_only_backends_import_a_vendor():
    wrong = [
        f"{path} imports {'.'.join(words)}"
        for path, part, words in imports()
        if (words[0] == "gemmtune" and LAYER_OF[words[1]] > LAYER_OF[part])
        or (words[0] in VENDOR_PACKAGES and part != "backends")
    ]
    assert wrong == []


@pytest.mark.parametrize(
    ("package", "page"),
    [(gemmtune, "python"), (gemmtune.problems, "workloads"), (gemmtune.library, "selection")],
)
def test_every_public_name_is_documented(package, page):
    manual = (Path(__file__).parents[1] / "docs" / f"{page}.md").read_text().partition("# Python")[2]
    assert [name for name in package.__all__ if name not in manual or not hasattr(package, name)] == []
