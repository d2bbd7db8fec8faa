"""If one of these fails, XGBoost has changed a private name that `xgboost_private` reads."""

import pytest
import xgboost

from pellucid_report.readers.models.xgboost_private import estimator_kind

X = [[0], [1], [2], [3]]
Y = [0, 0, 1, 1]


@pytest.mark.parametrize("kind", ["classifier", "regressor", "ranker"])
def test_a_file_names_the_kind_of_estimator_that_saved_it(kind, tmp_path):
    estimator = getattr(xgboost, f"XGB{kind.capitalize()}")(n_estimators=1)
    estimator.fit(X, Y, **{"qid": [0] * len(X)} if kind == "ranker" else {})
    estimator.save_model(tmp_path / "model.json")
    booster = xgboost.Booster(model_file=tmp_path / "model.json")
    assert estimator_kind(booster) == kind, f"XGBoost now writes {booster.attributes()}"


def test_a_booster_by_itself_names_none():
    assert estimator_kind(xgboost.train({}, xgboost.DMatrix(X, Y), 1)) is None
