"""Small models that we and the peers both explain. Each environment trains its own copy."""

import warnings

from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from benchmarks.support import perceptrons, tables


def behind_encoder(model, categories):
    encoder = OneHotEncoder(handle_unknown="ignore")
    columns = make_column_transformer((encoder, categories), remainder="passthrough", sparse_threshold=0)
    return make_pipeline(columns, model)


def adult_forest(X, y, categories):
    return behind_encoder(RandomForestClassifier(50, max_depth=12, random_state=0), categories).fit(X, y)


def wine_forest():
    train, _, y, _ = tables.red_wine_split()
    return RandomForestClassifier(100, random_state=0).fit(train, y)


def wine_perceptron():
    """Its weights, and its standardised training and test rows."""
    train, test, y, _ = tables.red_wine_split()
    train, test = (((part - train.mean(axis=0)) / train.std(axis=0)).astype("float32") for part in (train, test))
    with warnings.catch_warnings(action="ignore"):
        return perceptrons.trained_weights(train, y, epochs=100), train, test


def anchor_workload(name):
    """A model on arrays, as Alibi needs: it, its training and test rows, and its columns of categories."""
    if name == "wine":
        train, test, _, _ = tables.red_wine_split()
        return wine_forest(), train, test, []
    train, y, test = tables.adult_codes()
    categories = [1, 2, 4, 5, 6, 7, 8, 12]
    train[:, categories] += train[:, categories].min(axis=0) < 0  # Alibi counts from 0, and missing is -1.
    test[:, categories] += test[:, categories].min(axis=0) < 0
    return adult_forest(train, y, categories), train, test, categories
