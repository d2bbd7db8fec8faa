"""The shape of the source: no module needs itself, and frames are handled in one place."""

import ast
import graphlib

import pytest

from support.helpers import ROOT

MODULES = {
    ".".join(path.relative_to(source).with_suffix("").parts).removesuffix(".__init__"): path
    for source in [ROOT / "core" / "src", *ROOT.glob("plugins/*/src")]
    for path in source.rglob("*.py")
}


def imports_at_run_time(node):
    """Also those inside functions, but not those that only a type checker follows."""
    if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
        return
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        for alias in node.names:
            submodule = f"{node.module}.{alias.name}"
            if alias.name != "__version__":
                yield submodule if submodule in MODULES else node.module
    for child in ast.iter_child_nodes(node):
        yield from imports_at_run_time(child)


@pytest.fixture(scope="module")
def imports():
    return {module: set(imports_at_run_time(ast.parse(path.read_text()))) for module, path in MODULES.items()}


def test_no_modules_import_each_other(imports):
    order = graphlib.TopologicalSorter(imports).static_order()  # It raises a CycleError that names them.
    assert set(MODULES) <= set(order)


def test_only_the_data_package_and_the_report_import_a_frame_library(imports):
    users = {module for module, imported in imports.items() if imported & {"pandas", "polars", "narwhals"}}
    assert "pellucid.data.tables.frames" in users
    assert not [module for module in users if not module.startswith(("pellucid.data.", "pellucid_report."))]


def test_no_result_imports_its_plots(imports):
    def is_plot(module):
        return ".results." in module and "plots" in module

    assert any(map(is_plot, imports))
    assert not [module for module, imported in imports.items() if not is_plot(module) and any(map(is_plot, imported))]


def test_the_core_imports_no_plugin(imports):
    core = [module for module in imports if module.partition(".")[0] == "pellucid"]
    assert core and not [name for module in core for name in imports[module] if name.startswith("pellucid_")]
