"""Tables and models for the speed benchmarks. Models are trained once, and kept in output/."""

import functools

import catboost
import lightgbm
import numpy as np
import pandas as pd
import xgboost
from sklearn import datasets, ensemble
from sklearn.feature_extraction.text import CountVectorizer

from common import data, kept

_ONE_THREAD = {"n_jobs": 1, "random_state": 0}
# For each kind of model: its classifier, its regressor, and their settings.
MODELS = {
    "XGBoost": (
        xgboost.XGBClassifier,
        xgboost.XGBRegressor,
        {"n_estimators": 300, "max_depth": 6, "learning_rate": 0.1, **_ONE_THREAD},
    ),
    "LightGBM": (
        lightgbm.LGBMClassifier,
        lightgbm.LGBMRegressor,
        {"n_estimators": 300, "num_leaves": 63, "verbose": -1, **_ONE_THREAD},
    ),
    "default LightGBM": (lightgbm.LGBMClassifier, lightgbm.LGBMRegressor, {"verbose": -1, **_ONE_THREAD}),
    "CatBoost": (
        catboost.CatBoostClassifier,
        catboost.CatBoostRegressor,
        {"verbose": 0, "thread_count": 1, "random_seed": 0, "allow_writing_files": False},
    ),
    "histogram boosting": (
        ensemble.HistGradientBoostingClassifier,
        ensemble.HistGradientBoostingRegressor,
        {"random_state": 0},
    ),
    "forest": (ensemble.RandomForestClassifier, ensemble.RandomForestRegressor, {"max_depth": 12, **_ONE_THREAD}),
    "unpruned forest": (ensemble.RandomForestClassifier, ensemble.RandomForestRegressor, _ONE_THREAD),
}


def _bikes():
    frame = pd.read_csv(data("bike-hour.csv"))
    return frame.drop(columns=["instant", "dteday", "casual", "registered", "cnt"]), frame["cnt"].to_numpy(float)


def _houses():
    frame = pd.read_csv(data("california-housing.csv")).dropna().drop(columns="ocean_proximity")
    is_dear = frame.pop("median_house_value") > 200_000
    return frame, is_dear.to_numpy(int)


def _wines():
    frame = pd.read_csv(data("winequality-white.csv"), sep=";")
    grades = frame.pop("quality") - 3
    return frame, grades.to_numpy()


def _digits():
    X, y = datasets.load_digits(return_X_y=True, as_frame=True)
    return X, y.to_numpy()


def _friedman():
    X, y = datasets.make_friedman1(4000, 40, noise=1, random_state=0)
    return pd.DataFrame(X).add_prefix("c"), y


def _reviews():
    frame = pd.read_csv(data("rt-polarity.tsv"), sep="\t")
    return CountVectorizer(dtype=np.float32).fit_transform(frame["text"]), frame["label"].to_numpy()


_TABLES = {
    "bikes": _bikes,  # 12 columns, a count
    "houses": _houses,  # 8 columns, two classes
    "wines": _wines,  # 11 columns, seven classes
    "digits": _digits,  # 64 columns, ten classes
    "Friedman": _friedman,  # 40 columns, of which 35 are noise; a number
    "reviews": _reviews,  # 18,330 sparse columns, two classes
}


@functools.cache
def table(name):
    """Its rows in a shuffled order, and their true answers."""
    X, y = _TABLES[name]()
    order = np.random.default_rng(0).permutation(len(y))
    return (X.iloc[order].reset_index(drop=True) if isinstance(X, pd.DataFrame) else X[order]), y[order]


def untrained(kind, y):
    classifier, regressor, settings = MODELS[kind]
    return (regressor if y.dtype == float else classifier)(**settings)


@functools.cache
def trained(kind, table_name):
    X, y = table(table_name)
    return kept(f"{kind} on {table_name}", lambda: untrained(kind, y).fit(X, y))
