"""The tables and models on which advice is measured, and checks of a row that use nothing of Pellucid."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier

from benchmarks.support import tables
from benchmarks.support.models import behind_encoder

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
    train, test, income, _ = tables.adult_frames()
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
    raw, ratings = tables.german_credit()
    good = (ratings == 1).to_numpy(int)
    X = pd.get_dummies(raw)

    def is_possible(rows):
        groups = [rows.filter(regex=f"^{name}_") for name in raw.select_dtypes(exclude="number")]
        return np.all([group.astype(float).sum(axis=1) == 1 for group in groups], axis=0)

    return Study(X[:700], good[:700], X[700:], list(X.filter(regex="^(sex|foreign)_")), ["age"], is_possible)


def california():
    X, values = tables.houses()
    X = X.sample(frac=1, random_state=0)
    dear = (values[X.index] > 200_000).to_numpy(int)
    X = X.assign(**{name: X[top] / X[bottom] for name, (top, bottom) in RATIOS.items()})

    def is_possible(rows):
        ratios = [np.isclose(rows[name], rows[top] / rows[bottom]) for name, (top, bottom) in RATIOS.items()]
        return np.all(ratios, axis=0)

    return Study(X[:15_000], dear[:15_000], X[15_000:], ["longitude", "latitude"], [], is_possible)


STUDIES = {"Adult": adult, "German Credit": german, "California": california}


def trained(kind, study, seed=0):
    """A "booster" or a "forest". Any seed but 0 trains it on a bootstrap sample."""
    from lightgbm import LGBMClassifier

    count = len(study.train)
    rows = np.random.default_rng(seed).integers(count, size=count) if seed else np.arange(count)
    if kind == "booster":
        model = LGBMClassifier(n_jobs=1, verbose=-1, random_state=seed)
    else:
        model = RandomForestClassifier(50, max_depth=12, random_state=seed)
    if texts := list(study.train.select_dtypes(exclude=["number", "bool"])):
        model = behind_encoder(model, texts)
    return model.fit(study.train.iloc[rows], study.y[rows])


def best_answers(result):
    """A frame of each row's first answer, with the numbers of the rows that have one as its index."""
    return pd.concat([row.instances[:1].set_axis([number]) for number, row in enumerate(result) if row.found])
