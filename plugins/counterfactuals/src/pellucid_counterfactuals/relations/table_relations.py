"""All the relations of a table: those that the user declares, and those that its rows show."""

import functools
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Self

import attrs
import numpy as np

from pellucid import OptionError, Run
from pellucid.data import Feature, Reference
from pellucid.toolkit import format_list, format_value
from pellucid_counterfactuals.relations.band_search import find_bands
from pellucid_counterfactuals.relations.chance import without_copies
from pellucid_counterfactuals.relations.derivations import Declared, Decode, Derivation, agreement, rounding_of
from pellucid_counterfactuals.relations.folding import Folding
from pellucid_counterfactuals.relations.formula_search import find_formulas
from pellucid_counterfactuals.relations.groups import MAX_COMBINATIONS, Group, find_twins, has_set_levels
from pellucid_counterfactuals.relations.one_hot import OneHot, find_one_hot
from pellucid_counterfactuals.relations.pair_search import find_pairs

_PRINTED_LINES = 25


@attrs.frozen(eq=False, repr=False)
class Relations:
    """How the columns hang together. Printing shows the first relations, and iterating gives each as a sentence."""

    features: tuple[Feature, ...]
    one_hot: tuple[OneHot, ...] = ()
    linked: tuple[tuple[int, ...], ...] = ()  # As the user declared them.
    folding: Folding = attrs.Factory(Folding)

    @classmethod
    def of(
        cls,
        reference: Reference,
        scale: np.ndarray,
        *,
        linked: Sequence[Sequence[Any]],
        derived: Mapping[Any, Callable[[Any], Any]],
        unlinked: Sequence[Any] | None,
        run: Run,
    ) -> Self:
        """What is declared, and what the rows show of all but the `unlinked` columns. With None, nothing is learnt."""
        features = reference.features
        matrix = without_copies(reference.matrix)
        declared = [_declared(reference, column, function) for column, function in derived.items()]
        declared_columns = {derivation.column for derivation in declared}
        searched = [column for column in _searched(reference, matrix, unlinked) if column not in declared_columns]

        one_hot = find_one_hot(matrix, features, searched)
        links = tuple(_link(reference, one_hot, keys, declared_columns) for keys in linked)
        dummies = {int(column) for group in one_hot for column in group.columns}
        in_links = {column for link in links for column in link}
        is_amount = cls(features, tuple(one_hot)).is_amount

        taken = dummies | in_links
        formulas = find_formulas(matrix, features, [column for column in searched if column not in taken], run)
        results = {formula.column for formula in formulas}
        singles = [[column] for column in searched if column not in dummies and column not in results]
        variables = [*(group.columns.tolist() for group in one_hot), *singles]
        twins = [list(itertools.chain(*members)) for members in find_twins(matrix, variables)]
        variables = _merged([*variables, *twins, *links])

        reserved = in_links | {column for formula in formulas for column in formula.inputs}
        sources = [column for column in searched if is_amount[column]]
        bands = find_bands(matrix, sources, [columns for columns in variables if not reserved & set(columns)])
        derivations: tuple[Derivation, ...] = (*formulas, *bands, *declared)
        computed = {column for derivation in derivations for column in derivation.columns}

        levelled = [column for column in sources if has_set_levels(matrix[:, column], features[column].step)]
        groups = [
            Group.of(reference.matrix, v)
            for v in variables
            if v[0] not in computed and (len(v) > 1 or v[0] in levelled)
        ]
        _check_sizes(groups, features)
        distances = {group.carrier: group.distances(scale, is_amount) for group in groups}
        folding = Folding(tuple(groups), derivations, distances)
        free = [column for column in searched if column not in folding.followers]
        is_category = {column: column in distances or features[column].kind == "category" for column in free}
        pairs = find_pairs(folding.fold(matrix), is_category, run)
        return cls(features, tuple(one_hot), links, attrs.evolve(folding, pairs=pairs))

    @property
    def is_amount(self) -> np.ndarray:
        """(features,): whether each is a number or a date, and no part of a category."""
        is_amount = np.array([feature.kind != "category" for feature in self.features])
        for group in self.one_hot:
            is_amount[group.columns] = False
        return is_amount

    @functools.cached_property
    def names(self) -> list[Any]:
        """What each column is called in an answer. Those of a one-hot group share a name."""
        names = [feature.name for feature in self.features]
        for group in self.one_hot:
            for column in group.columns:
                names[column] = group.name
        return names

    def one_hot_named(self, name: Any) -> OneHot | None:
        """The one-hot group of that name, unless a column has it."""
        if any(feature.name == name for feature in self.features):
            return None
        return next((group for group in self.one_hot if group.name == name), None)

    def is_declared(self, group: Group) -> bool:
        return any(link[0] in group.columns for link in self.linked)

    @functools.cached_property
    def one_hot_by_column(self) -> dict[int, OneHot]:
        return {column: group for group in self.one_hot for column in group.columns.tolist()}

    @functools.cached_property
    def group_by_column(self) -> dict[int, Group]:
        return {column: group for group in self.folding.groups for column in group.columns.tolist()}

    def names_in(self, group: Group) -> list[Any]:
        return list(dict.fromkeys(self.names[column] for column in group.columns))

    def label(self, column: int, value: float) -> str:
        """A folded value in words."""
        row = np.full(len(self.features), value)
        if (group := self.group_by_column.get(column)) is not None:
            row[group.columns] = group.combinations[int(value)]
        one_hot = self.one_hot_by_column.get(column)
        return one_hot.label(row) if one_hot else format_value(self.features[column].value(row[column]))

    def are_broken(self, rows: np.ndarray, decode: Decode) -> np.ndarray:
        """(rows,): whether each of these unfolded rows goes against a relation."""
        folding = self.folding
        broken = np.zeros(len(rows), bool)
        for group in folding.groups:
            broken |= group.codes(rows) == len(group.combinations)
        for derivation in folding.derivations:
            tolerance = [self.features[column].step * 0.99 for column in derivation.columns]
            gaps = np.abs(derivation.values(rows, decode) - rows[:, derivation.columns])
            broken |= (np.isfinite(gaps) & (gaps > tolerance)).any(axis=1)
        if folding.pairs is not None:
            states = folding.pairs.of_points(folding.fold(rows))
            broken |= folding.pairs.opposed(states, np.ones(states.shape, bool)).any(axis=1)
        return broken

    def __iter__(self) -> Iterator[str]:
        yield from map(str, self.one_hot)
        for group in self.folding.groups:
            if len(names := self.names_in(group)) > 1:
                how = "are linked" if self.is_declared(group) else "determine each other"
                yield f"{' and '.join(map(str, names))} {how}"
            elif len(group.columns) == 1:
                values = [self.label(group.carrier, code) for code in np.argsort(group.combinations[:, 0])]
                yield f"{names[0]} takes only the values {', '.join(values)}"
        for derivation in self.folding.derivations:
            yield derivation.text(self.names)
        if self.folding.pairs is not None:
            yield from self.folding.pairs.lines(lambda column: str(self.names[column]), self.label)

    def __repr__(self) -> str:
        lines = list(itertools.islice(self, _PRINTED_LINES + 1))
        if len(lines) > _PRINTED_LINES:
            lines[-1] = "... and more, which list(explainer.relations) gives"
        return "\n".join(lines) or "No relations between the columns."


def _searched(reference: Reference, matrix: np.ndarray, unlinked: Sequence[Any] | None) -> list[int]:
    columns = range(len(reference.features))
    if not unlinked:
        return [] if unlinked is None else list(columns)
    left_out = _columns_named(reference, find_one_hot(matrix, reference.features, columns), unlinked)
    return [column for column in columns if column not in left_out]


def _columns_named(reference: Reference, one_hot: Sequence[OneHot], keys: Sequence[Any]) -> tuple[int, ...]:
    """Each key is a column, or the name of a one-hot group."""
    table = reference.background.table
    members = {group.name: group.columns.tolist() for group in one_hot if group.name not in table.names}
    return tuple(column for key in keys for column in members.get(key) or [table.position(key)])


def _declared(reference: Reference, key: Any, function: Callable[[Any], Any]) -> Declared:
    """The user's function for a column, once it agrees with the fitted rows."""
    table = reference.background.table
    column = table.position(key)
    feature = reference.features[column]
    derivation = Declared(column, feature, function, [other for other in range(len(table.names)) if other != column])
    computed = derivation.values(reference.matrix, lambda _: table.batch())[:, 0]
    is_compared = np.isfinite(computed) & ~np.isnan(reference.matrix[:, column])
    if not is_compared.any():
        raise OptionError(f"The derived function of {key!r} gives none of the fitted rows a value that the column has.")
    computed = computed[is_compared]
    actual = reference.matrix[is_compared, column]
    step = rounding_of(computed, actual, feature)
    if step is None:
        agrees = agreement(computed, actual)
        wrong = agrees.argmin()
        raise OptionError(
            f"The derived function of {key!r} disagrees with {1 - agrees.mean():.0%} of the fitted rows. It gives "
            f"{format_value(feature.value(computed[wrong]))} where the data has "
            f"{format_value(feature.value(actual[wrong]))}."
        )
    return attrs.evolve(derivation, step=step)


def _link(reference: Reference, one_hot: Sequence[OneHot], keys: Sequence[Any], computed: set[int]) -> tuple[int, ...]:
    columns = _columns_named(reference, one_hot, keys)
    if both := [reference.features[column].name for column in columns if column in computed]:
        raise OptionError(f"{format_list(both)} is in both linked and derived. A derived column follows by itself.")
    return columns


def _merged(variables: Sequence[Sequence[int]]) -> list[list[int]]:
    """The sets of columns, with those that overlap joined."""
    joined: dict[int, frozenset[int]] = {}
    for columns in variables:
        union = frozenset(columns).union(*(joined.get(column, ()) for column in columns))
        joined |= dict.fromkeys(union, union)
    return sorted(map(sorted, set(joined.values())))


def _check_sizes(groups: Sequence[Group], features: Sequence[Feature]) -> None:
    for group in groups:
        if len(group.combinations) > MAX_COMBINATIONS:
            raise OptionError(
                f"The linked columns {format_list([features[column].name for column in group.columns])} have "
                f"{len(group.combinations):,} combinations of values, past the limit of {MAX_COMBINATIONS:,}. "
                "If one is computed from the others, use derived."
            )
