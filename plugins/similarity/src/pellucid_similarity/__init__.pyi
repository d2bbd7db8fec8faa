from .methods.similarity import GradientSimilarity as GradientSimilarity
from .results.neighbours import Neighbours as Neighbours
from .results.suspects import Suspects as Suspects

__version__: str
