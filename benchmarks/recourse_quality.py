"""Recourse beside exhaustive search, on one thread; and counterfactual-rl on two.

python benchmarks/recourse_quality.py [optimum] [rl]

Targets: counterfactual-rl trains in five minutes, and then finds answers for 95% of the rows at 1,000 rows a second,
if it may stop at the boundary.
"""

import functools
import itertools
import sys

import numpy as np
import pandas as pd
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier
from threadpoolctl import threadpool_limits

from common import adult_forest, adult_frames, report, timed, wine
from pellucid import registry

ROWS = 100
CONSTRAINTS = {"frozen": ["sex", "race"], "increase": ["age"], "progress": False}


def workload():
    train, test, y, _ = adult_frames()
    return adult_forest(train, y, list(train.select_dtypes(exclude="number"))), train, test.reset_index(drop=True)


def judged(name, seconds, answers, model, train, test):
    """`answers` is a frame with the index of the rows that have one."""
    originals, numbers = test.loc[answers.index], list(train.select_dtypes("number"))
    answers = answers.astype(dict.fromkeys(numbers, float))
    valid = model.predict(answers) != model.predict(originals)
    kept = (answers["age"] >= originals["age"]) & (answers[["sex", "race"]] == originals[["sex", "race"]]).all(axis=1)
    distances = ((answers[numbers] - originals[numbers]).abs() / train[numbers].std()).sum(axis=1)
    line = {"": name, "rows a second": len(test) / seconds, "found, %": 100 * float(valid.sum()) / len(test)}
    line |= {
        "constraints broken": int((~kept).sum()),
        "columns": float((answers != originals).sum(axis=1)[valid].mean()),
    }
    return line | {"numeric distance": float(distances[valid].mean())}


def best(result):
    return pd.concat([row.instances[:1].set_axis([i]) for i, row in enumerate(result) if row.found])


def optimum(model, train, row):
    """The fewest columns, and then the least distance, over every value that the data's precision allows to matter."""
    trees = [member.tree_ for member in np.ravel(getattr(model, "estimators_", [model]))]
    choices = []
    for column, value in enumerate(row):
        cuts = np.concatenate([tree.threshold[tree.feature == column] for tree in trees])
        values = np.unique(np.r_[np.floor(cuts), np.floor(cuts) + 1])
        choices.append(values[values != value])
    for count in range(1, len(row) + 1):
        least = np.inf
        for columns in itertools.combinations(range(len(row)), count):
            grid = np.stack(np.meshgrid(*(choices[c] for c in columns)), axis=-1).reshape(-1, count)
            if len(points := np.tile(row, (len(grid), 1))):
                points[:, columns] = grid
                flipped = points[model.predict(points) != model.predict(row[None])]
                least = (np.abs(flipped - row) / train.std(axis=0)).sum(axis=1).min(initial=least)
        if least < np.inf:
            return count, least
    return None


def beside_optimum():
    train, test, y, *_ = wine()
    train, test = ((part[:, [1, 4, 6, 9, 10]] * [100, 1000, 1, 100, 10]).round() for part in (train, test))
    lines = []
    for model in (
        DecisionTreeClassifier(max_depth=6, random_state=0),
        RandomForestClassifier(10, max_depth=4, random_state=0),
        GradientBoostingClassifier(n_estimators=30, random_state=0),
    ):
        result = (
            registry.get("recourse")(model.fit(train, y), stability=0, progress=False).fit(train).explain(test[:ROWS])
        )
        counts, least = np.array([optimum(model, train, row) for row in test[:ROWS]]).T
        ours, excess = (
            np.array([len(row.changes[0]) for row in result]),
            np.array([r.distances[0] for r in result]) / least - 1,
        )
        line = {
            "model": type(model).__name__,
            "columns": float(counts.mean()),
            "rows with more": int((ours > counts).sum()),
        }
        lines.append(line | {"mean excess, %": 100 * float(excess.mean()), "worst": 100 * float(excess.max())})
    report(f"Beside exhaustive search: {ROWS} wines, five features", lines)


def reinforced():
    model, train, test = workload()
    lines = []
    for stability in (0, 0.9):
        untrained = registry.get("counterfactual-rl")(model, stability=stability, **CONSTRAINTS)
        seconds, explainer = timed(functools.partial(untrained.fit, train))
        answering, result = timed(functools.partial(explainer.explain, test[:5000]))
        lines.append(
            judged(f"stability={stability}", answering, best(result), model, train, test[:5000]) | {"fit, s": seconds}
        )
    report("counterfactual-rl on Adult, 5,000 rows", lines)


if __name__ == "__main__":
    parts = sys.argv[1:] or ["optimum", "rl"]
    if "optimum" in parts:
        with threadpool_limits(1):
            beside_optimum()
    if "rl" in parts:
        reinforced()
