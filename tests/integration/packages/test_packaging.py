"""The bundle repeats what its parts declare."""

import importlib
import tomllib

from pellucid import registry
from pellucid.discovery import OWN_PLUGINS
from support.helpers import ROOT

FOLDERS = [ROOT / "core", *sorted((ROOT / "plugins").iterdir())]
SETTINGS = tomllib.loads((ROOT / "pyproject.toml").read_text())
BUNDLE = SETTINGS["project"]
PARTS = [tomllib.loads((folder / "pyproject.toml").read_text())["project"] for folder in FOLDERS]


def test_versions_agree():
    for part in PARTS:
        assert part["version"] + "+all" == BUNDLE["version"]
        assert importlib.import_module(part["name"].replace("-", "_")).__version__ == part["version"]


def test_the_bundle_has_every_entry_point_package_and_dependency():
    entries = {name: module for part in PARTS for name, module in part["entry-points"]["pellucid"].items()}
    assert BUNDLE["entry-points"]["pellucid"] == entries
    packages = {
        path.parent.relative_to(ROOT).as_posix() for folder in FOLDERS for path in folder.glob("src/*/py.typed")
    }
    assert set(SETTINGS["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]) == packages
    needed = {need for part in PARTS for need in part["dependencies"] if not need.startswith("pellucid")}
    assert needed <= set(BUNDLE["dependencies"])


def test_the_core_knows_which_plugin_holds_each_method():
    installed = {(entry.plugin, entry.name) for entry in registry.list()}
    assert {(plugin, name) for plugin, names in OWN_PLUGINS.items() for name in names} == installed
