"""The work for which we have set ourselves a lead over the fastest peer, on one thread and with equal values.

Run it in an environment of Python 3.12 with Pellucid, its boosters, polars, shap and woodelf-explainer:
python benchmarks/speed_targets.py [PART ...]. Each side's time includes reading the model, unless the line says "warm".
"""

import functools
import json
import os
import sys
import tempfile
import warnings

import catboost
import numpy as np
import pandas as pd
import polars
import shap
import xgboost
from sklearn.inspection import partial_dependence, permutation_importance
from threadpoolctl import threadpool_limits

from common import in_new_process, machine, peak_megabytes, report, timed
from pellucid import registry
from workloads import table, trained

TreeShap = functools.partial(registry.get("tree-shap"), progress=False)
BOOSTERS = [(kind, name) for kind in ("XGBoost", "LightGBM") for name in ("bikes", "houses")]
PEER_SECONDS = 1.5  # A slower peer explains fewer rows, and is scaled up.


def warm(function, repeats=3):
    """The best time after a first call, and the result."""
    function()
    return timed(function, repeats)


def line(work, peer, ours, theirs, target, gap=None):
    figures = {"ours, s": ours, "peer, s": theirs, "times as fast": theirs / ours, "target": target}
    return {"work": work, "peer": peer} | figures | {"gap": "" if gap is None else float(gap)}


def gap(ours, theirs):
    """The largest difference over the peer's rows, as a share of the largest value."""
    theirs = np.asarray(theirs)
    return np.abs(ours[: len(theirs)].reshape(theirs.shape) - theirs).max() / np.abs(theirs).max()


def scaled(make, X):
    """The seconds that `make()(X)` would take, from as many rows as fit into a little time; and their values."""
    making, explain = timed(make)
    explain(X[:1])
    rows = int(np.clip(PEER_SECONDS / (timed(lambda: explain(X[:4]))[0] / 4), 4, X.shape[0]))
    seconds, values = timed(lambda: explain(X[:rows]))
    return making + seconds * X.shape[0] / rows, values


def beside_shap(work, model, X, target):
    ours, result = warm(lambda: TreeShap(model).explain(X))
    theirs, values = scaled(lambda: shap.TreeExplainer(model).shap_values, X)
    return line(work, "shap", ours, theirs, target, gap(result.values, values))


def median_for_one_row(explain, X):
    rows = [X[row : row + 1] for row in range(60)]
    return float(np.median([timed(functools.partial(explain, row))[0] for row in rows]))


def one_row():
    for kind, name in BOOSTERS:
        model = trained(kind, name)
        ours = median_for_one_row(TreeShap(model).explain, table(name)[0])
        theirs = median_for_one_row(shap.TreeExplainer(model).shap_values, table(name)[0])
        yield line(f"one row, warm: {kind}, {name}", "shap", ours, theirs, 2)


def hundred_rows():
    def compared(name):
        model = trained("XGBoost", name)
        X = table(name)[0][:100]
        ours, result = warm(lambda: TreeShap(model).explain(X), 5)
        theirs, values = warm(lambda: model.get_booster().predict(xgboost.DMatrix(X), pred_contribs=True), 5)
        return line(f"100 rows: XGBoost, {name}", "its own", ours, theirs, 3, gap(result.values, values[:, :-1]))

    return map(compared, ("bikes", "houses"))


def many_rows():
    for kind, name in BOOSTERS:
        yield beside_shap(f"10,000 rows: {kind}, {name}", trained(kind, name), table(name)[0][:10_000], 100)


def many_classes():
    for kind, name in (("unpruned forest", "digits"), ("forest", "wines")):
        X = table(name)[0]
        yield beside_shap(f"{len(X):,} rows: {kind}, {name}", trained(kind, name), X, 40)


def deep_trees():
    """Where our lead is smallest: a leaf's path has so many features that hardly two rows are alike there."""
    model = trained("unpruned forest", "Friedman")
    X = table("Friedman")[0]
    ours, result = warm(lambda: TreeShap(model).fit(X[-100:]).explain(X[:30]))
    theirs, values = scaled(lambda: shap.TreeExplainer(model, X[-100:]).shap_values, X[:30])
    yield line("30 x 100 rows: unpruned forest, Friedman", "shap", ours, theirs, 2, gap(result.values, values))


def probability():
    def compared(kind):
        model = trained(kind, "houses")
        X = table("houses")[0]
        ours, result = warm(lambda: TreeShap(model, space="probability").fit(X[-100:]).explain(X[:1000]))
        theirs, values = scaled(
            lambda: shap.TreeExplainer(model, X[-100:], model_output="probability").shap_values, X[:1000]
        )
        return line(f"probability, 1,000 x 100 rows: {kind}", "shap", ours, theirs, 40, gap(result.values, values))

    return map(compared, ("XGBoost", "LightGBM"))


def pairs():
    from woodelf.explainer import WoodelfExplainer

    def compared(name):
        model = trained("XGBoost", name)
        X = table(name)[0]
        ours, result = warm(lambda: TreeShap(model, interactions=True).fit(X[-1000:]).explain(X[:1000]))
        theirs, values = timed(
            lambda: WoodelfExplainer(model, X[-1000:]).shap_interaction_values(X[:1000], verbose=False)
        )
        work = f"pairs, 1,000 x 1,000 rows: XGBoost, {name}"
        return line(work, "Woodelf", ours, theirs, 5, gap(result.interactions, values))

    return map(compared, ("bikes", "houses"))


def symmetric_trees():
    def compared(name):
        model = trained("CatBoost", name)
        X = table(name)[0][:10_000]
        ours, result = warm(lambda: TreeShap(model).explain(X))
        theirs, values = timed(
            lambda: model.get_feature_importance(catboost.Pool(X), type="ShapValues", thread_count=1)
        )
        yield line(f"10,000 rows: CatBoost, {name}", "its own", ours, theirs, 20, gap(result.values, values[:, :-1]))
        again, _ = warm(functools.partial(TreeShap(model).explain, X))
        yield line(f"10,000 rows, warm: CatBoost, {name}", "its own", again, theirs, 20)

    for name in ("bikes", "houses"):
        yield from compared(name)


def sparse_rows():
    model = trained("LightGBM", "reviews")
    X = table("reviews")[0][:2000]
    ours, result = warm(lambda: TreeShap(model).explain(X))
    theirs, values = scaled(lambda: functools.partial(model.predict, pred_contrib=True), X)
    difference = gap(result.values, values.toarray()[:, :-1])
    yield line("2,000 sparse rows of 18,330 columns: LightGBM", "its own", ours, theirs, 20, difference)


def importance():
    def compared(kind, name, metric, scoring):
        model = trained(kind, name)
        X, y = (part[:10_000] for part in table(name))
        method = registry.get("permutation-importance")
        ours, _ = warm(lambda: method(model, metrics=metric, repeats=5, progress=False).explain(X, y))
        theirs, _ = timed(lambda: permutation_importance(model, X, y, scoring=scoring, n_repeats=5, random_state=0))
        return line(f"permutation importance, 10,000 rows: {kind}, {name}", "scikit-learn", ours, theirs, 8)

    yield compared("default LightGBM", "houses", "accuracy", "accuracy")
    yield compared("XGBoost", "bikes", "mean_squared_error", "neg_mean_squared_error")
    yield compared("CatBoost", "houses", "accuracy", "accuracy")


def dependence():
    """The peer draws the first curve, and its time is scaled up by the number of points."""

    def compared(kind, name):
        model = trained(kind, name)
        X = table(name)[0][:10_000].astype(float)
        ours, effects = warm(lambda: registry.get("partial-dependence")(model, progress=False).explain(X))
        first = max(effects, key=lambda effect: len(effect.values))
        grid = {first.features[0]: first.grids[0]}
        theirs, curve = timed(lambda: partial_dependence(model, X, list(grid), custom_values=grid, method="brute"))
        theirs *= sum(len(effect.values) for effect in effects) / len(first.values)
        work = f"partial dependence, 10,000 rows: {kind}, {name}"
        return line(work, "scikit-learn", ours, theirs, 50, gap(first.values, curve["average"][0]))

    yield compared("histogram boosting", "houses")
    yield compared("XGBoost", "bikes")
    yield compared("CatBoost", "houses")


def wide_frames():
    """The model costs nothing, so all that is timed is our own. The target is at most 1.5 times as long."""
    array = np.random.default_rng(0).normal(size=(100, 1000))

    def first_column(rows):
        return np.asarray(getattr(rows, "iloc", rows)[:, 0])

    def seconds(method, X):
        explainer = registry.get(method)(first_column, progress=False)
        labels = [array[:, 0]] if explainer.takes_labels else []
        return timed(lambda: explainer.explain(X, *labels), 2)[0]

    floats = pd.DataFrame(array).add_prefix("c")
    frames = {
        "floats": floats,
        "two dtypes": floats.astype(dict.fromkeys(floats.columns[1::2], "float32")),
        "polars": polars.DataFrame(array),
    }
    for method in ("ale", "partial-dependence", "permutation-importance"):
        of_array = seconds(method, array)
        for form, frame in frames.items():
            yield line(f"1,000 columns, {form}: {method}", "an array", seconds(method, frame), of_array, 1 / 1.5)


def first_call():
    model = trained("XGBoost", "houses")
    return {"seconds": timed(lambda: TreeShap(model).explain(table("houses")[0][:10_000]))[0]}


def many_sparse_rows():
    model = trained("default LightGBM", "reviews")
    X = table("reviews")[0]
    seconds, result = timed(lambda: TreeShap(model).explain(X[np.arange(100_000) % X.shape[0]]))
    return {"seconds": seconds, "columns": len(result.feature_names), "peak MB": peak_megabytes()}


def limits():
    trained("default LightGBM", "reviews")
    rows = [{"work": "100,000 sparse rows", "target": "2 GB"} | in_new_process(__file__, "many_sparse_rows")]
    with tempfile.TemporaryDirectory() as empty_cache:
        os.environ["NUMBA_CACHE_DIR"] = empty_cache
        rows.append({"work": "the first call on a machine", "target": "4 s"} | in_new_process(__file__, "first_call"))
        del os.environ["NUMBA_CACHE_DIR"]
    rows.append({"work": "the first call in a process"} | in_new_process(__file__, "first_call"))
    return rows


PARTS = [
    *(one_row, hundred_rows, many_rows, many_classes, deep_trees, probability, pairs, symmetric_trees, sparse_rows),
    *(importance, dependence, wide_frames),
]


def main():
    wanted = sys.argv[1:]
    for child in (first_call, many_sparse_rows):
        if wanted == [child.__name__]:
            return print(json.dumps(child()))
    lines = [row for part in PARTS if not wanted or part.__name__ in wanted for row in part()]
    if lines:
        report(f"The gap is the largest difference, as a share of the largest value ({machine()})", lines)
    if not wanted or "limits" in wanted:
        report("In new processes", limits())


if __name__ == "__main__":
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        main()
