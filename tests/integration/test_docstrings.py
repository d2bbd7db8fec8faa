"""`help` is enough to use a method, and to read its result."""

import importlib
import inspect
import re
import textwrap

import attrs
import pytest

import pellucid
from helpers import python
from pellucid import registry, results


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


@pytest.mark.parametrize("name", results.__all__)
def test_a_result_describes_every_field(name):
    assert not undescribed(getattr(pellucid, name))


def test_importing_the_plugins_loads_no_framework():
    packages = ", ".join(sorted({f"pellucid_{entry.plugin}" for entry in registry.list()}))
    assert (
        python(f"import sys, {packages}; print({{'torch', 'numba', 'scipy', 'sklearn'}} & set(sys.modules))")
        == "set()\n"
    )
