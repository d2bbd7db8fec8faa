"""Finds the benchmarks by their files, so that listing them imports none."""

import ast
import importlib
from pathlib import Path

_FOLDER = Path(__file__).parents[1]


def summaries():
    """For each benchmark's name, such as "speed/tree-shap", the first line of its docstring."""
    found = {}
    for kind in ("speed", "quality"):
        for path in sorted((_FOLDER / kind).rglob("[!_]*.py")):
            name = path.relative_to(_FOLDER).with_suffix("").as_posix().replace("_", "-")
            docstring = ast.get_docstring(ast.parse(path.read_text(encoding="utf-8")))
            found[name] = docstring.splitlines()[0]
    return found


def module_of(name):
    return importlib.import_module("benchmarks." + name.replace("/", ".").replace("-", "_"))
