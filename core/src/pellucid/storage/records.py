"""The classes whose objects a file can hold: the core's own, and those that plugins declare."""

import pkgutil
import sys
from typing import Any, TypeVar

from pellucid.discovery import OWN_PLUGINS, plugins
from pellucid.errors import FileError
from pellucid.toolkit.messages import describe_error, format_list

Record = TypeVar("Record", bound=type)
# A plugin's name and its class's. The core's classes, and in files of 0.1 all of Pellucid's own, have just the latter.
Name = str | list[str]

_CORE_RECORDS: dict[str, type] = {}


def record(cls: Record) -> Record:
    """Let an attrs class of the core be stored. Its name and its fields' names become part of the file format."""
    _CORE_RECORDS[cls.__name__] = cls
    return cls


def name_of(cls: type) -> Name | None:
    """What a file calls this very class; None if it cannot hold it."""
    if _CORE_RECORDS.get(cls.__name__) is cls:
        return cls.__name__
    for (plugin, name), path in plugins().result_paths.items():
        if name == cls.__name__ and getattr(sys.modules.get(path.partition(":")[0]), name, None) is cls:
            return [plugin, name]
    return None


def class_named(name: Name) -> Any:
    """Undo `name_of`."""
    if isinstance(name, str) and name in _CORE_RECORDS:
        return _CORE_RECORDS[name]
    plugin, class_name = (_own_plugin_with(name), name) if isinstance(name, str) else name
    installed = plugins()
    holds = f"The file holds a {class_name} of the plugin {plugin!r}"
    if plugin in installed.broken:
        raise FileError(f"{holds}, which failed to load with {installed.broken[plugin]}. Reinstall it.")
    if not installed.manager.has_plugin(plugin):
        raise FileError(f"{holds}, which is not installed. Install it to open the file.")
    if (plugin, class_name) not in installed.result_paths:
        raise FileError(f"{holds}, but the installed version has no such result. Install the one that saved it.")
    try:
        return pkgutil.resolve_name(installed.result_paths[plugin, class_name])
    except Exception as error:  # Importing a stranger's module can raise anything.
        raise FileError(f"{holds}, which failed to load with {describe_error(error)}. Reinstall it.") from error


def _own_plugin_with(name: str) -> str:
    for plugin in plugins().owners_of(name):
        if plugin in OWN_PLUGINS:
            return plugin
    absent = [f"pellucid-{plugin}" for plugin in OWN_PLUGINS if not plugins().manager.has_plugin(plugin)]
    if not absent:
        raise ValueError(f"no result type is called {name!r}")
    raise FileError(
        f"The file holds a {name}, which no installed plugin has. Install the plugin of the method that made it, "
        f"which is among {format_list(absent)}."
    )
