"""DiVE for Pellucid: counterfactual images that show what a classifier leans on.

Names load on first use, so that listing the methods does not import torch.
"""

import lazy_loader

__version__ = "0.2.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
