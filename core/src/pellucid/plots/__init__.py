"""Draws the results.

These helpers give a plugin's plots the same look, and keep users' text from being read as a formula.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
