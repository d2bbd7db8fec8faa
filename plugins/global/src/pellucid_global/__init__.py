"""Global methods for Pellucid: ALE, partial dependence, its variance, and permutation importance."""

from pellucid_global.metric import Metric

__all__ = ["Metric"]
__version__ = "0.1.0"
