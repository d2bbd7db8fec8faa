from .methods.ale import AccumulatedLocalEffects as AccumulatedLocalEffects
from .methods.partial_dependence import PartialDependence as PartialDependence
from .methods.pd_variance import PartialDependenceVariance as PartialDependenceVariance
from .methods.permutation import PermutationImportance as PermutationImportance
from .metrics.custom import Metric as Metric
from .results.effects import Effect as Effect, Effects as Effects

__version__: str
