"""Where the user's constraints meet the relations: the names of one-hot groups, and contradictions."""

from typing import Any

import attrs
import numpy as np

from pellucid import OptionError
from pellucid.data import EncodedRows
from pellucid.toolkit import format_list, suggestion
from pellucid_counterfactuals.constraints.column_limits import Limits
from pellucid_counterfactuals.constraints.declared import Constraints, as_columns
from pellucid_counterfactuals.relations.derivations import Declared
from pellucid_counterfactuals.relations.groups import Group
from pellucid_counterfactuals.relations.one_hot import OneHot
from pellucid_counterfactuals.relations.table_relations import Relations


def as_links(linked: Any) -> tuple[tuple[Any, ...], ...]:
    """Several lists of columns, or one such list by itself."""
    links = as_columns(linked)
    if not any(isinstance(link, list | tuple | set) for link in links):
        links = (links,) if links else ()
    links = tuple(map(as_columns, links))
    if any(len(link) < 2 for link in links):
        raise OptionError(
            f"linked must hold lists of at least two columns, such as [['town', 'country']], not {linked!r}."
        )
    return links


def limits_of(source: EncodedRows, constraints: Constraints, relations: Relations) -> Limits:
    """The limits of constraints that may also name one-hot groups."""

    def columns_of(key: Any) -> list[Any]:
        one_hot = relations.one_hot_named(key)
        return [key] if one_hot is None else [source.table.names[place] for place in source.places[one_hot.columns]]

    for key in (*constraints.increase, *constraints.decrease, *constraints.max_change):
        if relations.one_hot_named(key) is not None:
            raise OptionError(f"The categories of {key!r} have no order. List those that it may take in ranges.")
    combinations = {}
    for key, labels in constraints.ranges.items():
        if (one_hot := relations.one_hot_named(key)) is not None:
            group = relations.group_by_column.get(one_hot.columns[0])
            if group is None or key in constraints.frozen:
                raise OptionError(f"{key!r} cannot have a range, since it is frozen or follows from another column.")
            combinations[group.carrier] = _having(group, one_hot, labels, len(source.features))
    by_column = attrs.evolve(
        constraints,
        frozen=tuple(column for key in constraints.frozen for column in columns_of(key)),
        ranges={key: ends for key, ends in constraints.ranges.items() if relations.one_hot_named(key) is None},
        costs={column: cost for key, cost in constraints.costs.items() for column in columns_of(key)},
    )
    limits = attrs.evolve(Limits.of(source, by_column), combinations=combinations)
    _check_derived(limits, relations)
    for group in relations.folding.groups:
        _check_group(limits, group, relations)
    return limits


def _having(group: Group, one_hot: OneHot, labels: Any, width: int) -> np.ndarray:
    """(codes,): the combinations in which the one-hot columns read as one of the labels."""
    rows = np.zeros((len(group.combinations), width))
    rows[:, group.columns] = group.combinations
    known = [one_hot.label(row) for row in rows]
    wanted = list(map(str, as_columns(labels)))
    for label in wanted:
        if label not in known:
            raise OptionError(f"{one_hot.name!r} has no category {label!r} in the data. {suggestion(label, known)}")
    return np.isin(known, wanted)


def _check_derived(limits: Limits, relations: Relations) -> None:
    for derivation in relations.folding.derivations:
        if isinstance(derivation, Declared) and not limits.moves[derivation.column].any():
            raise OptionError(
                f"{derivation.feature.name!r} is both frozen and derived, so it could not follow the columns that it "
                "is computed from. Freeze those instead."
            )


def _check_group(limits: Limits, group: Group, relations: Relations) -> None:
    """Refuse ranges that no combination meets, and for declared links, moves that no two combinations allow."""
    names = format_list(relations.names_in(group))
    fits = limits.combinations.get(group.carrier, np.ones(len(group.combinations), bool)).copy()
    for column, values in zip(group.columns, group.combinations.T, strict=True):
        low, high = limits.bounds[column]
        fits &= ~(values < low) & ~(values > high)
        if column in limits.levels:
            fits &= np.isin(values, np.flatnonzero(limits.levels[column]))
    if not fits.any() and len(group.columns) == 1:
        raise OptionError(f"None of the few values that {names} takes is in its range. Name it in unlinked to free it.")
    if not fits.any():
        raise OptionError(f"The constraints contradict the link between {names}: no fitted row is within their ranges.")
    moves = limits.moves[group.columns]
    if not relations.is_declared(group) or not moves.any():
        return
    can_move = ~np.eye(len(fits), dtype=bool)
    for (down, up), values in zip(moves, group.combinations.T, strict=True):
        steps = values - values[:, None]
        can_move &= ~(steps < down) & ~(steps > up)
    is_asked_to_move = np.isfinite(moves).any(axis=1) & moves.any(axis=1)
    is_asked_to_move |= np.isfinite(limits.bounds[group.columns]).any(axis=1) | np.isin(group.columns, [*limits.levels])
    if is_asked_to_move.any() and not can_move.any():
        raise OptionError(f"The constraints contradict the link between {names}: none could move without breaking one.")
