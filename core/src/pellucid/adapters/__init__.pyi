from . import answers as answers, structure as structure
from .base import Vocabulary as Vocabulary
from .costs import affordable_passes as affordable_passes
from .estimators import offsets as offsets, parameters as parameters, retraining as retraining
from .networks.sites import Site as Site
from .networks.spatial import spatial_layers as spatial_layers
from .protocols.layers import LayerModel as LayerModel
from .protocols.parameters import Factors as Factors, ParameterModel as ParameterModel
from .protocols.texts import TextModel as TextModel
from .protocols.trees import TreeModel as TreeModel
from .sequences import flattened as flattened, has_steps_last as has_steps_last, variables_of as variables_of
from .targets import Targets as Targets
from .trees.ensemble import Tree as Tree, Trees as Trees
