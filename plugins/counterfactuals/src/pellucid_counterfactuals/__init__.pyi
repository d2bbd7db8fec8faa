from .methods.cem import PertinentNegative as PertinentNegative
from .methods.positives import PertinentPositive as PertinentPositive
from .methods.prototypes import Prototypes as Prototypes
from .methods.recourse import Recourse as Recourse
from .methods.reinforced import Reinforced as Reinforced
from .methods.wachter import Wachter as Wachter
from .results.essentials import Essentials as Essentials
from .results.summary import RecourseSummary as RecourseSummary

__version__: str
