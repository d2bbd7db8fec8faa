"""Integrated gradients and Grad-CAM for Pellucid, and a check of any attribution's faithfulness."""

from typing import TYPE_CHECKING

from pellucid.toolkit import lazy_exports

if TYPE_CHECKING:
    from pellucid_ig.deletion.curves import faithfulness
    from pellucid_ig.methods.grad_cam import GradCam
    from pellucid_ig.methods.integrated_gradients import IntegratedGradients
    from pellucid_ig.results.faithfulness import Faithfulness

__version__ = "0.1.0"
__all__ = ["Faithfulness", "GradCam", "IntegratedGradients", "faithfulness"]

if not TYPE_CHECKING:  # A type checker would take any misspelt name for a lazy one.
    __getattr__ = lazy_exports(
        __name__,
        {
            "Faithfulness": "results.faithfulness",
            "GradCam": "methods.grad_cam",
            "IntegratedGradients": "methods.integrated_gradients",
            "faithfulness": "deletion.curves",
        },
    )


def __dir__() -> list[str]:
    return __all__
