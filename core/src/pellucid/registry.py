"""Finds methods by name: `registry.get("ale")(adapter)`, `registry.list(adapter)`."""

import builtins
import pkgutil
import sys
from typing import Any

import attrs

from pellucid.discovery import OWN_PLUGINS, plugins
from pellucid.errors import PellucidError, PluginError
from pellucid.hookspecs import ExplainerSpec
from pellucid.toolkit.formatting import html_table, text_table
from pellucid.toolkit.messages import describe_error, suggestion


@attrs.frozen
class Entry:
    """One method, or one broken plugin. `reason` says why it cannot be used, and `error` what broke."""

    name: str
    plugin: str
    question: str = ""
    data: tuple[str, ...] = ()
    reason: str | None = None
    error: str | None = None

    @property
    def suitable(self) -> bool:
        return self.reason is None

    def __str__(self) -> str:
        return self.name if self.suitable else f"{self.name} ({self.reason})"


class Listing(builtins.list[Entry]):
    """A list of entries that prints as a table."""

    def _columns(self) -> dict[str, builtins.list[Any]]:
        columns = {
            "method": [entry.name for entry in self],
            "data": [", ".join(entry.data) for entry in self],
            "question": [entry.question for entry in self],
        }
        if not all(entry.suitable for entry in self):
            columns["usable"] = ["yes" if entry.suitable else f"no: {entry.reason}" for entry in self]
        return columns

    def __repr__(self) -> str:
        return text_table(self._columns()) if self else "No methods are installed. Install a plugin: pellucid-global."

    def _repr_html_(self) -> str:
        return html_table(self._columns())


def list(adapter: Any = None) -> Listing:
    """Every method and every broken plugin. With a model or adapter, each entry says whether it suits it."""
    if adapter is not None:
        from pellucid.adapters.dispatch import adapt

        adapter = adapt(adapter)
    installed = plugins()
    entries = Listing()
    for name, method in sorted(installed.specs.items()):
        reason = None if adapter is None else _objection(method, adapter)
        entries.append(Entry(name, installed.owners[name], method.question, tuple(sorted(method.data)), reason))
    for name, error in installed.broken.items():
        entries.append(Entry(name, name, reason=f"broken plugin: {error}", error=error))
    return entries


def _objection(method: ExplainerSpec, adapter: Any) -> str | None:
    taken = "text" if getattr(adapter, "tokenizer", None) is not None else "image" if adapter.preprocess else None
    if taken and taken not in method.data:
        return f"takes no {taken}s"
    objection = method.objection(adapter)
    if objection is None and method.inspects_model:
        try:
            get(method.name)(adapter)
        except PellucidError as error:
            return str(error).removesuffix(".")
    return objection


def get(name: str) -> type[Any]:
    """The explainer class of a method, imported now.

    A type checker cannot know the class from its name, and accepts any option. To have the options checked, import the
    class itself: `from pellucid_shap import TreeShap`.
    """
    path = spec(name).path
    try:
        return pkgutil.resolve_name(path)
    except (Exception, SystemExit) as error:
        raise PluginError(_broken(plugins().owners[name], describe_error(error))) from error


def spec(name: str) -> ExplainerSpec:
    """The description of a method, without importing it."""
    if name not in plugins().specs:
        raise PluginError(_why_unknown(name))
    return plugins().specs[name]


def spec_of(explainer: type) -> ExplainerSpec | None:
    """The description under which this very class is registered."""
    for method in plugins().specs.values():
        module, _, attribute = method.path.partition(":")
        if getattr(sys.modules.get(module), attribute, None) is explainer:
            return method
    return None


def _broken(plugin: str, error: str) -> str:
    return f"The plugin {plugin!r} failed to load with {error}. Reinstall it with its dependencies."


def _why_unknown(name: str) -> str:
    installed = plugins()
    homes = {method: plugin for plugin, methods in OWN_PLUGINS.items() for method in methods}
    plugin = homes.get(name, name)
    if plugin in installed.broken:
        return _broken(plugin, installed.broken[plugin])
    if name in homes:
        return (
            f"The method {name!r} is in the plugin pellucid-{plugin}, which is not installed. "
            f"From a checkout of Pellucid: pip install ./core ./plugins/{plugin}"
        )
    failures = "".join(f" {_broken(*failure)}" for failure in installed.broken.items())
    return f"There is no method {name!r}. {suggestion(name, sorted({*installed.specs, *homes}))}{failures}"
