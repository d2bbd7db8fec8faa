"""Prints each of the bundle's lower bounds as an exact pin, for pip's --constraint."""

import re
import tomllib
from pathlib import Path

# The tests of tables need these only as tools, so they stay at the releases that all other tests use.
NOT_PINNED = {"torch", "hypothesis", "pytest", "pytest-xdist"}

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
requirements = [
    *project["dependencies"],
    *(one for extra in project["optional-dependencies"].values() for one in extra),
]
bounds = dict(re.match(r"([\w-]+)(?:\[.*\])?>=([\d.]+)", requirement).groups() for requirement in requirements)
for name, version in bounds.items():
    if name not in NOT_PINNED:
        print(f"{name}=={version}")
