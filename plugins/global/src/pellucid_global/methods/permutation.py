"""Permutation importance (Breiman, 2001; Fisher, Rudin and Dominici, 2019)."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np

from pellucid import Adapter, DataError, Importance, OptionError, Run, TableExplainer, options
from pellucid.adapters import flattened
from pellucid.data import Table
from pellucid_global.metrics import row_noise, scoring
from pellucid_global.metrics.row_noise import Answers, RowNoise
from pellucid_global.metrics.scoring import BoundMetric, Truth
from pellucid_global.sweeps.by_model import sweep
from pellucid_global.sweeps.by_trees import Shortcut, with_shortcut

_HELD_ANSWERS = 2**23  # A metric needs every row's answer at once, so shuffles are scored in rounds of this many.
_MAX_EXACT_ANSWERS = 2**25  # 256 MiB of answers for one feature.


@attrs.frozen(eq=False)
class Shuffle:
    """A probe that gives some columns the values of other rows, and keeps every answer."""

    columns: Sequence[int]
    sources: np.ndarray  # (rows, copies)

    @property
    def copies(self) -> int:
        return int(self.sources.shape[1])

    def donors(self, at: slice) -> Mapping[int, np.ndarray]:
        return dict.fromkeys(self.columns, self.sources[at])

    def summarise(self, at: slice, answers: np.ndarray) -> list[np.ndarray]:
        return [answers.copy()]


class _Shuffler(NamedTuple):
    """Gets the answers to shuffled rows: from the model, or from its trees."""

    run: Run
    table: Table
    metrics: list[BoundMetric]
    shortcut: Shortcut | None

    def answers(self, probes: list[Shuffle]) -> list[dict[str, np.ndarray]]:
        """For each probe, the (rows, copies, ...) answers of each kind that a metric takes."""
        by_probe: list[dict[str, np.ndarray]] = [{} for _ in probes]
        swept = self.shortcut.sweep if self.shortcut else sweep
        for kind in dict.fromkeys(metric.takes for metric in self.metrics):
            for by_kind, parts in zip(by_probe, swept(self.run, self.table, probes, kind), strict=True):
                by_kind[kind] = np.concatenate(parts)
        return by_probe

    def unchanged(self) -> dict[str, np.ndarray]:
        (by_kind,) = self.answers([Shuffle((), np.zeros((self.table.rows, 1), np.int8))])
        return {kind: answers[:, 0] for kind, answers in by_kind.items()}


@attrs.frozen(eq=False, kw_only=True)
class PermutationImportance(TableExplainer):
    """How much worse the model does when a feature's values are shuffled between the rows.

    Args:
        metrics: A name, a `Metric`, or a list of them. By default "brier" for a model with probabilities,
            "accuracy" for other classifiers, and "mean_squared_error" for regressors.
        repeats: How often each feature is shuffled.
        compare: "difference" or "ratio". Either way, larger means more important.
        exact: Give each row the value of every other row, instead of shuffling. It takes at most 5,792 rows, or 4,096
            for two classes.

    Example:
        ```python
        from sklearn.datasets import load_iris
        from sklearn.ensemble import RandomForestClassifier

        from pellucid_global import PermutationImportance

        X, y = load_iris(return_X_y=True, as_frame=True)
        model = RandomForestClassifier(20, random_state=0).fit(X, y)
        print(PermutationImportance(model).explain(X, y))  # Best on rows that it was not trained on.
        ```
    """

    metrics: Any = None
    repeats: int = attrs.field(default=10, validator=options.whole(1))
    compare: str = attrs.field(default="difference", validator=options.one_of("difference", "ratio"))
    exact: bool = attrs.field(default=False, validator=options.flag)

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        scoring.choose(self.metrics, self.adapter)

    def explain(
        self, X: Any, y: Any = None, features: Any = None, *, sample_weight: Any = None, categorical: Any = None
    ) -> Importance:
        """The importance of `features` (by default all). A tuple is a group; a dict names groups.

        Args:
            X: A table; or sequences of (rows, steps, variables), whose variables are each shuffled whole; or a loader.
            sample_weight: A weight for each row. By default they count alike.
            categorical: More columns to treat as categories, or a dict from each to names for its codes.
        """
        X, y = self.adapter.read_labelled(X, y)
        if len(getattr(X, "shape", ())) == 3:
            return self._of_sequences(X, y, features, sample_weight)
        adapter, table = self.read(X, categorical)
        if y is None:
            raise DataError("permutation-importance needs the true answers: explain(X, y). pd-variance needs none.")
        if table.rows < 2:
            raise DataError("Shuffling needs at least two rows. Pass more data.")
        groups = _groups(table, features)
        metrics = scoring.choose(self.metrics, adapter)
        with self.running(adapter) as run:
            from_model = _Shuffler(run, table, metrics, None).unchanged()
            truth = Truth.of(y, sample_weight, run.adapter, from_model, table)
            method = self._all_pairs if self.exact else self._shuffled

            def measure(shortcut: Shortcut | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
                shuffler = _Shuffler(run, table, metrics, shortcut)
                unchanged = from_model
                if shortcut:  # The baseline is then rounded as the shuffles are, and an unused feature gets exactly 0.
                    unchanged = shuffler.unchanged()
                    for kind in unchanged:
                        shortcut.confirm(unchanged[kind], from_model[kind])
                return method(shuffler, list(groups.values()), truth, unchanged)

            predictions = table.rows * len(groups) * (table.rows if self.exact else self.repeats)
            (baseline, scores, noise), from_trees = with_shortcut(run, predictions, measure)
            samples = self._compared(metrics, baseline, scores)
            return Importance(
                info=run.info(from_trees=from_trees),
                values=samples.mean(axis=1),
                stderr=self._stderr(samples),
                row_stderr=noise,
                row_groups=row_noise.group_count(table.rows),
                feature_names=tuple(groups),
                output_names=tuple(metric.name for metric in metrics),
                measure=f"how much worse the metric gets, as a {self.compare}",
                neutral=float(self.compare == "ratio"),
                baseline=baseline,
                samples=samples,
            )

    def _of_sequences(self, X: Any, y: Any, features: Any, sample_weight: Any) -> Importance:
        flat = flattened(self.adapter, X)
        of_variables = Table.of(np.zeros((1, len(flat.variables))), Adapter(None, feature_names=flat.variables))
        groups = _groups(of_variables, features)
        columns = {name: flat.columns[:, variables].ravel().tolist() for name, variables in groups.items()}
        return attrs.evolve(self, adapter=flat.adapter).explain(flat.table, y, columns, sample_weight=sample_weight)

    def _shuffled(
        self, shuffler: _Shuffler, groups: list[list[int]], truth: Truth, unchanged: Answers
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The baseline, the (groups, repeats, metrics) scores, and the (groups, metrics) error from the rows."""
        run, table, metrics, _ = shuffler
        scores = np.empty((len(groups), self.repeats, len(metrics)))
        errors = np.empty_like(scores[:, 0])
        baseline = _scores(metrics, truth, unchanged)
        room = max(1, _HELD_ANSWERS // (table.rows * _width(unchanged)))
        repeats_at_once = min(room, self.repeats)
        groups_at_once = room // repeats_at_once
        rounds = list(itertools.product(range(0, self.repeats, repeats_at_once), range(0, len(groups), groups_at_once)))
        for first_repeat, first_group in run.steps(rounds):
            repeats = range(first_repeat, min(first_repeat + repeats_at_once, self.repeats))
            # All features get the same shuffles, so a feature's figure does not depend on which others are asked for.
            sources = np.stack(
                [np.random.default_rng([self.seed, repeat]).permutation(table.rows) for repeat in repeats], axis=1
            )
            probes = [Shuffle(columns, sources) for columns in groups[first_group : first_group + groups_at_once]]
            answers = shuffler.answers(probes)
            for group, copy in np.ndindex(len(probes), len(repeats)):
                of_copy = {kind: array[:, copy] for kind, array in answers[group].items()}
                scores[first_group + group, repeats[copy]] = _scores(metrics, truth, of_copy)
            if first_repeat == 0:
                noise = RowNoise.of(metrics, truth, unchanged, sources, self.seed)
                for group, shuffled in enumerate(answers, first_group):
                    mean = scores[group, repeats].mean(axis=0)
                    errors[group] = noise.stderr(shuffled, *self._slopes(metrics, baseline, mean))
        return baseline, scores, errors

    def _all_pairs(
        self, shuffler: _Shuffler, groups: list[list[int]], truth: Truth, unchanged: Answers
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """What `_shuffled` gives for one repeat, over all pairs of different rows."""
        run, table, metrics, _ = shuffler
        others = table.rows - 1
        width = _width(unchanged)
        if table.rows * others * width > _MAX_EXACT_ANSWERS:
            raise DataError(
                f"exact=True tries every pair of rows, and takes at most {int((_MAX_EXACT_ANSWERS / width) ** 0.5):,} "
                f"rows for this model and these metrics, not {table.rows:,}. Pass fewer rows, or use repeats."
            )
        # Row i takes its donors from i + 1 onwards, round the end.
        sources = np.lib.stride_tricks.sliding_window_view(np.tile(np.arange(table.rows), 2)[1:-1], others)
        noise = RowNoise.of(metrics, truth, unchanged, sources, self.seed)
        truth = truth.take(np.arange(table.rows).repeat(others))
        # The baseline is scored on as many copies, so that it is rounded alike and an unused feature gets exactly 0.
        baseline = _scores(metrics, truth, {kind: array.repeat(others, axis=0) for kind, array in unchanged.items()})
        scores = []
        errors = []
        for columns in run.steps(groups):
            (answers,) = shuffler.answers([Shuffle(columns, sources)])
            flat = {kind: array.reshape(-1, *array.shape[2:]) for kind, array in answers.items()}
            scores.append(_scores(metrics, truth, flat))
            errors.append(noise.stderr(answers, *self._slopes(metrics, baseline, scores[-1])))
        return baseline, np.array(scores)[:, None], np.array(errors)

    def _slopes(
        self, metrics: list[BoundMetric], baseline: np.ndarray, score: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Near these values, the importance varies as `(score - ratio * baseline) / scale`. Returns those two."""
        if self.compare == "difference" or (baseline <= 0).any() or (score <= 0).any():
            return np.ones(len(metrics)), np.ones(len(metrics))
        higher_is_better = np.array([metric.higher_is_better for metric in metrics])
        return score / baseline, np.where(higher_is_better, score**2 / baseline, baseline)

    def _compared(self, metrics: list[BoundMetric], baseline: np.ndarray, scores: np.ndarray) -> np.ndarray:
        higher_is_better = np.array([metric.higher_is_better for metric in metrics])
        larger = np.where(higher_is_better, baseline, scores)
        smaller = np.where(higher_is_better, scores, baseline)
        if self.compare == "difference":
            return np.asarray(larger - smaller)
        for metric, lowest in zip(metrics, np.minimum(larger, smaller).min(axis=(0, 1)), strict=True):
            if lowest <= 0:
                raise OptionError(
                    f"A ratio needs a positive metric, and {metric.name} is {lowest:.3g}. Use 'difference'."
                )
        return np.asarray(larger / smaller)

    def _stderr(self, samples: np.ndarray) -> np.ndarray:
        if samples.shape[1] == 1:
            return np.full_like(samples[:, 0], 0 if self.exact else np.nan)
        return np.asarray(samples.std(axis=1, ddof=1) / np.sqrt(self.repeats))


def _groups(table: Table, features: Any) -> dict[Any, list[int]]:
    def positions(group: Any) -> list[int]:
        return list(dict.fromkeys(table.positions(group)))

    if features is None:
        return {name: [position] for position, name in enumerate(table.names)}
    if isinstance(features, Mapping):
        groups = {name: positions(group) for name, group in features.items()}
    else:
        groups = {}
        for feature in [features] if isinstance(features, str | int | np.integer | tuple) else features:
            members = positions(feature)
            names = [table.names[position] for position in members]
            groups[names[0] if len(names) == 1 else " + ".join(map(str, names))] = members
    if not groups or not all(groups.values()):
        raise OptionError("features, or a group in it, is empty. Name at least one feature, or leave it out for all.")
    return groups


def _scores(metrics: list[BoundMetric], truth: Truth, answers: Mapping[str, np.ndarray]) -> np.ndarray:
    return np.array([truth.score(metric, answers[metric.takes]) for metric in metrics])


def _width(answers: Answers) -> int:
    """How many numbers are held for each row."""
    return sum(answer[0].size if answer.ndim > 1 else 1 for answer in answers.values())
