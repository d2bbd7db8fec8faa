"""Small tools for plugins: messages, printed tables, files, checks, shared settings and compiled code.

Names load on first use, so that a plugin's hook module stays light, and only those that use Numba or torch need them.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
