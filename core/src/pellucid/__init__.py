"""Pellucid explains trained models.

Public names load on first use, so that `import pellucid` costs next to nothing. The result types of all installed
plugins are among them, such as `pellucid.Anchors`.
"""

from typing import Any

import lazy_loader

from pellucid import discovery

__version__ = "0.2.0"
_own_name, _, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    # Python asks for each submodule here before it imports it, which must not load the plugins.
    if name not in __all__ and name[:1].isupper():
        return discovery.result_type(name)
    return _own_name(name)


def __dir__() -> list[str]:
    return sorted({*__all__, *(name for _, name in discovery.plugins().result_paths)})
