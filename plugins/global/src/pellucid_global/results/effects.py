"""How the prediction varies with a feature, or a pair."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from pellucid import OptionError, Result
from pellucid.data import position_of
from pellucid.plots import draw
from pellucid.toolkit import format_list, format_value, output_positions, scale_name, to_columns

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PLOTS = "pellucid_global.results.plots"
_MAX_DRAWN_EFFECTS = 24
_DRAWN_CURVES = 50  # With individual=True.


@attrs.frozen(eq=False, kw_only=True)
class Effect:
    """One curve or surface. The first four fields have an entry for each of its one or two features.

    Where a feature has missing values, its grid ends with one: NaN, NaT, or None among categories.

    Attributes:
        features: The names of the features.
        kinds: For each, "number", "date" or "category".
        grids: For each, the points at which it was tried.
        rugs: For each, the deciles of the data; empty for categories.
        values: (grid..., outputs): the effect at each point.
        stderr: Like `values`: their standard errors.
        support: (grid...): the rows of the data at or around each point.
        individual: (rows, grid..., outputs): the curves of single rows, where the method has them.
    """

    features: tuple[Any, ...]
    kinds: tuple[str, ...]
    grids: tuple[np.ndarray, ...]
    rugs: tuple[np.ndarray, ...]
    values: np.ndarray
    stderr: np.ndarray
    support: np.ndarray
    individual: np.ndarray | None = None

    @property
    def grid(self) -> Any:
        """The points of a curve, or the two arrays of points of a surface."""
        return self.grids[0] if len(self.grids) == 1 else self.grids

    @property
    def deciles(self) -> Any:
        """The nine deciles of the feature in the data, or of both features."""
        return self.rugs[0] if len(self.rugs) == 1 else self.rugs

    @property
    def name(self) -> str:
        return " × ".join(map(str, self.features))

    def points(self, axis: int) -> list[Any]:
        """A grid as Python values, with None for the missing one."""
        grid = self.grids[axis]
        if grid.dtype.kind in "mM" and np.datetime_data(grid.dtype)[0] == "ns":  # Python's dates stop at microseconds.
            grid = grid.astype(f"{grid.dtype.kind}8[us]")
        return [None if point != point else point for point in grid.tolist()]

    def flipped(self) -> "Effect":
        """The same surface with its features the other way round."""
        return Effect(
            **{name: getattr(self, name)[::-1] for name in ("features", "kinds", "grids", "rugs")},
            **{name: getattr(self, name).swapaxes(0, 1) for name in ("values", "stderr", "support")},
            individual=None if self.individual is None else self.individual.swapaxes(1, 2),
        )


@attrs.frozen(eq=False, repr=False, kw_only=True)
class Effects(Result):
    """Curves and surfaces: `result["alcohol"]`, `result["a", "b"]`. Iterating gives each `Effect`.

    Attributes:
        effects: An `Effect` for each feature or pair.
        feature_names: All columns of the table.
        output_names: The class or output that each entry of the last axis belongs to.
        space: The scale of the numbers, such as "probability".
        offset: (outputs,): the mean prediction, where the curves are centred on zero.
        individual_rows: The rows of the data that have a curve of their own.
    """

    effects: tuple[Effect, ...]
    feature_names: tuple[Any, ...]
    output_names: tuple[Any, ...]
    space: str
    offset: np.ndarray | None = None
    individual_rows: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.effects)

    def __iter__(self) -> Iterator[Effect]:
        return iter(self.effects)

    def __getitem__(self, key: Any) -> Effect:
        parts = key if isinstance(key, tuple) and key not in self.feature_names else (key,)
        wanted = tuple(self.feature_names[position_of(part, self.feature_names)] for part in parts)
        for effect in self.effects:
            if effect.features == wanted:
                return effect
            if effect.features == wanted[::-1]:
                return effect.flipped()
        raise OptionError(
            f"The result has no effect of {key!r}, only of {format_list(effect.name for effect in self)}. "
            "Name it in explain(X, features=[...])."
        )

    def plot(
        self,
        features: Sequence[Any] | None = None,
        *,
        outputs: Sequence[Any] | None = None,
        individual: int | Sequence[int] = 0,
        centre: bool = False,
        offset: bool = False,
        share_y: bool = True,
        columns: int | None = None,
        ax: Any = None,
    ) -> "Figure":
        """A panel for each effect, with a band of two standard errors and the data's deciles.

        Args:
            features: The effects to draw; by default all, or the 24 strongest.
            outputs: The outputs to draw, by name.
            individual: How many rows' own curves to draw too, or which rows of the data.
            centre: Start every curve at zero.
            offset: Add the mean prediction back to centred curves.
            share_y: Give all curves one vertical scale.
            columns: Panels in a row.
            ax: Your own matplotlib axes: one for each panel, or one whose place they share.
        """
        if features is None:
            strongest = sorted(self, key=lambda effect: -np.ptp(effect.values))[:_MAX_DRAWN_EFFECTS]
            chosen = [effect for effect in self if effect in strongest]
        else:
            keys: Any = [features] if isinstance(features, str | int | np.integer | tuple) else features
            chosen = [self[key] for key in keys]
        shift = self.offset if offset and self.offset is not None else np.zeros(len(self.output_names))
        rows = self._individual_positions(individual)
        positions = output_positions(outputs, self.output_names)
        return draw(f"{_PLOTS}:plot_effects", self, chosen, positions, rows, centre, shift, share_y, columns, ax)

    def _individual_positions(self, wanted: int | Sequence[int]) -> list[int]:
        kept = [] if self.individual_rows is None else self.individual_rows.tolist()
        if isinstance(wanted, int | np.integer):
            count = min(len(kept), _DRAWN_CURVES if wanted is True else wanted)
            if count or not wanted:
                return [len(kept) * step // count for step in range(count)]
        elif set(wanted) <= set(kept):
            return [kept.index(row) for row in wanted]
        raise OptionError("The result has no curves for these rows. Use partial-dependence with individual=True.")

    def headline(self) -> str:
        return f"Effects on the {scale_name(self.space, self.output_names)}"

    def frame_columns(self) -> dict[str, list[Any]]:
        rows = []
        for effect in self:
            names = (*effect.features, None)[:2]
            points = [effect.points(axis) for axis in range(len(effect.grids))]
            for index in np.ndindex(effect.values.shape):
                at = (*(axis[i] for axis, i in zip(points, index, strict=False)), None)
                numbers = effect.values[index].item(), effect.stderr[index].item()
                rows.append((names[0], at[0], names[1], at[1], self.output_names[index[-1]], *numbers))
        columns = to_columns(["feature", "grid", "feature_2", "grid_2", "output", "value", "stderr"], rows)
        pairs = any(len(effect.features) == 2 for effect in self)
        return {name: column for name, column in columns.items() if pairs or not name.endswith("_2")}

    def printed_columns(self) -> dict[str, list[Any]]:
        rows = []
        for effect in self:
            for output, name in enumerate(self.output_names):
                values = effect.values[..., output]
                ends = []
                for flat in (values.argmin(), values.argmax()):
                    index = np.unravel_index(flat, values.shape)
                    ends += [
                        values[index],
                        ", ".join(format_value(effect.points(axis)[i]) for axis, i in enumerate(index)),
                    ]
                rows.append((effect.name, name, *ends, effect.stderr[..., output].max()))
        columns = to_columns(["feature", "output", "lowest", "lowest at", "highest", "highest at", "max stderr"], rows)
        return {name: column for name, column in columns.items() if name != "output" or len(self.output_names) > 1}
