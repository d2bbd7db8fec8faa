"""Tables as matrices of floats, and back into the user's own form."""

import functools
from typing import Any, Self

import attrs
import numpy as np

from pellucid.data import batches
from pellucid.data.tables.background import Background
from pellucid.data.tables.features import Feature
from pellucid.data.tables.table import Table
from pellucid.errors import DataError

# The methods that make new rows compare each with the fitted ones, so these bound their time and memory.
MAX_COLUMNS = 2000
MAX_ROWS = 50_000
_MAX_CELLS = 2**24


@attrs.frozen(eq=False)
class Reference:
    """The rows of `fit`, as they came and as a (rows, features) matrix. A large table is sampled."""

    background: Background
    features: tuple[Feature, ...]
    matrix: np.ndarray

    @classmethod
    def of(cls, table: Table, seed: int) -> Self:
        if (width := len(table.names)) > MAX_COLUMNS:
            raise DataError(f"The data has {width:,} columns, past this method's limit of {MAX_COLUMNS:,}.")
        background = Background.of(table, cls.kept_rows(table, seed))
        columns = [background.table.column(position) for position in range(width)]
        features = tuple(map(Feature.of, columns))
        encoded = [feature.encode(column) for feature, column in zip(features, columns, strict=True)]
        return cls(background, features, np.array(encoded).T)

    @staticmethod
    def kept_rows(table: Table, seed: int) -> np.ndarray:
        """(rows,): whether `of` keeps each."""
        return np.random.default_rng(seed).permutation(table.rows) < min(MAX_ROWS, _MAX_CELLS // len(table.names))

    def places(self, table: Table) -> np.ndarray:
        """Where each feature stands in another table of the same columns."""
        if table.named and self.background.table.named:
            return np.array([table.position(feature.name) for feature in self.features])
        return table.model_positions[np.argsort(self.background.table.model_positions)]

    def encode(self, table: Table) -> np.ndarray:
        """(rows, features), in the order of `features`."""
        pairs = zip(self.features, self.places(table), strict=True)
        return np.column_stack([feature.encode(table.column(place)) for feature, place in pairs])

    def coded(self, table: Table) -> "EncodedRows":
        """The rows of `table`, ready to be changed."""
        return EncodedRows(
            table, self.palette.like(table), self.gaps, self.features, self.places(table), self.encode(table)
        )

    @functools.cached_property
    def palette(self) -> Background:
        """A few rows, of which the i-th holds each column's i-th category."""
        row_count = max(1, *(len(feature.levels) for feature in self.features))
        first_present = np.isnan(self.matrix).argmin(axis=0)
        donors = np.tile(first_present, (row_count, 1))
        for position, feature in enumerate(self.features):
            if feature.levels:
                firsts = np.unique(self.matrix[:, position], return_index=True)[1]
                donors[: len(feature.levels), position] = firsts[: len(feature.levels)]
        table = self.background.table
        return attrs.evolve(self.background, table=table.with_rows(table.gather(donors)))

    @functools.cached_property
    def gaps(self) -> Background:
        """One row, with a gap in each column that has any."""
        table = self.background.table
        return attrs.evolve(
            self.background, table=table.with_rows(table.gather(np.isnan(self.matrix).argmax(axis=0)[None]))
        )

    def dump(self) -> dict[str, Any]:
        features = [attrs.asdict(feature, recurse=False) for feature in self.features]
        return {"background": self.background.dump(), "features": features, "matrix": self.matrix}

    @classmethod
    def restore(cls, saved: dict[str, Any]) -> Self:
        features = tuple(Feature(**feature) for feature in saved["features"])
        return cls(Background.restore(saved["background"]), features, saved["matrix"])


@attrs.frozen(eq=False)
class EncodedRows:
    """Some rows with their matrix. Changed copies of the matrix's rows can be turned into batches for the model."""

    table: Table
    palette: Table
    gaps: Background
    features: tuple[Feature, ...]
    places: np.ndarray
    matrix: np.ndarray

    def take(self, rows: np.ndarray) -> Self:
        return attrs.evolve(self, table=self.table.take(rows), matrix=self.matrix[rows])

    @functools.cached_property
    def _donors(self) -> Table:
        return self.table.stacked(self.palette)

    @functools.cached_property
    def dtypes(self) -> list[np.dtype[Any]]:
        return [self._donors.column(place).levels.dtype for place in self.places]

    @functools.cached_property
    def _is_its_matrix(self) -> bool:
        """Whether the matrix holds each cell as it is, and the table any number."""
        are_numbers = all(feature.kind == "number" and not feature.origin for feature in self.features)
        return are_numbers and self.table.float_dtype is not None

    def decode(self, points: np.ndarray, origins: np.ndarray) -> Any:
        """Each point as a row in the user's form. What it shares with its origin is copied from there, exactly.

        A column of integers becomes one of floats only if a point has a fraction or a gap there. A point may have a new
        gap only in a column in which the fitted rows have some.
        """
        if not len(points):
            return batches.take(self.table.mix(np.zeros(1, int), 1), slice(0, 0))
        if self._is_its_matrix:
            return self.table.from_floats(points.take(np.argsort(self.places), axis=1))
        changed = (points != self.matrix[origins]) & ~np.isnan(points)
        donors = origins[:, None].repeat(len(self.features), axis=1)
        new = {}
        for position in np.flatnonzero(changed.any(axis=0)):
            feature = self.features[position]
            place = self.places[position]
            where = changed[:, position]
            values = points[where, position]
            if feature.kind == "category":
                donors[where, place] = self.table.rows + values.astype(int)
                continue
            new[place] = feature.cells(values, self.dtypes[position])
            donors[where, place] = self.table.rows + self.palette.rows + np.arange(len(values))
        table = self._donors
        if (blanked := np.isnan(points) & ~np.isnan(self.matrix[origins])).any():
            table = table.stacked(self.gaps.like(self.table))
            donors[donors >= self.table.rows + self.palette.rows] += 1
            donors[blanked[:, np.argsort(self.places)]] = self.table.rows + self.palette.rows
        return table.extended(new).gather(donors)
