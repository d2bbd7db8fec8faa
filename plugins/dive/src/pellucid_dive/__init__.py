"""DiVE for Pellucid: counterfactual images that show what a classifier leans on.

Names load on first use, so that listing the methods does not import torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pellucid_dive.auditing import audit
    from pellucid_dive.baselines import BASELINES
    from pellucid_dive.generator import Generator
    from pellucid_dive.plots import plot_success
    from pellucid_dive.sources import ImageFolder

__version__ = "0.1.0"
__all__ = ["BASELINES", "Generator", "ImageFolder", "audit", "plot_success"]

_HOMES = {
    "audit": "auditing",
    "BASELINES": "baselines",
    "Generator": "generator",
    "ImageFolder": "sources",
    "plot_success": "plots",
}


def __getattr__(name: str) -> Any:
    if name == "measures":
        return import_module("pellucid_dive.measures")
    if name not in _HOMES:
        raise AttributeError(f"module 'pellucid_dive' has no attribute {name!r}")
    return getattr(import_module(f"pellucid_dive.{_HOMES[name]}"), name)
