"""Loads the installed plugins one by one, so that a broken one harms no other."""

import functools
import pkgutil
import re
from collections.abc import Callable, Iterator
from typing import Any

import attrs
import importlib_metadata
import pluggy

from pellucid import hookspecs
from pellucid.hookspecs import ExplainerSpec
from pellucid.toolkit.messages import describe_error, format_list


@attrs.define
class Plugins:
    """The plugins found: their methods, their hooks, and the errors of those that failed."""

    manager: pluggy.PluginManager
    specs: dict[str, ExplainerSpec] = attrs.Factory(dict)
    owners: dict[str, str] = attrs.Factory(dict)
    broken: dict[str, str] = attrs.Factory(dict)
    # By a plugin's name and a class's, where each of the plugins' own result types is.
    result_paths: dict[tuple[str, str], str] = attrs.Factory(dict)

    def add(self, entry: importlib_metadata.EntryPoint) -> None:
        """Load one plugin, or keep its error."""
        name = f"{entry.name} ({entry.value})" if self.manager.has_plugin(entry.name) else entry.name
        try:
            self.manager.register(entry.load(), name)
            self.manager.check_pending()
            result_paths = _by_class_name(name, self._listed("pellucid_results", name))
            self._claim(name, self._listed("pellucid_explainers", name))
            self.result_paths |= result_paths
        except (Exception, SystemExit) as error:
            if self.manager.has_plugin(name):
                self.manager.unregister(name=name)
            self.broken[name] = describe_error(error)

    def each(self, hook: str) -> Iterator[tuple[str, Callable[..., Any]]]:
        """Each plugin's name and its own caller of `hook`, in pluggy's calling order."""
        for implementation in reversed(getattr(self.manager.hook, hook).get_hookimpls()):
            yield implementation.plugin_name, self._alone(hook, implementation.plugin_name)

    def owners_of(self, result: str) -> list[str]:
        """The plugins that have a result type of this name. Where Pellucid's own have one, no other counts."""
        owners = [plugin for plugin, name in self.result_paths if name == result]
        return [plugin for plugin in owners if plugin in OWN_PLUGINS] or owners

    def _listed(self, hook: str, name: str) -> list[Any]:
        return [item for items in self._alone(hook, name)() for item in items]

    def _alone(self, hook: str, name: str) -> Callable[..., Any]:
        others = [plugin for other, plugin in self.manager.list_name_plugin() if other != name]
        return self.manager.subset_hook_caller(hook, others)

    def _claim(self, owner: str, specs: list[ExplainerSpec]) -> None:
        for spec in specs:
            if not isinstance(spec, ExplainerSpec):
                raise TypeError(f"pellucid_explainers must return ExplainerSpec objects, not {spec!r}")
            if spec.name in self.specs:
                raise ValueError(f"the method name {spec.name!r} is taken by the plugin {self.owners[spec.name]!r}")
        for spec in specs:
            self.specs[spec.name] = spec
            self.owners[spec.name] = owner


def _by_class_name(plugin: str, paths: list[Any]) -> dict[tuple[str, str], str]:
    by_name = {}
    for path in paths:
        if not isinstance(path, str) or not re.fullmatch(hookspecs.CLASS_PATH, path):
            raise TypeError(f'pellucid_results must return texts of the form "module:Class", not {path!r}')
        key = plugin, path.partition(":")[2]
        if key in by_name:
            raise ValueError(f"pellucid_results names two classes {key[1]!r}")
        by_name[key] = path
    return by_name


@functools.cache
def plugins() -> Plugins:
    """The installed plugins, discovered on first use."""
    manager = pluggy.PluginManager("pellucid")
    manager.add_hookspecs(hookspecs)
    installed = Plugins(manager)
    # The bundle and a part, installed together, declare the same entry point twice.
    entries = {(entry.name, entry.value): entry for entry in importlib_metadata.entry_points(group="pellucid")}
    # Pellucid's own distributions go first, so that a newcomer cannot displace a method by reusing its name.
    for key in sorted(entries, key=lambda key: (not _is_ours(entries[key]), key)):
        installed.add(entries[key])
    return installed


def result_type(name: str) -> Any:
    """The class behind `pellucid.Name`, imported now."""
    owners = plugins().owners_of(name)
    if not owners:
        raise AttributeError(f"module 'pellucid' has no attribute {name!r}, and no installed plugin has such a result")
    if len(owners) > 1:
        raise AttributeError(f"The plugins {format_list(owners)} each have a result {name!r}. Import it from one.")
    return pkgutil.resolve_name(plugins().result_paths[owners[0], name])


# The plugins of this project, with their methods: an unknown name can then say what to install.
OWN_PLUGINS = {
    "global": ("ale", "partial-dependence", "pd-variance", "permutation-importance"),
    "anchors": ("anchor-image", "anchor-tabular", "anchor-text"),
    "counterfactuals": (
        "cem",
        "counterfactual",
        "counterfactual-proto",
        "counterfactual-rl",
        "pertinent-positive",
        "recourse",
    ),
    "dive": ("concepts", "dive", "progressive-exaggeration"),
    "ig": ("integrated-gradients", "grad-cam"),
    "report": (),
    "shap": ("kernel-shap", "shap", "tree-shap"),
    "similarity": ("similarity",),
}


def _is_ours(entry: importlib_metadata.EntryPoint) -> bool:
    return entry.module.partition(".")[0] in {"pellucid", *(f"pellucid_{name}" for name in OWN_PLUGINS)}
