"""`help` is enough to use a method, and to read its result."""

import ast
import importlib
import inspect
import re
import textwrap

import attrs
import pytest

import pellucid
from pellucid import registry, results
from pellucid.discovery import plugins
from support.helpers import ROOT, python


def undescribed(cls):
    text = "\n".join(
        ancestor.__doc__ or "" for ancestor in ([cls] if issubclass(cls, pellucid.Explainer) else cls.__mro__)
    )
    return [
        field.alias for field in attrs.fields(cls) if field.init and not re.search(rf"^ +{field.alias}: \S", text, re.M)
    ]


@pytest.mark.parametrize("entry", registry.list(), ids=str)
def test_a_method_is_exported_describes_every_option_and_has_an_example_that_runs(entry, capsys):
    cls = registry.get(entry.name)
    assert getattr(importlib.import_module(f"pellucid_{entry.plugin}"), cls.__name__) is cls
    assert not undescribed(cls)
    exec(textwrap.dedent(re.search(r"```python\n(.*?)```", inspect.getdoc(cls), re.DOTALL)[1]), {})
    assert f"({entry.name}: " in capsys.readouterr().out


@pytest.mark.parametrize("name", [*results.__all__, *(name for _, name in plugins().result_paths)])
def test_a_result_describes_every_field(name):
    assert not undescribed(getattr(pellucid, name))


def test_importing_the_plugins_loads_no_framework():
    packages = ", ".join(sorted({f"pellucid_{entry.plugin}" for entry in registry.list()}))
    assert (
        python(f"import sys, {packages}; print({{'torch', 'numba', 'scipy', 'sklearn'}} & set(sys.modules))")
        == "set()\n"
    )


def described_names(node):
    sections = re.findall(r"^(?:Args|Attributes):\n((?: {4}.*\n?)+)", ast.get_docstring(node) or "", re.M)
    return {name for section in sections for name in re.findall(r"^ {4}(\w+): ", section, re.M)}


def test_every_described_argument_exists():
    for path in [*ROOT.glob("core/src/**/*.py"), *ROOT.glob("plugins/*/src/**/*.py")]:
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.FunctionDef):
                arguments = {argument.arg for argument in ast.walk(node.args) if isinstance(argument, ast.arg)}
                assert described_names(node) <= arguments, f"{path}: {node.name}"


@pytest.mark.parametrize("name", pellucid.__all__)
def test_every_described_field_exists(name):
    cls = getattr(pellucid, name)
    if inspect.isclass(cls) and attrs.has(cls):
        (node,) = ast.parse(inspect.getsource(cls)).body
        assert all(hasattr(cls, described) for described in described_names(node))


@pytest.mark.parametrize("entry", registry.list(), ids=str)
def test_fit_and_explain_describe_their_shared_arguments(entry):
    for method in (registry.get(entry.name).fit, registry.get(entry.name).explain):
        for name in {"categorical", "sample_weight"} & set(inspect.signature(method).parameters):
            assert f"{name}: " in inspect.getdoc(method)


def test_no_further_method_takes_another_name_for_an_idea_of_the_glossary():
    table = (ROOT / "docs" / "glossary.md").read_text().partition("## The names of options")[2]
    exceptions = re.findall(r"`(\w+)` in ([^;|]+)", table)
    assert exceptions
    for option, methods in exceptions:
        takers = {entry.name for entry in registry.list() if option in attrs.fields_dict(registry.get(entry.name))}
        assert takers == set(re.findall("`(.+?)`", methods)), option
