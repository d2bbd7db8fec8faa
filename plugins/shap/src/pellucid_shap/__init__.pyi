from .methods.automatic import Shap as Shap
from .methods.kernel_shap import KernelShap as KernelShap
from .methods.tree_shap import TreeShap as TreeShap

__version__: str
