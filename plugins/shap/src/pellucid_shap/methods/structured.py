"""Shapley values of a model whose structure is known. `shap` and `tree-shap` share this."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import attrs
import numpy as np

from pellucid import Adapter, Attribution, NotFittedError, OptionError, Run
from pellucid.adapters import TreeModel, Trees, structure
from pellucid.data import Background, Table, batches
from pellucid.toolkit import ModelCache, evenly_spaced_rows
from pellucid_shap.games import of_rows
from pellucid_shap.games.players import Players
from pellucid_shap.sampling import pace
from pellucid_shap.sampling.effort import Effort
from pellucid_shap.sampling.of_orders.permutations import Estimate
from pellucid_shap.structure import own_answers
from pellucid_shap.structure.linked import LinkedSolver
from pellucid_shap.structure.plans import Plan, Reference
from pellucid_shap.structure.solver import Chunk, Solver
from pellucid_shap.structure.spaces import Space

_MAX_NUMBERS = 2**29  # In a result: 4 GiB.
_CHUNK_NUMBERS = 2**22  # In the credits that one worker holds at a time.
_TRACED_BACKGROUND = 2000  # Rows of it on which the user's transformers are tried, beside all that are explained.
_QUICK_PAIRS = 2**18  # Of rows and background rows. Fewer are never timed beforehand.
_QUICK_VISITS = 2**28  # Of a row to a node. Nor are fewer of these.
_FIRST_TIMED_ROWS = 16
_LINKED_VISITS = 2**22  # Rows times nodes in one task behind a link, which then takes a few seconds.
_LINK_CHECKED_ROWS = 64


class Sampling(NamedTuple):
    """Asks for the true values behind a link, in the place of rescaled ones."""

    effort: Effort
    row_random: Callable[[Any], np.random.Generator]


@attrs.define(eq=False)
class StructuredModel:
    """A model's structure in one space. It keeps what later calls with the same columns and background can use."""

    space: Space
    groups: Any
    is_whole: bool  # False if only the first trees were read.
    _plans: dict[Any, Plan] = attrs.field(init=False, factory=dict)
    _references: ModelCache = attrs.field(init=False, factory=ModelCache)
    _is_link_checked: bool = attrs.field(init=False, default=False)

    @property
    def terms(self) -> list[structure.Term]:
        return self.space.whole.terms

    @property
    def algorithm(self) -> str:
        kinds = {"tree" if isinstance(term.model, Trees) else "linear" for term in self.terms}
        return " and ".join(sorted(kinds, reverse=True))

    @property
    def has_users_steps(self) -> bool:
        return any(step.needs_rows for term in self.terms for step in term.steps)

    def check_background(self, background: Background | None) -> None:
        if background is None and self.algorithm != "tree":
            raise NotFittedError(
                "A linear model does not keep the mean of its training rows, so it needs a background: call fit(X) "
                "first, with some typical rows."
            )

    def plan(self, adapter: Adapter, table: Table, background: Background | None) -> Plan:
        """A user's transformer is tried anew on each call's rows. Otherwise the plan depends on the columns alone."""
        if self.has_users_steps:
            traced = table
            rows = table.rows
            if background is not None:
                some = background.take(evenly_spaced_rows(background.table.rows, _TRACED_BACKGROUND))
                traced = table.stacked(some.like(table))
                rows += some.table.rows
            batch = batches.aligned(traced.mix(np.arange(rows), 1), adapter.feature_names, adapter.width)
            with adapter.sending(0):
                return Plan.of(self.terms, Players(table, self.groups), batch)
        if table.names not in self._plans:
            self._plans[table.names] = Plan.of(self.terms, Players(table, self.groups), None)
        return self._plans[table.names]

    def reference(self, adapter: Adapter, plan: Plan, table: Table, background: Background) -> Reference:
        if self.has_users_steps:  # They may keep their state where no snapshot reaches.
            some = background.take(evenly_spaced_rows(background.table.rows, _TRACED_BACKGROUND))
            self._references.follow(adapter.metered(), some.like(table).batch())
        if background not in self._references:
            rows = background.like(table) if background.restored else background.table
            self._references[background] = plan.reference(adapter, rows, background.weights)
        return self._references[background]

    def explain(
        self,
        run: Run,
        table: Table,
        background: Background | None,
        *,
        plan: Plan | None = None,
        y: np.ndarray | None = None,
        shifts: np.ndarray | None = None,
        pairs: bool = False,
        check: bool = True,
        columns: str | None = None,
        sampling: Sampling | None = None,
    ) -> Attribution:
        self.check_background(background)
        adapter = run.adapter
        space = self.space
        plan = plan or self.plan(adapter, table, background)
        listed = _listed(plan, columns, table.rows * space.outputs, pairs)
        per_row = space.outputs * _numbers(max(1, len(plan.used)), pairs)
        reference = None if background is None else self.reference(adapter, plan, table, background)
        check_answer = check and shifts is None and self.is_whole
        if check_answer:
            self._confirm(run, plan, table, background)
        check_answer = check_answer and not self._is_plain(adapter)
        work: Solver | LinkedSolver = Solver(plan, space, reference, pairs, check, check_answer)
        max_rows = min(plan.rows_at_once, _CHUNK_NUMBERS // per_row)
        timed_rows = _FIRST_TIMED_ROWS
        if sampling is not None and reference is not None:
            work = LinkedSolver.of(plan, space, reference, sampling.effort)
            max_rows = min(max_rows, max(1, _LINKED_VISITS // max(self._nodes, work.strata.shares.size * per_row)))
            timed_rows = min(timed_rows, 1 + max_rows // _FIRST_TIMED_ROWS)
        elif reference is not None and (pairs or not space.is_exact):
            max_rows = min(max_rows, max(1, _QUICK_PAIRS // len(reference.weights)))  # So that the progress bar moves.

        def task(part: slice) -> Chunk:
            batch = table.mix(np.arange(part.start, part.stop), 1)
            if sampling is None:
                return Chunk(batch, None if y is None else y[part], None if shifts is None else shifts[part])
            cells = table.with_rows(batch).plain()[:, table.model_positions]
            return Chunk(batch, generators=list(map(sampling.row_random, cells)))

        if self._may_take_long(table.rows, max_rows, reference) and run.options["progress"] is not False:
            uncounted = adapter.metered()
            first = min(timed_rows, max_rows, table.rows)
            work(uncounted, task(slice(0, first)))  # Compiling is no part of the pace.
            advice = f"Fewer rows, or a {'larger tolerance' if sampling else 'smaller background'}, take less."
            pace.announce(run, lambda rows: work(uncounted, task(slice(0, rows))), table.rows, first, advice)
        parts = run.split_rows(table.rows, max_rows)

        width = len(plan.players.names) if listed is None else len(listed)
        places = plan.used if len(plan.used) < width else np.arange(width)
        values = np.zeros((table.rows, width, space.outputs))
        base, predictions = np.empty((2, table.rows, space.outputs))
        interactions = np.zeros((table.rows, width, width, space.outputs)) if pairs else None
        estimates: list[Estimate] = []
        for part, solution in zip(parts, run.map(work, parts, task, threads=True), strict=True):
            credit = np.moveaxis(solution.credit, 1, 3)
            of_used = plan.players.for_result(credit[:, :, 0], axis=1)
            values[part, places] = of_used
            base[part] = solution.base
            predictions[part] = solution.predictions
            estimates += solution.estimates
            if interactions is not None:
                interactions[part, places[:, None], places] = _interactions(plan.players, credit[:, :, 1:], of_used)
        details = self._details(plan.players, background, is_rescaled=sampling is None and not space.is_exact)
        stderr = converged = None
        if estimates:
            _, of_used, samples, converged = map(np.array, zip(*estimates, strict=True))
            stderr = np.zeros_like(values)
            stderr[:, places] = plan.players.for_result(of_used, axis=1)
            details |= of_rows.accuracy_details(self.algorithm, False, stderr) | {"samples": samples}
        return Attribution(
            info=run.info(**details, checked=check),
            values=values,
            base_values=base,
            predictions=predictions,
            interactions=interactions,
            stderr=stderr,
            converged=converged,
            **space.fields(adapter),
            **plan.players.fields(table, listed),
        )

    @property
    def _nodes(self) -> int:
        return sum(len(term.model.left) for term in self.terms if isinstance(term.model, Trees))

    def _may_take_long(self, rows: int, max_rows: int, reference: Reference | None) -> bool:
        is_by_pair = reference is not None and not self.space.is_exact
        return (is_by_pair and rows > max_rows) or (rows > _FIRST_TIMED_ROWS and rows * self._nodes > _QUICK_VISITS)

    def _is_plain(self, adapter: Adapter) -> bool:
        """Whether it is a lone sum of trees, whose values are checked against the library's own raw output."""
        is_lone_sum = isinstance(self.space.part, structure.Term) and not self.space.is_loss
        model = TreeModel.behind(adapter)
        return is_lone_sum and model.has_trees and not model.may_predict_otherwise

    def _confirm(self, run: Run, plan: Plan, table: Table, background: Background | None) -> None:
        """The checks that the explained rows' own do not make: of a lone sum's link, and of the rows in between."""
        adapter = run.adapter.metered()
        if self._is_plain(adapter) and not self._is_link_checked:
            batch = table.mix(evenly_spaced_rows(table.rows, _LINK_CHECKED_ROWS), 1)
            with adapter.sending(0):
                own_answers.check(adapter, self.space, batch, plan.raw_outputs(adapter, batch))
            self._is_link_checked = True
        if TreeModel.behind(adapter).may_predict_otherwise and background is not None:
            mixed = own_answers.mixed_rows(table, background, np.random.default_rng(run.options["seed"]))
            first_row = plan.reference(adapter, mixed.part(slice(1)), np.ones(1))
            solver = Solver(plan, attrs.evolve(self.space, is_loss=False), first_row, False, True, True)
            for part in batches.slices(mixed.rows, plan.rows_at_once):
                solver(run.adapter, Chunk(mixed.part(part).batch()))

    def _details(self, players: Players, background: Background | None, is_rescaled: bool) -> dict[str, Any]:
        game = "path-dependent" if background is None else "interventional"
        caveats = []
        if is_rescaled:
            caveats.append("to add up")
        if players.shares_credit:
            caveats.append("from combinations to their categories")
        accuracy = f"not exact but rescaled {', and '.join(caveats)}" if caveats else "exact"
        return {
            "algorithm": self.algorithm,
            "exact": not caveats,
            "summary": f"{self.algorithm} algorithm, {game}, {accuracy}",
            "game": game,
            "shapley": not caveats,
            "background_rows": 0 if background is None else background.table.rows,
        }


def _numbers(players: int, pairs: bool) -> int:
    """In the credit of one row and output."""
    return players * (1 + players if pairs else 1)


def _listed(plan: Plan, columns: str | None, rows_and_outputs: int, pairs: bool) -> np.ndarray | None:
    """The players in the result, or None for all."""
    of_all, of_used = (rows_and_outputs * _numbers(len(players), pairs) for players in (plan.players, plan.used))
    leaves_out = 0 < of_used < of_all and (columns == "used" or (columns is None and of_all > _MAX_NUMBERS))
    if (numbers := of_used if leaves_out else of_all) > _MAX_NUMBERS:
        raise OptionError(
            f"The result would hold {numbers:,} numbers, past the limit of {_MAX_NUMBERS:,}. "
            "Explain fewer rows at a time."
        )
    if leaves_out and columns is None:
        warnings.warn(
            f"A result for all {len(plan.players):,} columns would be too large, so it has only the {len(plan.used):,} "
            "that the model uses. Its feature_names say which they are. The others' values are all zero.",
            stacklevel=5,
        )
    return plan.used if leaves_out else None


def _interactions(players: Players, halves: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The (rows, players, players, outputs) matrix, whose diagonal makes each of its rows add up to the value."""
    halves = players.for_result(players.for_result(halves, axis=1), axis=2)
    matrix = halves + halves.swapaxes(1, 2)
    diagonal = np.arange(values.shape[1])
    matrix[:, diagonal, diagonal] += values - matrix.sum(axis=2)
    return matrix
