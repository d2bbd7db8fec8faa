"""The public tables."""

import pandas as pd
from sklearn.model_selection import train_test_split

from benchmarks.support.files import data

GERMAN_COLUMNS = (
    "account months history purpose amount savings employment rate sex guarantor residence property age plans housing "
    "credits job dependants telephone foreign rating"
)


def wines(colour):
    """The red or the white wines, and their grades."""
    X = pd.read_csv(data(f"winequality-{colour}.csv"), sep=";")
    return X, X.pop("quality")


def red_wine_split():
    """As arrays: training rows, test rows, and for each part whether a wine is good."""
    X, grades = wines("red")
    return train_test_split(X.to_numpy(), (grades > 5).to_numpy(int), test_size=0.25, random_state=0)


def adult_codes():
    """Adult's 13 features as numbers, with each category as its code: training rows, their labels, test rows."""
    frame = pd.read_csv(data("adult.csv.gz"))
    is_training = (frame.pop("split") == "train").to_numpy()
    is_rich = (frame.pop("income") == ">50K").to_numpy(int)
    for name in frame.select_dtypes(exclude="number"):
        frame[name] = frame[name].astype("category").cat.codes
    X = frame.drop(columns="fnlwgt").to_numpy(float)
    return X[is_training], is_rich[is_training], X[~is_training]


def adult_frames():
    """Adult's 13 features with their own names and categories: training rows, test rows, and the labels of each."""
    frame = pd.read_csv(data("adult.csv.gz")).drop(columns="fnlwgt").fillna("missing")
    is_training = frame.pop("split") == "train"
    y = frame.pop("income")
    return frame[is_training], frame[~is_training], y[is_training], y[~is_training]


def houses():
    """California's districts, and their median house values."""
    X = pd.read_csv(data("california-housing.csv")).drop(columns="ocean_proximity").dropna()
    return X, X.pop("median_house_value")


def bikes():
    """Hours, and their numbers of rentals."""
    X = pd.read_csv(data("bike-hour.csv")).drop(columns=["instant", "dteday", "casual", "registered"])
    return X, X.pop("cnt")


def heloc():
    X = pd.read_csv(data("heloc.csv.gz"))
    return X, X.pop("RiskPerformance")


def german_credit():
    """Loans, and their ratings: 1 is good and 2 is bad."""
    X = pd.read_csv(data("german.data"), sep=" ", names=GERMAN_COLUMNS.split())
    return X, X.pop("rating")
