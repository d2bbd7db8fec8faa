"""`shap` on the kinds of model that people ship, beside shap's tree explainer on the ensembles inside them.

The manual's figures come from an environment of Python 3.12 with Pellucid, its boosters and the newest shap. Values
behind a link are rescaled here, as the peer's are; quality/shap-links times the true ones.
"""

import functools

import catboost
import lightgbm
import numpy as np
import shap
import xgboost

from benchmarks.runner import Benchmark, Details, Table, Target, options
from benchmarks.runner.cells import percent
from benchmarks.support import shipped_models
from benchmarks.support.timing import timed
from pellucid import registry

benchmark = Benchmark(tables=["shap-models"], options=[options.OURS_ONLY, options.ONLY], threads=1)

ROWS = 1000
BACKGROUND = 100
PEER_ROWS = 100  # The peer's time is scaled up from these.


def ours(model, background, rows, space, **settings):
    """Reading the model is included."""
    explainer = registry.get("shap")(model, space=space, rescale=True, n_jobs=1, progress=False, **settings)
    return (explainer if background is None else explainer.fit(background)).explain(rows)


def peer_seconds(ensembles, background, rows, space):
    seconds = 0
    for trees in ensembles:
        is_booster = isinstance(trees, lightgbm.LGBMClassifier | xgboost.XGBClassifier)
        output = "probability" if space == "probability" and is_booster else "raw"
        reading, explainer = timed(functools.partial(shap.TreeExplainer, trees, background, model_output=output))
        explaining, _ = timed(functools.partial(explainer.shap_values, rows[:PEER_ROWS], check_additivity=False))
        seconds += reading + explaining * ROWS / PEER_ROWS
    return seconds


def beside_catboost(model, rows):
    pool = catboost.Pool(rows, cat_features=model.get_cat_feature_indices())
    theirs, expected = timed(lambda: model.get_feature_importance(pool, type="ShapValues", thread_count=1), 2)
    seconds, result = timed(lambda: ours(model, None, rows, "raw"), 2)
    gap = np.abs(result.values[..., 0] - expected[:, :-1]).max()
    return {"rows": len(rows), "ours, s": seconds, "CatBoost, s": theirs, "times as fast": theirs / seconds, "gap": gap}


def measured(name, case, ours_only):
    """The lines of one model."""
    X, y = case.data
    model = case.model.fit(X, y)
    background, rows = X[:BACKGROUND], X[BACKGROUND : BACKGROUND + ROWS]
    ours(model, background, rows[:40], case.space)  # Compiles.
    seconds, result = timed(lambda: ours(model, background, rows, case.space))
    line = {"model": name, "exact": "yes" if result.info["exact"] else "no", "seconds": seconds}
    if case.ensembles_of and not ours_only:
        inputs = [model[0].transform(part) if hasattr(model, "steps") else part for part in (background, rows)]
        line["times as fast as `shap`"] = peer_seconds(case.ensembles_of(model), *inputs, result.space) / seconds
    yield line
    if result.info["algorithm"] in ("enumeration", "permutation"):
        seconds, rough = timed(lambda: ours(model, background, rows, case.space, tolerance=0.05))
        error = np.linalg.norm(rough.values - result.values) / np.linalg.norm(result.values)
        yield {"model": "the same with `tolerance=0.05`", "exact": f"to {percent(error, 1)}", "seconds": seconds}


@benchmark.part
def models(only, ours_only):
    cases = shipped_models.cases()
    lines = []
    for name in options.chosen(cases, only):
        case = cases[name]
        lines += measured(name, case, ours_only)
        if "CatBoost" in name and not ours_only:
            races = [beside_catboost(case.model, case.data[0][:count]) for count in (ROWS, 5 * ROWS)]
            yield Details("CatBoost without a background", races)
            yield Target(
                "times as fast as CatBoost's own routine", min(race["times as fast"] for race in races), least=3
            )
    yield Table("shap-models", lines)
    for line in lines:
        yield Target(f"seconds: {line['model']}", line["seconds"], most=5)
        if ratio := line.get("times as fast as `shap`"):
            yield Target(f"times as fast as shap: {line['model']}", ratio, least=10)
