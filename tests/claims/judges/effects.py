"""Partial dependence from a model's trees, against the mean of its own predictions with the column overwritten."""

import numpy as np

from claims import models
from claims.judges.shapley import ROUNDING, own_answer
from claims.verdicts import Verdict
from support.helpers import method

GRID = np.linspace(-2, 2, 50)
ROWS = 2200  # With the grid, enough predictions for the trees to be read.


def judge(seed):
    rng = np.random.default_rng(seed)
    case = models.draw(rng, rng.integers(3, 6))
    if case.name == "mixture":
        return []
    X = case.X.sample(ROWS, replace=True, random_state=seed, ignore_index=True)
    if case.takes_unseen:  # As when read from a file of its own, which lacks a category.
        X = X[X["category1"] != X["category1"].cat.categories[1]].sample(ROWS, replace=True, random_state=seed)
        X = X.assign(category1=X["category1"].cat.remove_unused_categories()).reset_index(drop=True)
    result = method("partial-dependence", case.model, progress=False).explain(X, ["number0"], grid={"number0": GRID})
    answer, _ = own_answer(case, "probability" if case.task in ("two", "three") else "prediction")
    some = rng.choice(len(GRID), 4, replace=False)
    truth = np.array([answer(X.assign(number0=value)).mean(axis=0) for value in GRID[some]])
    is_equal = np.abs(result["number0"].values[some] - truth).max() <= ROUNDING * np.abs(truth).max()
    return [Verdict.of("partial dependence: that of the model's own answer", f"{seed}: {case.name}", is_equal)]
