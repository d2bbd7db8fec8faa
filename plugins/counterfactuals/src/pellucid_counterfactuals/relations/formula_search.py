"""Finds the columns that simple arithmetic makes of others.

A sum is a linear relation between columns, and a product is one between their logarithms. So each column is regressed
on those before it. Where next to nothing is left over, the weights are rounded and the formula is tried on every row.
"""

import graphlib
import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, Self

import attrs
import numpy as np

from pellucid import Run
from pellucid.data import Feature
from pellucid.toolkit import evenly_spaced_rows
from pellucid_counterfactuals.relations.chance import least_evidence
from pellucid_counterfactuals.relations.derivations import MIN_AGREEMENT, Formula, Term, agreement, rounding_of

_SAMPLE_ROWS = 600
_MIN_ROWS = 20
_MAX_REGRESSORS = 60  # In a wider table, a column is regressed on the terms that are most correlated with it.
_MAX_FOR_QUOTIENTS = 30  # Columns. A sum is tried over and under each of them.
_MAX_QUOTIENT_TERMS = 5
_QUOTIENT_ROUNDINGS = 5  # Steps of its column that a quotient's sum may be off by.
_MAX_TERMS = 20
_MAX_LEFT_OVER = 0.35  # Of a column's deviation, before outlying rows are set aside.
_MIN_T_VALUE = 6
_TRIMMED = 0.9  # The share of the rows, those that fit best, on which the regression is repeated.
_COARSE_STEP = 2e-4  # Of a column's deviation. A column that was never rounded has a finer one.
_SMALL_COUNT = 100  # People add 1 to counts like these before they divide by them.
_TOTAL = re.compile(r"total|sum", re.IGNORECASE)


@attrs.frozen(eq=False)
class _Columns:
    matrix: np.ndarray
    sample: np.ndarray
    features: Sequence[Feature]
    order: list[int]  # From those that look measured to those that look computed.


class _Basis(NamedTuple):
    """Terms to regress on, with a line of sample values for each. They are standardised once, for all targets."""

    terms: list[Term]
    lines: np.ndarray
    standard: np.ndarray

    @classmethod
    def of(cls, lines: Mapping[Term, np.ndarray]) -> Self:
        stacked = np.array(list(lines.values()), ndmin=2)
        return cls(list(lines), stacked, _standardised(stacked).astype(np.float32))


def find_formulas(matrix: np.ndarray, features: Sequence[Feature], columns: Sequence[int], run: Run) -> list[Formula]:
    """The formulas among `columns`, each after those whose results it takes."""
    sample = matrix[evenly_spaced_rows(len(matrix), _SAMPLE_ROWS)]
    usable = [column for column in columns if _is_quantity(features[column], sample[:, column])]
    order = sorted(usable, key=lambda column: not _is_round(features[column], sample[:, column]))
    if len(order) < 2:
        return []
    table = _Columns(matrix, sample, features, order)
    formulas: dict[int, Formula] = {}
    for is_product in (False, True):
        _add_formulas(table, formulas, is_product, run)
    if len(order) <= _MAX_FOR_QUOTIENTS:
        for column in reversed(order):
            if column not in formulas and (quotient := next(_quotients(table, column, formulas), None)):
                formulas[column] = quotient
    needs = {column: formula.inputs for column, formula in formulas.items()}
    return [formulas[column] for column in graphlib.TopologicalSorter(needs).static_order() if column in formulas]


def _is_quantity(feature: Feature, values: np.ndarray) -> bool:
    is_number = (feature.kind == "number" and not feature.origin) or feature.levels == (False, True)
    present = values[~np.isnan(values)]
    return is_number and len(present) >= _MIN_ROWS and np.ptp(present) > 0


def _is_round(feature: Feature, values: np.ndarray) -> bool:
    return feature.whole or feature.step > _COARSE_STEP * np.nanstd(values)


def _add_formulas(table: _Columns, formulas: dict[int, Formula], is_product: bool, run: Run) -> None:
    """Add those of one kind. Each column is regressed on the terms of those before it that no others explain."""
    basis = _Basis.of(
        {term: line for column in table.order for term, line in _terms(table, column, is_product).items()}
    )
    owners = np.array([term.column for term in basis.terms])
    is_usable = np.zeros(len(owners), bool)
    for column in run.steps(table.order, "looks for products" if is_product else "looks for sums"):
        related = _related(_linearised(Term(column), table.sample, is_product), basis, is_usable)
        formula = next(_formulas(table, column, related, formulas, is_product), None)
        is_usable[owners == column] = True
        if formula is not None:
            formulas[formula.column] = formula
            is_usable[owners == formula.column] = False


def _terms(table: _Columns, column: int, is_product: bool) -> dict[Term, np.ndarray]:
    """The forms in which a column may appear in a formula, with their values on the scale of the regression."""
    values = table.sample[:, column]
    is_count = table.features[column].whole and np.nanmin(values) >= 0
    terms = [Term(column)]
    if len(np.unique(values)) > 3 and np.nanmin(values) >= 0:
        if not is_product:
            terms += [Term(column, 1, logarithm=True), *([Term(column, logarithm=True)] if values.all() else [])]
        elif is_count and np.nanmedian(values) < _SMALL_COUNT:
            terms.append(Term(column, 1))
    return {term: _linearised(term, table.sample, is_product) for term in terms}


def _linearised(term: Term, points: np.ndarray, is_product: bool) -> np.ndarray:
    with np.errstate(all="ignore"):
        values = np.log(np.abs(term.values(points))) if is_product else term.values(points)
    return np.where(np.isfinite(values), values, np.nan)


def _related(
    target: np.ndarray, basis: _Basis, is_usable: np.ndarray, max_left_over: float = _MAX_LEFT_OVER
) -> list[Term]:
    """The few usable terms that explain nearly all of the target; none if there are no such."""
    present = ~np.isnan(target)
    if not is_usable.any() or present.sum() < _MIN_ROWS or not np.ptp(target[present]):
        return []
    y = _standardised(target[present][None])[0]
    usable = np.flatnonzero(is_usable)
    correlations = basis.standard[: usable[-1] + 1] @ _standardised(target[None])[0].astype(np.float32)
    likeliest = usable[np.argsort(-np.abs(correlations[usable]), kind="stable")[: min(_MAX_REGRESSORS, len(y) // 3)]]
    x = _standardised(basis.lines[likeliest][:, present])
    chosen = np.arange(len(likeliest))
    # Terms that are nearly alike hide each other's weight, so the weakest are dropped a few at a time.
    while len(chosen):
        _, t_values, left_over = _regression(x[chosen].T, y)
        if left_over > max_left_over:
            return []
        weak = int((t_values < _MIN_T_VALUE).sum())
        if not weak:
            break
        chosen = chosen[np.sort(np.argsort(t_values)[(weak + 1) // 2 :])]
    return [basis.terms[place] for place in sorted(likeliest[chosen])] if len(chosen) <= _MAX_TERMS else []


def _standardised(lines: np.ndarray) -> np.ndarray:
    """Each line with a mean of 0 and a deviation of 1. A gap counts as the mean."""
    present = ~np.isnan(lines)
    means = np.nansum(lines, axis=1, keepdims=True) / present.sum(axis=1, keepdims=True).clip(1)
    centred = np.where(present, lines - means, 0)
    return centred / centred.std(axis=1, keepdims=True).clip(1e-300)


def _regression(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """The weights with the constant last, the t-values of the others, and the deviation left by the first fit."""
    design = np.column_stack([x, np.ones(len(x))])
    kept = np.ones(len(y), bool)
    left_over = []
    for _ in range(3):
        inverse = np.linalg.inv(design[kept].T @ design[kept] + 1e-9 * np.eye(design.shape[1]))
        weights = inverse @ (design[kept].T @ y[kept])
        errors = np.abs(design @ weights - y)
        left_over.append(float(np.sqrt(np.mean(errors[kept] ** 2))))
        if left_over[0] > _MAX_LEFT_OVER:
            break
        kept = errors <= 4 * np.quantile(errors, _TRIMMED)
    t_values = np.abs(weights) / (max(left_over[-1], 1e-6) * np.sqrt(np.abs(inverse.diagonal())))
    return weights, t_values[:-1], left_over[0]


def _formulas(
    table: _Columns, column: int, related: list[Term], known: dict[int, Formula], is_product: bool
) -> Iterator[Formula]:
    """The ways to solve a relation for one of its columns that hold in the data, the likeliest first."""
    if not related:
        return
    members = [Term(column), *reversed(related)]
    if not is_product:
        members.sort(key=lambda term: not _TOTAL.search(str(table.features[term.column].name)))
    for target in members:
        terms = tuple(term for term in reversed(members) if term != target)
        is_free = target == Term(target.column) and target.column not in known
        if (
            not is_free
            or table.features[target.column].kind != "number"
            or _feeds(target.column, [term.column for term in terms], known)
        ):
            continue
        yield from _best_first(table, _fitted(table.sample, target.column, terms, is_product))


def _quotients(table: _Columns, column: int, known: dict[int, Formula]) -> Iterator[Formula]:
    """A sum over a column, such as (debt + loan) / income, or a column over a sum, such as wins / (wins + losses)."""
    if table.features[column].whole:
        return
    basis = _Basis.of({Term(other): table.sample[:, other] for other in table.order})
    is_usable = np.array([not _feeds(column, [other], known) for other in table.order])
    for other in itertools.compress(table.order, is_usable):
        alone = Formula(column, (Term(other),), np.ones(1), 0.0, False)
        for is_divisor in (True, False):
            sample = table.sample.copy()
            with np.errstate(all="ignore"):
                sums = sample[:, other] * sample[:, column] ** (1 if is_divisor else -1)
            sample[:, column] = np.where(np.isfinite(sums), sums, np.nan)
            # A column that was never rounded leaves next to nothing over, which rules most pairs out at once.
            rounding = table.features[column].step / np.nanstd(table.sample[:, column])
            max_left_over = min(_MAX_LEFT_OVER, _QUOTIENT_ROUNDINGS * rounding)
            terms = tuple(_related(sample[:, column], basis, is_usable, max_left_over))
            if 1 < len(terms) <= _MAX_QUOTIENT_TERMS:
                pairs = (
                    (total, alone) if is_divisor else (alone, total) for total in _fitted(sample, column, terms, False)
                )
                yield from _best_first(table, (attrs.evolve(top, divisor=bottom) for top, bottom in pairs))


def _best_first(table: _Columns, candidates: Iterable[Formula]) -> list[Formula]:
    """Those that hold. A rough weight may pass for rounding, so one that needs no rounding comes first."""

    def needs_rounding(formula: Formula) -> bool:
        computed = formula.unrounded(table.sample)
        actual = np.where(np.isfinite(computed), table.sample[:, formula.column], np.nan)
        return agreement(computed, actual).mean() < MIN_AGREEMENT

    return sorted(filter(None, (_checked(table, formula) for formula in candidates)), key=needs_rounding)


def _feeds(column: int, inputs: Sequence[int], known: dict[int, Formula]) -> bool:
    """Whether one of the inputs is the column, or is computed from it."""
    return any(other == column or (other in known and _feeds(column, known[other].inputs, known)) for other in inputs)


def _fitted(sample: np.ndarray, column: int, terms: tuple[Term, ...], is_product: bool) -> Iterator[Formula]:
    """Formulas with these terms, from the roundest weights to those of the regression itself."""
    lines = np.array([_linearised(term, sample, is_product) for term in (Term(column), *terms)])
    lines = lines[:, ~np.isnan(lines).any(axis=0)]
    deviations = lines.std(axis=1) if lines.shape[1] >= _MIN_ROWS else np.zeros(1)
    if not deviations.all():
        return
    standard = _standardised(lines)
    weights = _regression(standard[1:].T, standard[0])[0][:-1] * deviations[0] / deviations[1:]
    roundings = [(digits, _significant(weights, digits)) for digits in (1, 2, 3, 5, 12)]
    # People also divide by round numbers, such as the 12 months of a year.
    roundings.insert(2, (2, np.where(np.abs(weights) < 1, 1 / _significant(1 / weights, 3), _significant(weights, 2))))
    for digits, round_weights in (
        [(digits, np.round(2 * weights) / 2) for digits in (1, 3, 12)] if is_product else roundings
    ):
        formula = Formula(column, terms, round_weights, float(is_product), is_product)
        with np.errstate(all="ignore"):
            computed = formula.unrounded(sample)
            constants = sample[:, column] / computed if is_product else sample[:, column] - computed
        constants = constants[np.isfinite(constants) & (sample[:, column] != 0)]
        if round_weights.all() and len(constants):
            yield formula
            (constant,) = _significant(np.median(constants, keepdims=True), digits + 1)
            yield attrs.evolve(formula, constant=float(constant))


def _significant(values: np.ndarray, digits: int) -> np.ndarray:
    return np.array([float(f"{value:.{digits}g}") for value in values])


def _checked(table: _Columns, formula: Formula) -> Formula | None:
    """The formula with its rounding, if it holds in the data and could not do so by luck."""
    feature = table.features[formula.column]
    step = None
    for rows in (table.sample, table.matrix):
        computed = formula.unrounded(rows)
        # People fill in a value of their own where a formula has none, as after a division by zero.
        actual = rows[np.isfinite(computed), formula.column]
        computed = computed[np.isfinite(computed)]
        if (~np.isnan(actual)).sum() < _MIN_ROWS or (step := rounding_of(computed, actual, feature)) is None:
            return None
    _, counts = np.unique(actual[~np.isnan(actual)], return_counts=True)
    surprises = np.log(counts.sum() / counts).repeat(counts)
    # The rows that a formula may miss, and those that its weights were bent to, are no evidence.
    spare = len(formula.terms) + 1 + int((~agreement(computed, actual, feature.step / 2)).sum())
    evidence = np.sort(surprises)[: max(0, len(surprises) - 2 * spare)].sum()
    is_coarse = step and not agreement(computed, actual).all() and len(counts) < _MIN_ROWS
    if is_coarse or evidence < least_evidence(float(len(table.order)) ** (len(formula.inputs) + 1)):
        return None
    has_failed = ~np.isfinite(formula.unrounded(table.matrix)) & ~np.isnan(table.matrix[:, formula.inputs]).any(axis=1)
    fallbacks = np.unique(table.matrix[has_failed, formula.column])
    return attrs.evolve(formula, step=step or 0, fallback=fallbacks[0] if len(fallbacks) == 1 else np.inf)
