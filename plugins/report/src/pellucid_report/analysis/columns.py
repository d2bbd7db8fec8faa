"""What the columns show by themselves: a leak of the label, an ID, and pairs that say the same."""

import itertools
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from sklearn import ensemble

from pellucid.data import Column
from pellucid_report.analysis.findings import Finding
from pellucid_report.analysis.quality import Answers

_MAX_BINS = 64
_MIN_ROWS = 40
_LEAK_ERROR = 0.2  # A column that leaves at most this share of a constant answer's error is a suspect.
_PERFECT_ERROR = 0.02
_OTHERS_WORSE = 2.5  # The factor by which all other columns together must do worse than a suspect.
_MAX_OTHERS = 50
_DISTINCT_IDS = 0.95  # Of the rows.
_RUNNING = 5  # Random numbers from a range of so few times the rows would often repeat.
_ID_WORDS = {"id", "uuid", "guid", "key", "index", "idx", "no", "nr", "number", "unnamed"}
_COPY = 0.97
_CORRELATED = 0.9
_MIN_CREDIT = 0.005  # Of all attributions, for a column to have a share at all.
_MAX_COMPARED = 15


def words_of(name: Any) -> list[str]:
    """In lower case: "PassengerId" and "passenger_id" both give "passenger" and "id"."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", str(name))]


def leaks(columns: Sequence[Column], labelled: Answers) -> list[Finding]:
    """Columns that alone give the label away, far better than all others do. The rows are in random order."""
    truth = labelled.true_answers
    y = pd.factorize(truth)[0] if labelled.is_classifier else truth
    if len(y) < _MIN_ROWS or not np.ptp(y):
        return []
    count = int(np.clip(len(y) // 10, 2, _MAX_BINS))
    bins = [column.bins(count) for column in columns]
    errors = np.array([_error_left(y, _looked_up(codes, y, labelled.is_classifier), labelled) for codes in bins])
    ranking = np.argsort(errors, kind="stable").tolist()
    suspects = [place for place in ranking if errors[place] <= _LEAK_ERROR]
    findings = []
    for suspect in suspects[:3]:
        # Leaks come in pairs, which must not vouch for each other. With many classes, honest columns are suspects too.
        partners = suspects
        if labelled.is_classifier and y.max() > 1:
            partners = [other for other in suspects if _association(columns[suspect], columns[other]) >= _COPY]
        others = [bins[other] for other in ranking if other not in (suspect, *partners)][:_MAX_OTHERS]
        others_error = _error_left(y, _by_forest(others, y, labelled.is_classifier), labelled) if others else 0
        beyond_chance = errors[suspect] + 3 / np.sqrt(len(y))
        stands_out = others_error >= max(_OTHERS_WORSE * errors[suspect], beyond_chance)
        if others and (stands_out or errors[suspect] <= _PERFECT_ERROR):
            text = (
                f"{columns[suspect].name} may leak the label. By itself it removes {1 - errors[suspect]:.0%} of a "
                f"constant answer's error, and the unsuspected columns {max(0, 1 - others_error):.0%}. Check that "
                "it is known before the outcome is."
            )
            findings.append(Finding("leak", text, "columns"))
    return findings


def _looked_up(bins: np.ndarray, y: np.ndarray, is_class: bool) -> np.ndarray:
    """For the second half of the rows: the answer that the first half gives in their bin."""
    half = len(y) // 2
    if not is_class:
        means = pd.Series(y[:half]).groupby(bins[:half]).mean()
        return means.reindex(bins[half:]).fillna(y[:half].mean()).to_numpy()
    counts = np.zeros((bins.max() + 1, y.max() + 1))
    np.add.at(counts, (bins[:half], y[:half]), 1)
    return (counts / counts.sum(axis=0).clip(1)).argmax(axis=1)[bins[half:]]


def _by_forest(bins: list[np.ndarray], y: np.ndarray, is_class: bool) -> np.ndarray:
    half = len(y) // 2
    X = np.column_stack(bins)
    settings: dict[str, Any] = {"n_estimators": 30, "min_samples_leaf": 3, "random_state": 0}
    if is_class:
        forest = ensemble.RandomForestClassifier(class_weight="balanced", **settings)
    else:
        forest = ensemble.RandomForestRegressor(max_features=0.5, **settings)
    return forest.fit(X[:half], y[:half]).predict(X[half:])


def _error_left(y: np.ndarray, guesses: np.ndarray, labelled: Answers) -> float:
    """On the second half of the rows, as a share of a constant answer's. Each class counts alike."""
    y = y[len(y) // 2 :]
    if not labelled.is_classifier:
        return float(np.sqrt(np.mean((y - guesses) ** 2) / (y.var() or 1)))
    counts = np.bincount(y)
    by_class = np.bincount(y, y != guesses)[counts > 0] / counts[counts > 0]
    return float(by_class.mean() / (1 - 1 / len(by_class))) if len(by_class) > 1 else 1.0


def is_id(column: Column, all_rows: int) -> bool:
    """Whether nearly every row has a value of its own, which is a text, a running number, or named like an ID."""
    if len(column.codes) < _MIN_ROWS or len(column.levels) < _DISTINCT_IDS * len(column.codes) or column.kind == "date":
        return False
    if column.kind == "category":
        return True
    if (column.levels % 1).any():
        return False
    return bool(_ID_WORDS & set(words_of(column.name))) or float(np.ptp(column.levels)) < _RUNNING * all_rows


def used_ids(ids: Sequence[Any], credit: Mapping[Any, float]) -> list[Finding]:
    text = "{} looks like an ID, since nearly every row has its own value. Yet it gets {:.1%} of the attributions."
    return [Finding("id", text.format(name, credit[name]), "columns") for name in ids if credit.get(name, 0) > 0]


def shared_credit(columns: Sequence[Column], credit: Mapping[Any, float]) -> list[Finding]:
    """The pairs of columns that both get credit, and are so alike that either could stand for the other."""
    by_name = {column.name: column for column in columns}
    credited = [by_name[name] for name, share in credit.items() if share >= _MIN_CREDIT and name in by_name]
    findings = []
    for first, second in itertools.combinations(credited[:_MAX_COMPARED], 2):
        if (strength := _association(first, second)) >= _CORRELATED:
            text = (
                f"{first.name} and {second.name} say much the same (association {strength:.2f}), and so share their "
                f"credit: {credit[first.name]:.1%} and {credit[second.name]:.1%}. Read them as one."
            )
            findings.append(Finding("correlation", text, "columns"))
    return findings[:3]


def _association(first: Column, second: Column) -> float:
    """The size of the rank correlation of two numbers. With a category, how well each column gives the other away."""
    if len(first.codes) < _MIN_ROWS or min(len(first.examples), len(second.examples)) < 2:
        return 0.0
    if "category" not in (first.kind, second.kind):
        return abs(float(stats.spearmanr(first.codes, second.codes).statistic))
    a, b = first.bins(_MAX_BINS), second.bins(_MAX_BINS)
    if max(a.max(), b.max()) > len(a) / 5:
        return 0.0
    entropies = [stats.entropy(np.unique(codes, return_counts=True)[1]) for codes in (a, b, a * (b.max() + 1) + b)]
    return float((entropies[0] + entropies[1] - entropies[2]) / max(entropies[:2]))
