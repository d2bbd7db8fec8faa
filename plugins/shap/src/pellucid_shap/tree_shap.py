"""Exact Shapley values of tree ensembles (Lundberg et al., 2020)."""

from typing import Any, Self

import attrs
import numpy as np

from pellucid import Adapter, Attribution, NotFittedError, OptionError, options
from pellucid.adapters import Trees, offsets
from pellucid.data import Table
from pellucid_shap.background import BackgroundMethod
from pellucid_shap.ensemble import Ensemble
from pellucid_shap.output_spaces import OutputSpace
from pellucid_shap.tree_solver import Chunk, RoutedBackground, Solver

_MAX_NUMBERS = 2**29  # In a result: 4 GiB.
_CHUNK_NUMBERS = 2**22  # In the credits that one worker holds at a time.


@attrs.frozen(eq=False, kw_only=True)
class TreeShap(BackgroundMethod):
    """Path-dependent without `fit`, and interventional over the background after `fit(background)`.

    Args:
        space: The output to explain. "raw" is a booster's margin, or the mean of a forest's trees. "probability" and
            "loss" are the others. The loss is the log loss or the squared error, and needs `explain(X, y)`.
        interactions: Also compute the values of all pairs. Each row of that matrix adds up to the feature's value.
        trees: Use only this many boosting rounds, or members of a forest.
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

    space: str = attrs.field(default="raw", validator=options.one_of("raw", "probability", "loss"))
    interactions: bool = attrs.field(default=False, validator=options.flag)
    trees: int | None = attrs.field(default=None, validator=options.whole(1) | options.none)
    check: bool = attrs.field(default=True, validator=options.flag)

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        OutputSpace.of(self.ensemble.trees, self.adapter, self.space)

    @property
    def takes_labels(self) -> bool:
        return self.space == "loss"

    @property
    def ensemble(self) -> Ensemble:
        """The model's present trees. They are read again if it has changed."""
        self.cache.follow(self.adapter)
        if "ensemble" not in self.cache:
            self.cache["ensemble"] = Ensemble.of(self.adapter.trees(self.trees))
        return self.cache["ensemble"]

    def fit(self, X: Any, y: Any = None, *, sample_weight: Any = None, categorical: Any = None) -> Self:
        """Take the background: the rows whose values stand in for a feature that is left out.

        Args:
            sample_weight: A weight for each row. By default they count alike.
            categorical: More columns to treat as categories, or a dict from each to names for its codes.
        """
        return super().fit(offsets.unpacked(X)[0], sample_weight=sample_weight, categorical=categorical)

    def explain(self, X: Any, y: Any = None, *, offset: Any = None, categorical: Any = None) -> Attribution:
        """Each feature's share of each row's output.

        Args:
            X: A table; or a DMatrix, Dataset or Pool, which brings its own offsets.
            y: The true answers, for `space="loss"`.
            offset: Each row's `base_margin`, `init_score` or `baseline`. It becomes part of the row's base value.
            categorical: More columns to treat as categories, or a dict from each to names for its codes.
        """
        ensemble = self.ensemble
        X, data_offset = offsets.unpacked(X)
        adapter, table = self.read(X, categorical)
        trees = ensemble.trees
        space = OutputSpace.of(trees, adapter, self.space)
        labels = space.labels(adapter, y, table.rows)
        shifts = _shifts(adapter, trees, table.rows, offset, data_offset)
        if space.kind != "raw" and not self.state:
            raise NotFittedError(
                f"space={self.space!r} is no sum over trees, and needs a background: call fit(X) first."
            )
        width = len(table.names)
        outputs = 1 if space.kind == "loss" else len(trees.base)
        per_row = width * outputs * (1 + width if self.interactions else 1)
        if table.rows * per_row > _MAX_NUMBERS:
            raise OptionError(
                f"The result would hold {table.rows * per_row:,} numbers, past the limit of {_MAX_NUMBERS:,}. "
                "Explain fewer rows at a time."
            )

        with self.running(adapter) as run:
            reference = self._reference(run.adapter, trees, table) if self.state else None
            parts = run.split_rows(table.rows, min(trees.rows_at_once, _CHUNK_NUMBERS // per_row))
            work = Solver(ensemble, space, reference, self.interactions, self.check)

            def task(part: slice) -> Chunk:
                batch = table.mix(np.arange(part.start, part.stop), 1)
                return Chunk(batch, None if labels is None else labels[part], None if shifts is None else shifts[part])

            columns = table.model_positions[ensemble.players]
            values = np.zeros((table.rows, width, outputs))
            base, predictions = np.empty((2, table.rows, outputs))
            pairs = np.zeros((table.rows, width, width, outputs)) if self.interactions else None
            for part, solution in zip(parts, run.map(work, parts, task, threads=True), strict=True):
                base[part] = solution.base
                predictions[part] = solution.predictions
                credit = np.moveaxis(solution.credit, 1, 3)
                values[part, columns] = credit[:, :, 0]
                if trees.offset is not None:
                    values[part, table.model_positions[list(trees.offset.positions)]] += solution.offset_credit
                if pairs is not None:
                    pairs[part, columns[:, None], columns] = credit[:, :, 1:] + credit[:, :, 1:].swapaxes(1, 2)
                    diagonal = np.arange(width)
                    pairs[part, diagonal, diagonal] += values[part] - pairs[part].sum(axis=2)
            game = "interventional" if self.state else "path-dependent"
            rows = len(reference.weights) if reference else 0
            return Attribution(
                info=run.info(game=game, shapley=space.kind == "raw", background_rows=rows, checked=self.check),
                values=values,
                base_values=base,
                predictions=predictions,
                interactions=pairs,
                feature_names=table.names,
                output_names=("output",) if space.kind == "loss" else adapter.name_outputs(outputs),
                space=space.name,
                data=table.plain(),
            )

    def _reference(self, adapter: Adapter, trees: Trees, table: Table) -> RoutedBackground:
        if "reference" not in self.cache:
            background = self.state["background"]
            rows = background.like(table) if background.restored else background.table
            self.cache["reference"] = RoutedBackground.of(adapter, trees, rows, background.weights)
        return self.cache["reference"]


def _shifts(adapter: Adapter, trees: Trees, rows: int, *given: Any) -> np.ndarray | None:
    """By how much each row's offset moves its raw output, if one was given in any way."""
    present = [offset for offset in given if offset is not None]
    if not present:
        return None
    if len(present) > 1 or trees.offset is not None:
        raise OptionError("The offsets are given twice. Keep either those in the data, or those of offset=.")
    if getattr(adapter, "offset_method", None) is None:
        raise offsets.unsupported()
    return trees.shift(offsets.checked(present[0], rows, len(trees.base)))
