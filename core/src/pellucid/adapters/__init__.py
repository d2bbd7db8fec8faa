"""What it takes to write an adapter, or to read a model's answers and trees. Names load on first use."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
