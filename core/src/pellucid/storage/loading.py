"""Opens saved results and explainers."""

import os
from typing import Any

import attrs

from pellucid import registry
from pellucid.data.tables.fitted_columns import FittedColumns
from pellucid.discovery import OWN_PLUGINS, plugins
from pellucid.errors import FileError, OptionError, PluginError
from pellucid.results import Result
from pellucid.storage import archive
from pellucid.toolkit.messages import describe_error, format_list


def load(
    path: str | os.PathLike[str], adapter: Any = None, *, max_bytes: int = archive.MAX_BYTES, **options: Any
) -> Any:
    """Open a saved result, or a saved explainer.

    Args:
        path: A `.pellucid` file.
        adapter: For an explainer, the model or adapter that it is to explain. An audit needs it to list carriers.
        max_bytes: Refuse a file that unpacks to more than this.
        options: For an explainer, its options that are code, and any others to change.
    """
    kind, content = archive.read_file(path, max_bytes)
    if isinstance(content, Result):
        return content if adapter is None else content.with_model(adapter)
    if kind != "explainer":
        raise FileError(f"{path} holds a {kind}, not a result or an explainer. Open it with the plugin that saved it.")
    try:
        method, saved, code, state = (content[key] for key in ("method", "options", "code", "state"))
        if method not in plugins().specs and content.get("plugin") not in (None, *OWN_PLUGINS, *plugins().broken):
            raise PluginError(f"{path} needs the method {method!r} of the plugin {content['plugin']!r}. Install it.")
        if adapter is None:
            raise OptionError(f"{path} holds a {method} explainer, without its model: pellucid.load(path, adapter).")
        if missing := [name for name in code if name not in options]:
            raise OptionError(
                f"The explainer in {path} had code as {format_list(missing)}, which a file does not keep. "
                f"Pass it again: pellucid.load(path, adapter, {missing[0]}=...)."
            )
        explainer_class = registry.get(method)
        # A file may hold a setting that its method has since fixed, such as the `channels` of recourse.
        fixed = {field.alias for field in attrs.fields(explainer_class) if not field.init}
        saved = {name: value for name, value in saved.items() if name not in fixed}
        explainer = explainer_class(adapter, **(saved | options))
        explainer.restore(_with_column_record(state))
        if "columns" in content:
            explainer.state["fitted_columns"] = content["columns"]
    except (KeyError, TypeError) as error:
        if isinstance(error, OptionError):
            raise
        raise FileError(f"The explainer in {path} is damaged ({describe_error(error)}). Save it again.") from error
    return explainer


def _with_column_record(state: dict[str, Any]) -> dict[str, Any]:
    """Files of 0.1 have a key for each field of `FittedColumns`."""
    if not {"columns", "width", "categorical"} <= state.keys():
        return state
    rest = dict(state)
    fields = [rest.pop(key, None) for key in ("columns", "width", "categorical", "polars_columns")]
    return rest | {"fitted_columns": FittedColumns(*fields)}


def from_json(text: str) -> Any:
    """Undo a result's `to_json`."""
    return archive.from_json(text)[1]
