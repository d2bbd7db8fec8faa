"""A one-page report, and commands that explain model files."""

import lazy_loader

from pellucid import UnseenDataWarning as UnseenDataWarning

__version__ = "0.2.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
