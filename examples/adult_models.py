"""Adult (Becker and Kohavi, 1996), and a pipeline for any table."""

import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler


def load(path):
    """Training rows, test rows, and the training labels."""
    people = pd.read_csv(path)
    X, train = people.drop(columns=["income", "split", "fnlwgt"]), people["split"] == "train"
    return X[train], X[~train], people["income"][train]


def pipeline(estimator):
    hot = OneHotEncoder(sparse_output=False, handle_unknown="ignore"), make_column_selector(dtype_exclude="number")
    return make_pipeline(make_column_transformer(hot, remainder=StandardScaler()), estimator)
