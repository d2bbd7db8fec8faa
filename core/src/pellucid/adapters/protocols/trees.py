"""Models that are sums of trees, or have those inside."""

from typing import TYPE_CHECKING, Any

from pellucid.adapters.protocols.base import AdapterProtocol, is_default
from pellucid.adapters.structure import Part, of_trees
from pellucid.adapters.trees import Trees
from pellucid.errors import ModelError


class TreeModel(AdapterProtocol):
    """An adapter offers its model to the methods that read trees by defining `trees`.

    A method asks `TreeModel.behind(adapter).trees()`.
    """

    __slots__ = ()

    if TYPE_CHECKING:  # The adapter's own.
        model: Any
        classes: tuple[Any, ...] | None

    def trees(self, first: int | None = None) -> Trees:
        """The tree form, read afresh; with `first`, of only that many boosting rounds or members of a forest."""
        raise ModelError.of(f"This {type(self.model).__name__} is no tree ensemble", "Use shap or kernel-shap.")

    def structure(self, first: int | None = None) -> Part:
        """The model as sums of trees and linear terms, read afresh. By default that is just its `trees`."""
        return of_trees(self.trees(first), self.classes)

    @property
    def has_trees(self) -> bool:
        """Whether the model is a tree ensemble. It is taken for one if its adapter defines `trees`."""
        return not is_default(self.trees, TreeModel.trees)

    @property
    def has_trees_inside(self) -> bool:
        """Whether it is a tree ensemble, or has one among its members."""
        return self.has_trees

    @property
    def outruns_trees(self) -> bool:
        """Whether the model predicts faster than its `trees` can be followed, so that they are no shortcut."""
        return False

    @property
    def may_predict_otherwise(self) -> bool:
        """Whether an option or an override may make its answers differ from its `structure`, on any row."""
        return False
