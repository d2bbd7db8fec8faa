"""The classes whose objects a file can hold: the core's own, and those that plugins declare."""

import pkgutil
import sys
from typing import Any, TypeVar

from pellucid.discovery import plugins
from pellucid.errors import FileError, describe_error

Record = TypeVar("Record", bound=type)
Name = str | list[str]  # A core class's name; or a plugin's name and its class's.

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
    if isinstance(name, str):
        return _CORE_RECORDS[name]
    plugin, class_name = name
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
