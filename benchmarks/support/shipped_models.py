"""The kinds of model that people ship: ensembles in wrappers, and pipelines."""

from collections.abc import Callable
from typing import Any, NamedTuple

import catboost
import lightgbm
import numpy as np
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

from benchmarks.support import tables


class Case(NamedTuple):
    model: Any  # Not yet fitted.
    data: tuple  # The rows and their labels.
    space: str = "raw"
    ensembles_of: Callable | None = None  # From the fitted model to the ensembles in it that shap can read.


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
    codes = tables.adult_codes()[:2]
    people, _, income, _ = tables.adult_frames()
    texts = list(people.select_dtypes(exclude="number"))
    prices = tables.houses()

    def members(model):
        return [member for member in model.estimators_ if not hasattr(member, "coef_")]

    def folds(model):
        return [getattr(fold.estimator, "estimator", fold.estimator) for fold in model.calibrated_classifiers_]

    def regressor():
        return booster(lightgbm.LGBMRegressor)

    default_catboost = catboost.CatBoostClassifier(cat_features=texts, verbose=0, allow_writing_files=False)
    frozen = FrozenEstimator(booster().fit(*codes))
    with_threshold = FixedThresholdClassifier(frozen)
    isotonic = CalibratedClassifierCV(booster(), method="isotonic")
    logged = TransformedTargetRegressor(regressor(), func=np.log, inverse_func=np.exp)
    voters = [("lightgbm", booster()), ("xgboost", xgboost.XGBClassifier(n_jobs=1)), ("forest", forest())]
    voting = ensemble.VotingClassifier(voters, voting="soft")
    stacked = [("lightgbm", regressor()), ("forest", forest(ensemble.RandomForestRegressor)), ("ridge", Ridge())]
    encoder = make_column_transformer((OneHotEncoder(), texts), remainder=StandardScaler())
    own_step = make_pipeline(FunctionTransformer(add_ratios), regressor())
    return {
        "default CatBoost, with categories": Case(default_catboost, (people, income)),
        "isolation forest": Case(ensemble.IsolationForest(random_state=0), codes, "raw", lambda model: [model]),
        "AdaBoost, probability": Case(ensemble.AdaBoostClassifier(random_state=0), codes, "probability"),
        "bagging of unpruned trees": Case(ensemble.BaggingRegressor(random_state=0), prices, "prediction"),
        "LightGBM, frozen and with a threshold": Case(with_threshold, codes, "raw", lambda _: [frozen.estimator]),
        "sigmoid calibration, probability": Case(CalibratedClassifierCV(frozen), codes, "probability", folds),
        "isotonic calibration, five folds": Case(isotonic, codes, "raw", folds),
        "log target, prediction": Case(logged, prices, "prediction", lambda model: [model.regressor_]),
        "soft voting of three ensembles": Case(voting, codes, "probability", members),
        "stacking of regressors": Case(ensemble.StackingRegressor(stacked, cv=2), prices, "prediction", members),
        "logistic regression behind encoders": Case(make_pipeline(encoder, LogisticRegression()), (people, income)),
        "LightGBM behind a transformer of one's own": Case(own_step, prices, "raw", lambda model: [model[-1]]),
        "ridge regression behind PCA": Case(make_pipeline(StandardScaler(), PCA(5), Ridge()), prices),
        "LightGBM behind PCA": Case(make_pipeline(StandardScaler(), PCA(5), regressor()), prices),
    }
