from .methods.images import AnchorImage as AnchorImage
from .methods.tables import AnchorTabular as AnchorTabular
from .methods.texts import AnchorText as AnchorText
from .results.anchors import Anchor as Anchor, Anchors as Anchors, Condition as Condition

__version__: str
