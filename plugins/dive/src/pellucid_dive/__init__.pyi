from .auditing.of_results import audit as audit
from .evaluation import measures as measures
from .evaluation.plots import plot_success as plot_success
from .generator.perceptual import IMAGENET_RANGE as IMAGENET_RANGE
from .generator.trained import Generator as Generator
from .methods.concepts import ConceptDiscovery as ConceptDiscovery
from .methods.dive import DiVE as DiVE
from .methods.exaggeration import ProgressiveExaggeration as ProgressiveExaggeration
from .methods.paper_variants import BASELINES as BASELINES
from .results.audit import Audit as Audit, Shift as Shift
from .results.concepts import Concept as Concept, Concepts as Concepts
from .results.direction import Direction as Direction
from .results.walk import Walk as Walk
from .training.sources import ImageFolder as ImageFolder

__version__: str
