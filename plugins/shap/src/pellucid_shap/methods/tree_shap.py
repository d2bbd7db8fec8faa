"""Exact Shapley values of tree ensembles (Lundberg et al., 2020)."""

from typing import Any, Self

import attrs
import numpy as np

from pellucid import Adapter, Attribution, ModelError, NotFittedError, OptionError, explains_rows, options
from pellucid.adapters import TreeModel, Trees, offsets
from pellucid_shap.games.players import are_groups
from pellucid_shap.methods.background import SummarisingMethod
from pellucid_shap.methods.structured import StructuredModel
from pellucid_shap.structure.spaces import Space


@attrs.frozen(eq=False, kw_only=True)
class TreeShap(SummarisingMethod):
    """Path-dependent without `fit`, and interventional over the background after `fit(background)`.

    Args:
        space: The output to explain. "raw" is the scale on which the model is a sum, such as a booster's log-odds; for
            a model without one it is its own answer. "probability" and "prediction" are that answer for a classifier
            and a regressor. "loss" is the log loss or the squared error, and needs `explain(X, y)`.
        interactions: Also compute the values of all pairs. Each row of that matrix adds up to the feature's value.
        groups: Columns that play as one, as in `{"place": ["latitude", "longitude"]}`, or a list of such lists.
        trees: Use only this many boosting rounds, or members of a forest.
        columns: Whether the result has "all" columns, or only those that are "used" by some tree. The others' values
            are zero. By default it has all, unless it would then hold more than 4 GiB.
        check: Compare the sums with the model's own prediction, and raise an error if they differ. Without the check,
            the result's `predictions` are the sums.

    Example:
        ```python
        from sklearn.datasets import load_iris
        from sklearn.ensemble import RandomForestClassifier

        from pellucid_shap import TreeShap

        X, y = load_iris(return_X_y=True, as_frame=True)
        model = RandomForestClassifier(20, random_state=0).fit(X, y)
        print(TreeShap(model).explain(X[:3]))
        ```
    """

    space: str = attrs.field(default="raw", validator=options.one_of("raw", "probability", "prediction", "loss"))
    interactions: bool = attrs.field(default=False, validator=options.flag)
    groups: Any = attrs.field(default=None, validator=are_groups)
    trees: int | None = attrs.field(default=None, validator=options.whole(1) | options.none)
    columns: str | None = attrs.field(default=None, validator=options.one_of("all", "used") | options.none)
    check: bool = attrs.field(default=True, validator=options.flag)

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        if "tree" not in self._model().algorithm:
            raise ModelError("tree-shap needs a tree ensemble, and this model predicts with none. Use shap.")

    @property
    def takes_labels(self) -> bool:
        return self.space == "loss"

    def _model(self) -> StructuredModel:
        """The model's present structure. It is read again if the model has changed."""
        self.cache.follow(self.adapter)
        if "model" not in self.cache:
            space = Space.of(TreeModel.behind(self.adapter).structure(self.trees), self.adapter, self.space)
            self.cache["model"] = StructuredModel(space, self.groups, is_whole=self.trees is None)
        return self.cache["model"]

    def fit(self, X: Any, y: Any = None, *, sample_weight: Any = None, categorical: Any = None) -> Self:
        """Take the background: the rows whose values stand in for a feature that is left out.

        Args:
            sample_weight: A weight for each row. By default they count alike.
            categorical: More columns to treat as categories, or a dict from each to names for its codes.
        """
        model = self._model()
        super().fit(offsets.unpacked(X)[0], sample_weight=sample_weight, categorical=categorical)
        self.cache["model"] = attrs.evolve(model)  # Its trees need not be read again.
        return self

    @explains_rows
    def explain(self, X: Any, y: Any = None, *, offset: Any = None, categorical: Any = None) -> Attribution:
        """Each feature's share of each row's output.

        Args:
            X: A table; or a DMatrix, Dataset or Pool, which brings its own offsets.
            y: The true answers, for `space="loss"`.
            offset: Each row's `base_margin`, `init_score` or `baseline`. It becomes part of the row's base value.
            categorical: More columns to treat as categories, or a dict from each to names for its codes.
        """
        model = self._model()
        X, data_offset = offsets.unpacked(X)
        adapter, table = self.read(X, categorical)
        labels = model.space.labels(adapter, y, table.rows)
        shifts = _shifts(adapter, model.terms[0].model, table.rows, offset, data_offset)
        background = self.background
        if background is None and self.space != "raw" and not model.space.is_exact:
            raise NotFittedError(
                f"space={self.space!r} is no sum over trees, and needs a background: call fit(X) first."
            )
        with self.running(adapter, has_followed=True) as run:
            return model.explain(
                run,
                table,
                background,
                y=labels,
                shifts=shifts,
                pairs=self.interactions,
                check=self.check,
                columns=self.columns,
            )


def _shifts(adapter: Adapter, trees: Any, rows: int, *given: Any) -> np.ndarray | None:
    """By how much each row's offset moves its raw output, if one was given in any way."""
    present = [offset for offset in given if offset is not None]
    if not present:
        return None
    if getattr(adapter, "offset_method", None) is None or not isinstance(trees, Trees):
        raise offsets.unsupported()
    if len(present) > 1 or trees.offset is not None:
        raise OptionError("The offsets are given twice. Keep either those in the data, or those of offset=.")
    return trees.shift(offsets.checked(present[0], rows, len(trees.base)))
