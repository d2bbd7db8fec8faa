"""Integrated gradients and Grad-CAM for Pellucid, and a check of any attribution's faithfulness."""

from typing import TYPE_CHECKING

from pellucid.toolkit import lazy_exports

if TYPE_CHECKING:
    from pellucid_ig.deletion import faithfulness
    from pellucid_ig.explainer import IntegratedGradients
    from pellucid_ig.grad_cam import GradCam

__version__ = "0.1.0"
__all__ = ["GradCam", "IntegratedGradients", "faithfulness"]

if not TYPE_CHECKING:  # A type checker would take any misspelt name for a lazy one.
    __getattr__ = lazy_exports(
        __name__, {"GradCam": "grad_cam", "IntegratedGradients": "explainer", "faithfulness": "deletion"}
    )


def __dir__() -> list[str]:
    return __all__
