"""The report on a model of tables, part by part."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import attrs
import numpy as np
import pandas as pd

from pellucid import Adapter, Attribution, DataError, ModelError, options, registry
from pellucid.data import Column, Table
from pellucid.toolkit import format_list
from pellucid_report.analysis import columns, comparisons, curves, drivers, protected, quality, slices
from pellucid_report.analysis.quality import Answers
from pellucid_report.analysis.study import Rows, Study
from pellucid_report.pages import charts, driver_section, row_section, wording
from pellucid_report.pages.page import Draft, Report
from pellucid_report.pages.quality_section import add_quality

MAX_SCORED = 50_000  # Rows on which the model's quality is measured.
MAX_STUDIED = 5000  # Rows that the methods get.
MAX_ROWS = 50  # Rows that get a rule and advice.
_MAX_SLICED_COLUMNS = 60  # The most important ones.
_COMPARED_FEATURES = 10
_GRAVEST_FIRST = (
    "leak",
    "weak model",
    "id",
    "shift",
    "slice",
    "cohort",
    "protected",
    "challenger",
    "calibration",
    "correlation",
)


class Advice(NamedTuple):
    """What the user says of the columns that advice may change."""

    frozen: list[Any]
    increase: list[Any]
    decrease: list[Any]
    may_change: list[Any]

    @classmethod
    def of(cls, *lists: Any) -> Self:
        return cls(*([names] if isinstance(names, str) else list(names) for names in lists))


@attrs.frozen(eq=False)
class TableReport:
    """Every sample is the start of `order`, so the first rows of one are those of a smaller one."""

    draft: Draft
    adapter: Adapter
    X: Any
    table: Table
    ids: tuple[str, np.ndarray] | None
    truth: np.ndarray | None

    @functools.cached_property
    def order(self) -> np.ndarray:
        """The scored rows, shuffled."""
        return self.draft.sampled(self.table.rows, MAX_SCORED)

    @functools.cached_property
    def answers(self) -> Answers:
        return self.draft.disclosed(self._answers_for(self.order))

    @functools.cached_property
    def sample(self) -> Table:
        return self.table.take(self.order[:MAX_STUDIED])

    @functools.cached_property
    def sample_columns(self) -> list[Column]:
        return list(map(self.draft.disclosure.named, _columns_of(self.sample)))

    @functools.cached_property
    def id_columns(self) -> list[Any]:
        return [column.name for column in self.sample_columns if columns.is_id(column, self.table.rows)]

    @property
    def _ids(self) -> set[Any]:
        """The columns that get no slices and no shifts."""
        return {*self.id_columns, *self.draft.disclosure.id_columns}

    def made(
        self,
        rows: Sequence[int] | None,
        advice: Advice,
        cohorts: tuple[str, np.ndarray] | None,
        challenger: Adapter | None,
        baseline: tuple[Any, np.ndarray | None] | None,
    ) -> Report:
        draft = self.draft
        if not draft.disclosure.shows_rows:
            draft.disclosure = draft.disclosure.with_flag_aliases(self._rare_flags())
            draft.disclosure = attrs.evolve(draft.disclosure, id_columns=frozenset(self._columns_of_ids()))
        if page := draft.too_few(self.table.rows):
            return page
        constraints = self._constraints(advice)
        reasons = self._chosen_rows(rows)
        chosen = np.array(list(reasons))
        few = self._answers_for(chosen)
        truth = self._scored_truth()
        sample = Rows(self.sample, None if truth is None else truth[:MAX_STUDIED])
        study = Study(self.adapter, sample, Rows(self.table.take(chosen), few.truth), draft)
        draft.content |= {
            "table": self.table,
            "is_classifier": self.answers.is_classifier,
            "scored": len(self.order),
            "studied": self.sample.rows,
            "unseen": self._unseen(),
        }
        add_quality(draft, self.answers, "rows")
        attribution = study.attribution()
        credit = {} if attribution is None else drivers.credit_of(attribution)
        driver_section.add_drivers(draft, study, attribution, self._names_of(self.order[:MAX_STUDIED]), self.id_columns)
        self._add_column_checks(credit)
        self._add_slices(credit)
        self._add_pulls()
        if cohorts is not None:
            self._add_cohorts(*cohorts, attribution)
        if challenger is not None:
            self._add_challenger(challenger, attribution)
        if baseline is not None:
            self._add_baseline(*baseline)
        if draft.disclosure.shows_rows:
            self._add_rows(study, attribution, reasons, few, constraints)
        self._add_other_methods(study, reasons)
        draft.findings.sort(key=lambda finding: _GRAVEST_FIRST.index(finding.kind))
        return draft.finished("table.html")

    def _answers_for(self, rows: np.ndarray) -> Answers:
        return Answers.of(self.adapter, self.table.mix(rows, 1), None if self.truth is None else self.truth[rows])

    def _scored_truth(self) -> np.ndarray | None:
        """In the model's own classes, where `answers` has aliases for rare ones."""
        return None if self.truth is None or self.answers.truth is None else self.truth[self.order]

    def _rare_flags(self) -> list[Any]:
        """A flag that is rare in the sample may be common enough in the whole table."""
        is_rare = self.draft.disclosure.is_rare_flag
        suspects = filter(is_rare, _columns_of(self.sample))
        return [column.name for column in suspects if is_rare(self.table.column(column.position))]

    def _columns_of_ids(self) -> list[Any]:
        """Those that look like IDs, and those that the user has named as the IDs, or that hold the same."""
        if self.ids is None:
            return self.id_columns
        name, ids = self.ids
        sampled = pd.Series(ids[self.order[:MAX_STUDIED]], dtype=object)
        cells = pd.DataFrame(self.sample.plain(), dtype=object)
        copies = [column for position, column in enumerate(self.table.names) if cells[position].equals(sampled)]
        return [*self.id_columns, name, *copies]

    def _names_of(self, rows: np.ndarray) -> list[str]:
        """Each row's position, and its ID if it has one."""
        if self.ids is None:
            return [f"Row {row}" for row in rows]
        return [f"Row {row}, {self.ids[0]} {self.ids[1][row]}" for row in rows]

    def _chosen_rows(self, rows: Sequence[int] | None) -> dict[int, str]:
        if rows is None:
            return {int(self.order[row]): why for row, why in quality.telling(self.answers).items()}
        is_short_list = options.Check(
            lambda value: np.ndim(value) == 1 and 0 < len(value) <= MAX_ROWS, f"a list of 1 to {MAX_ROWS} row numbers"
        )
        is_short_list.verify("rows", rows)
        for row in rows:
            options.whole(0, self.table.rows - 1).verify("each row", row)
        return dict.fromkeys(rows, "")

    def _constraints(self, advice: Advice) -> dict[str, list[Any]]:
        """The user's, and for the columns that they do not name, those that protect a trait. An ID never changes."""
        named = Advice(*([self.table.names[position] for position in self.table.positions(names)] for names in advice))
        left_to_the_user = [name for names in named for name in names]
        kept = protected.protection(self.sample_columns, left_to_the_user)
        self.draft.content["protection"] = kept
        ids = [name for name in self.id_columns if name not in (*left_to_the_user, *kept.frozen, *kept.increase)]
        frozen = [*named.frozen, *kept.frozen, *ids]
        return {"frozen": frozen, "increase": [*named.increase, *kept.increase], "decrease": named.decrease}

    def _unseen(self) -> list[str]:
        """Categories that the model was not trained on. It may treat them as it likes, without a word."""
        notes = []
        for position, vocabulary in self.adapter.vocabularies().items():
            column = self.table.column(self.table.model_positions[position])
            trained_on = set(vocabulary.levels or ())
            if trained_on and (unseen := [level for level in column.levels.tolist() if level not in trained_on]):
                shown = format_list(unseen, 5) if self.draft.disclosure.shows_rows else f"{len(unseen):,} of them"
                notes.append(f"{self.draft.disclosure.column_name(column.name)}: {shown}")
        return notes

    def _labelled(self, most: int, positions: Sequence[int]) -> tuple[list[Column], Answers]:
        """Some columns of the first scored rows that have a true answer, and the answers for those."""
        rows = np.flatnonzero(self.answers.known)[:most]
        table = self.table.take(self.order[rows])
        return [self.draft.disclosure.named(table.column(position)) for position in positions], self.answers.take(rows)

    def _add_column_checks(self, credit: Mapping[Any, float]) -> None:
        with self.draft.part("the checks of the columns"):
            found = columns.used_ids(self.id_columns, credit) + columns.shared_credit(self.sample_columns, credit)
            if self.answers.known.any():
                found += columns.leaks(*self._labelled(MAX_STUDIED, range(len(self.table.names))))
            self.draft.findings += found
            self.draft.content["column_findings"] = found

    def _add_slices(self, credit: Mapping[Any, float]) -> None:
        if not self.answers.known.any():
            return
        with self.draft.part("slices"):
            names = sorted(self.table.names, key=lambda name: -credit.get(name, 0))[:_MAX_SLICED_COLUMNS]
            positions = [self.table.position(name) for name in names if name not in self._ids]
            found = slices.weak_slices(*self._labelled(MAX_SCORED, positions), self.draft.disclosure)
            self.draft.findings += slices.findings(found, self.answers)
            self.draft.content["slices"] = {"table": wording.slice_table(found, self.answers), "count": len(found)}

    def _add_pulls(self) -> None:
        with self.draft.part("protected traits"):
            pulls = protected.pulls(self.adapter, self.sample, self.answers, self.draft.disclosure)
            self.draft.findings += protected.findings(pulls)
            self.draft.content["pulls"] = pulls

    def _add_cohorts(self, name: str, values: np.ndarray, attribution: Attribution | None) -> None:
        with self.draft.part("cohorts"):
            cohorts = comparisons.cohorts_of(values[self.order], self.draft.disclosure, name)
            if self.draft.disclosure.is_rare_flag(Column.of_values(values)):
                name = self.draft.disclosure.flag_aliases.get(name, "a rare flag")
            self.draft.findings += comparisons.worse_cohorts(name, cohorts, self.answers)
            table = comparisons.cohort_table(cohorts, self.answers, self.draft.disclosure)
            section: dict[str, Any] = {"name": name, "table": table, "left_out": comparisons.left_out(cohorts)}
            self.draft.content["cohorts"] = section
            if gap := comparisons.outcome_gap(name, cohorts, self.answers, self.draft.disclosure):
                self.draft.summary.append((gap, "cohorts"))
            if attribution is not None:
                members = {cohort: np.flatnonzero(cohorts[: len(attribution)] == cohort) for cohort in table["cohort"]}
                large = {cohort: attribution[rows] for cohort, rows in members.items() if len(rows) >= slices.MIN_ROWS}
                section["chart"] = _credit_chart(attribution, dict(list(large.items())[:4])) if large else None

    def _add_challenger(self, challenger: Adapter, attribution: Attribution | None) -> None:
        with self.draft.part("the challenger"):
            table = Table.of(self.X, challenger) if challenger.feature_names else self.table
            if set(challenger.classes or ()) != set(self.adapter.classes or ()):
                raise ModelError("It has other classes than the model. Name those of both with --classes.")
            disclosure = self.draft.disclosure
            theirs = disclosure.renamed(Answers.of(challenger, table.mix(self.order, 1), self._scored_truth()))
            text, found = comparisons.challenge(self.answers, theirs)
            if not found:
                self.draft.summary.append((text, "challenger"))
            self.draft.findings += found
            both = {"this model": self.answers.labelled, "the challenger": theirs.labelled}
            section: dict[str, Any] = {"text": text, "charts": []}
            self.draft.content["challenger"] = section
            if self.answers.known.any():
                section["scores"] = quality.score_table(both)
                if all(curves.ranked_classes(answers, disclosure.min_rows) == [1] for answers in both.values()):
                    counts = {name: curves.counts_at(answers, 1, disclosure) for name, answers in both.items()}
                    section["charts"].append(charts.roc(counts))
            sample = Rows(table.take(self.order[:MAX_STUDIED]), None)
            rival = Study(challenger, sample, sample.first(1), self.draft).attribution()
            if attribution is not None and rival is not None:
                section["charts"].append(
                    _credit_chart(attribution, {"this model": attribution, "the challenger": rival})
                )

    def _add_baseline(self, X: Any, truth: np.ndarray | None) -> None:
        with self.draft.part("the baseline"):
            table = Table.of(X, self.adapter)
            rows = self.draft.sampled(table.rows, MAX_SCORED)
            disclosure = self.draft.disclosure
            if table.rows < disclosure.min_rows:
                raise DataError(f"A page without rows needs at least {disclosure.min_rows} in the baseline.")
            truth = None if truth is None else disclosure.known_truth(truth[rows])
            before = disclosure.renamed(Answers.of(self.adapter, table.mix(rows, 1), truth))
            old_cells = table.take(rows[:MAX_STUDIED]).plain()
            new_cells = self.sample.plain()
            # Dates and IDs always move on.
            compared = [c for c in self.sample_columns if c.kind != "date" and c.name not in self._ids]
            old_cells = old_cells[:, [table.position(name) for name in self.table.names]]
            pairs = {c.name: (new_cells[:, c.position], old_cells[:, c.position]) for c in compared}
            now, then = (disclosure.coarse(of.predictions[:MAX_STUDIED], self.answers) for of in (self.answers, before))
            pairs["The prediction"] = now, then
            shifts = [comparisons.shift_of(name, *pair, len(pairs), disclosure) for name, pair in pairs.items()]
            shifts.sort(key=lambda shift: -shift.size)
            self.draft.findings += comparisons.shift_findings(shifts, self.answers, before)
            section = {"rows": table.rows, "table": wording.shift_table(shifts[:_COMPARED_FEATURES])}
            if self.answers.known.any() and before.known.any():
                section["scores"] = quality.score_table({"now": self.answers, "the baseline": before})
            self.draft.content["baseline"] = section

    def _add_rows(
        self,
        study: Study,
        attribution: Attribution | None,
        reasons: dict[int, str],
        few: Answers,
        constraints: dict[str, list[Any]],
    ) -> None:
        chosen = np.array(list(reasons))
        of_chosen = study.chosen_attribution()
        names = self._names_of(chosen)
        self.draft.content |= row_section.cases(
            study, of_chosen, names, list(reasons.values()), self.answers, few, constraints
        )
        sampled = self.order[: row_section.MAX_LISTED if attribution is None else len(attribution)]
        added = np.flatnonzero(~np.isin(chosen, sampled))
        shown = np.concatenate([sampled, chosen[added]])
        self.draft.content["held_rows"] = len(shown)
        with self.draft.part("the list of rows"):
            ids = ("row", shown) if self.ids is None else (self.ids[0], self.ids[1][shown])
            credit = {} if attribution is None else drivers.credit_of(attribution)
            listed = row_section.listed(self.table.take(shown), ids, self._answers_for(shown), credit)
            if attribution is not None and of_chosen is not None:
                listed["waterfalls"] = [
                    row_section.waterfall(attribution, row, self.answers) for row in range(len(sampled))
                ]
                listed["waterfalls"] += [row_section.waterfall(of_chosen, row, few) for row in added.tolist()]
            self.draft.data["rows"] = listed
            self.draft.content["listed"] = len(shown)

    def _add_other_methods(self, study: Study, reasons: dict[int, str]) -> None:
        others = []
        for entry, result in study.others():
            use = registry.spec(entry.name).report
            others.append((entry, use.reading if use else "", result, self.draft.picture(result)))
        self.draft.content |= {"others": others, "chosen": list(reasons)}


def _columns_of(table: Table) -> list[Column]:
    return [table.column(position) for position in range(len(table.names))]


def _credit_chart(main: Attribution, compared: Mapping[Any, Attribution]) -> charts.Chart:
    names = list(drivers.credit_of(main))[:_COMPARED_FEATURES]
    credits = {label: drivers.credit_of(attribution) for label, attribution in compared.items()}
    series = {label: [100 * credit.get(name, 0) for name in names] for label, credit in credits.items()}
    return charts.bars("What drives each", names, series, "% of the attributions")
