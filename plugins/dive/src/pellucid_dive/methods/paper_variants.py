"""The methods that the paper compares, as options: `registry.get("dive")(adapter, **BASELINES["xGEM+"])`."""

from typing import Any

# The paper shows the decoder's own image, unpruned. xGEM has neither the sparsity nor the diversity term.
_PAPER = {"residual": False, "prune": False, "masks": "none", "perceptual": None}
_XGEM = _PAPER | {"sparsity": 0.0, "diversity": 0.0}
_DIVE = _PAPER | {"perceptual": "microsoft/resnet-50"}

BASELINES: dict[str, dict[str, Any]] = {
    "xGEM": _XGEM | {"beta": 1.0, "architecture": "plain"},
    "xGEM+": _XGEM | {"beta": 1.0},
    "xGEM++": _XGEM,
    "DiVE--": _PAPER,
    "DiVE": _DIVE,
    "DiVE-random": _DIVE | {"masks": "random"},
    "DiVE-Fisher": _DIVE | {"masks": "fisher"},
    "DiVE-spectral": _DIVE | {"masks": "spectral"},
}
