"""The tables and models on which advice is measured, and checks of a row that use nothing of Pellucid."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from common import adult_frames, data

GERMAN_COLUMNS = (
    "account months history purpose amount savings employment rate sex guarantor residence property age plans housing "
    "credits job dependants telephone foreign rating"
)
RATIOS = {
    "rooms_per_household": ("total_rooms", "households"),
    "bedrooms_per_room": ("total_bedrooms", "total_rooms"),
    "people_per_household": ("population", "households"),
}


class Study(NamedTuple):
    train: pd.DataFrame
    y: np.ndarray
    test: pd.DataFrame
    frozen: list[str]
    increase: list[str]
    is_possible: Callable[[pd.DataFrame], Any]

    def declined(self, model, count):
        """The first test rows that the model declines, of those that are possible themselves."""
        return self.test[(model.predict(self.test) == 0) & self.is_possible(self.test)][:count].reset_index(drop=True)


def adult():
    train, test, income, _ = adult_frames()
    years = train.groupby("education")["education-num"].first()

    def is_possible(rows):
        spouse = rows["relationship"].isin(["Husband", "Wife"])
        single = rows["relationship"] == "Unmarried"
        return (
            (rows["education"].map(years) == rows["education-num"])
            & ~((rows["relationship"] == "Wife") & (rows["sex"] == "Male"))
            & ~((rows["relationship"] == "Husband") & (rows["sex"] == "Female"))
            & ~(spouse & ~rows["marital-status"].str.match("Married-(civ|AF)"))
            & ~(single & (rows["marital-status"] == "Married-civ-spouse"))
            & ~((rows["capital-gain"] > 0) & (rows["capital-loss"] > 0))
            & ((rows["workclass"] != "missing") | (rows["occupation"] == "missing"))
        )

    return Study(train, (income == ">50K").to_numpy(int), test, ["sex", "race"], ["age"], is_possible)


def german():
    raw = pd.read_csv(data("german.data"), sep=" ", names=GERMAN_COLUMNS.split())
    good = (raw.pop("rating") == 1).to_numpy(int)
    X = pd.get_dummies(raw)

    def is_possible(rows):
        groups = [rows.filter(regex=f"^{name}_") for name in raw.select_dtypes(exclude="number")]
        return np.all([group.astype(float).sum(axis=1) == 1 for group in groups], axis=0)

    return Study(X[:700], good[:700], X[700:], list(X.filter(regex="^(sex|foreign)_")), ["age"], is_possible)


def california():
    X = pd.read_csv(data("california-housing.csv")).dropna().sample(frac=1, random_state=0)
    dear = (X.pop("median_house_value") > 200_000).to_numpy(int)
    X = X.select_dtypes("number")
    X = X.assign(**{name: X[top] / X[bottom] for name, (top, bottom) in RATIOS.items()})

    def is_possible(rows):
        ratios = [np.isclose(rows[name], rows[top] / rows[bottom]) for name, (top, bottom) in RATIOS.items()]
        return np.all(ratios, axis=0)

    return Study(X[:15_000], dear[:15_000], X[15_000:], ["longitude", "latitude"], [], is_possible)


STUDIES = {"Adult": adult, "German": german, "California": california}


def trained(kind, study, seed=0):
    """A "booster" or a "forest". Any seed but 0 trains it on a bootstrap sample."""
    from lightgbm import LGBMClassifier
    from sklearn.compose import make_column_transformer
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder

    count = len(study.train)
    rows = np.random.default_rng(seed).integers(count, size=count) if seed else np.arange(count)
    if kind == "booster":
        model = LGBMClassifier(n_jobs=1, verbose=-1, random_state=seed)
    else:
        model = RandomForestClassifier(50, max_depth=12, random_state=seed)
    if texts := list(study.train.select_dtypes(exclude=["number", "bool"])):
        encoder = OneHotEncoder(handle_unknown="ignore")
        model = make_pipeline(
            make_column_transformer((encoder, texts), remainder="passthrough", sparse_threshold=0), model
        )
    return model.fit(study.train.iloc[rows], study.y[rows])
