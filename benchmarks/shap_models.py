"""`shap` on the kinds of model that people ship, on one thread: 1,000 rows against 100 background rows.

Run it in an environment of Python 3.12 with ./core, ./plugins/shap, shap, xgboost-cpu, lightgbm and catboost:
python benchmarks/shap_models.py [NAME ...]

Values behind a link are rescaled here, as the peer's are; shap_links.py times the true ones.

Targets: every model takes under 5 s. Where shap's tree explainer reads the unwrapped model, ours is 10 times as fast,
and on CatBoost 3 times as fast as its own routine.
"""

import sys
import warnings

import catboost
import lightgbm
import numpy as np
import pandas as pd
import shap
import threadpoolctl
import xgboost
from sklearn import ensemble
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from common import adult, adult_frames, data, machine, report, timed
from pellucid import registry

ROWS = 1000
BACKGROUND = 100
PEER_ROWS = 100  # The peer's time is scaled up from these.


def booster(kind=lightgbm.LGBMClassifier):
    return kind(n_jobs=1, verbose=-1, random_state=0)


def forest(kind=ensemble.RandomForestClassifier):
    return kind(max_depth=10, random_state=0)


def add_ratios(houses):
    return houses.assign(
        rooms_per_household=houses["total_rooms"] / houses["households"],
        population=np.log(houses["population"]),
    )


def cases():
    """Each case's name, unfitted model, data and space, and a function from the model to its tree ensembles."""
    codes = adult()[:2]
    people, _, income, _ = adult_frames()
    texts = list(people.select_dtypes(exclude="number"))
    houses = pd.read_csv(data("california-housing.csv")).drop(columns="ocean_proximity").dropna()
    prices = houses.drop(columns="median_house_value"), houses["median_house_value"]

    def itself(model):
        return [model]

    def members(model):
        return [member for member in model.estimators_ if not hasattr(member, "coef_")]

    def folds(model):
        return [getattr(fold.estimator, "estimator", fold.estimator) for fold in model.calibrated_classifiers_]

    default_catboost = catboost.CatBoostClassifier(cat_features=texts, verbose=0, allow_writing_files=False)
    yield "CatBoost", default_catboost, (people, income), "raw", None
    yield "isolation forest", ensemble.IsolationForest(random_state=0), codes, "raw", itself
    yield "AdaBoost", ensemble.AdaBoostClassifier(random_state=0), codes, "probability", None
    yield "bagging", ensemble.BaggingRegressor(random_state=0), prices, "prediction", None
    frozen = FrozenEstimator(booster().fit(*codes))
    yield "frozen, with a threshold", FixedThresholdClassifier(frozen), codes, "raw", lambda _: [frozen.estimator]
    yield "calibrated, sigmoid", CalibratedClassifierCV(frozen), codes, "probability", folds
    yield "calibrated, isotonic, 5 folds", CalibratedClassifierCV(booster(), method="isotonic"), codes, "raw", folds
    logged = TransformedTargetRegressor(booster(lightgbm.LGBMRegressor), func=np.log, inverse_func=np.exp)
    yield "log target", logged, prices, "prediction", lambda model: [model.regressor_]
    three = [("lightgbm", booster()), ("xgboost", xgboost.XGBClassifier(n_jobs=1)), ("forest", forest())]
    yield "soft voting", ensemble.VotingClassifier(three, voting="soft"), codes, "probability", members
    regressors = [("lightgbm", booster(lightgbm.LGBMRegressor)), ("forest", forest(ensemble.RandomForestRegressor))]
    yield "stacking", ensemble.StackingRegressor([*regressors, ("ridge", Ridge())], cv=2), prices, "prediction", members
    encoder = make_column_transformer((OneHotEncoder(), texts), remainder=StandardScaler())
    yield "logistic pipeline", make_pipeline(encoder, LogisticRegression()), (people, income), "raw", None
    own_step = make_pipeline(FunctionTransformer(add_ratios), booster(lightgbm.LGBMRegressor))
    yield "own transformer", own_step, prices, "raw", lambda model: [model[-1]]
    yield "PCA, linear", make_pipeline(StandardScaler(), PCA(5), Ridge()), prices, "raw", None
    yield "PCA, booster", make_pipeline(StandardScaler(), PCA(5), booster(lightgbm.LGBMRegressor)), prices, "raw", None


def ours(model, background, rows, space, **options):
    """Reading the model is included."""
    explainer = registry.get("shap")(model, space=space, rescale=True, n_jobs=1, progress=False, **options)
    return (explainer if background is None else explainer.fit(background)).explain(rows)


def peer_seconds(ensembles, background, rows, space):
    seconds = 0
    for trees in ensembles:
        is_booster = isinstance(trees, lightgbm.LGBMClassifier | xgboost.XGBClassifier)
        output = "probability" if space == "probability" and is_booster else "raw"
        reading, explainer = timed(lambda: shap.TreeExplainer(trees, background, model_output=output))  # noqa: B023
        explaining, _ = timed(lambda: explainer.shap_values(rows[:PEER_ROWS], check_additivity=False))  # noqa: B023
        seconds += reading + explaining * ROWS / PEER_ROWS
    return seconds


def beside_catboost(model, rows):
    pool = catboost.Pool(rows, cat_features=model.get_cat_feature_indices())
    theirs, expected = timed(lambda: model.get_feature_importance(pool, type="ShapValues", thread_count=1), 2)
    seconds, result = timed(lambda: ours(model, None, rows, "raw"), 2)
    gap = np.abs(result.values[..., 0] - expected[:, :-1]).max()
    return {"rows": len(rows), "ours, s": seconds, "CatBoost, s": theirs, "times as fast": theirs / seconds, "gap": gap}


def main(wanted):
    lines = []
    for name, model, (X, y), space, ensembles_of in cases():
        if wanted and not any(part in name for part in wanted):
            continue
        model.fit(X, y)
        background, rows = X[:BACKGROUND], X[BACKGROUND : BACKGROUND + ROWS]
        with threadpoolctl.threadpool_limits(1):
            ours(model, background, rows[:40], space)  # Compiles.
            seconds, result = timed(lambda: ours(model, background, rows, space))  # noqa: B023
            line = {"model": name, "space": result.space, "exact": result.info["exact"], "ours, s": seconds}
            if ensembles_of:
                inputs = [model[0].transform(part) if hasattr(model, "steps") else part for part in (background, rows)]
                line["shap, s"] = peer_seconds(ensembles_of(model), *inputs, result.space)
                line["times as fast"] = line["shap, s"] / seconds
            if name == "CatBoost":
                report("CatBoost, path-dependent", [beside_catboost(model, X[:count]) for count in (ROWS, 5 * ROWS)])
            lines.append(line)
            if result.info["algorithm"] in ("enumeration", "permutation"):
                seconds, rough = timed(lambda: ours(model, background, rows, space, tolerance=0.05))  # noqa: B023
                error = np.linalg.norm(rough.values - result.values) / np.linalg.norm(result.values)
                lines.append({"model": f"{name}, tolerance=0.05 (error {error:.1%})", "ours, s": seconds})
    report(f"{machine()}, shap {shap.__version__}", lines)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(sys.argv[1:])
