"""Tree ensembles on several tables, for timing. They are trained once, and kept in output/."""

import functools
import pkgutil

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.feature_extraction.text import CountVectorizer

from benchmarks.support import tables
from benchmarks.support.files import data, kept

_ONE_THREAD = {"n_jobs": 1, "random_state": 0}
# For each kind: its classes' name less "Classifier" or "Regressor", and their settings. A library is imported only for
# its own models, so that it adds nothing to the peak memory of other work.
_KINDS = {
    "XGBoost": ("xgboost:XGB", {"n_estimators": 300, "max_depth": 6, "learning_rate": 0.1, **_ONE_THREAD}),
    "LightGBM": ("lightgbm:LGBM", {"n_estimators": 300, "num_leaves": 63, "verbose": -1, **_ONE_THREAD}),
    "default LightGBM": ("lightgbm:LGBM", {"verbose": -1, **_ONE_THREAD}),
    "CatBoost": (
        "catboost:CatBoost",
        {"verbose": 0, "thread_count": 1, "random_seed": 0, "allow_writing_files": False},
    ),
    "histogram boosting": ("sklearn.ensemble:HistGradientBoosting", {"random_state": 0}),
    "forest": ("sklearn.ensemble:RandomForest", {"max_depth": 12, **_ONE_THREAD}),
    "unpruned forest": ("sklearn.ensemble:RandomForest", _ONE_THREAD),
}


def _bikes():
    X, rentals = tables.bikes()
    return X, rentals.to_numpy(float)


def _houses():
    X, values = tables.houses()
    return X, (values > 200_000).to_numpy(int)


def _wines():
    X, grades = tables.wines("white")
    return X, grades.to_numpy() - 3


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
    stem, settings = _KINDS[kind]
    task = "Regressor" if y.dtype == float else "Classifier"
    return pkgutil.resolve_name(stem + task)(**settings)


@functools.cache
def trained(kind, table_name):
    X, y = table(table_name)
    return kept(f"{kind} on {table_name}", lambda: untrained(kind, y).fit(X, y))
