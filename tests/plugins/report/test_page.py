import re
import sys

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyClassifier

import pellucid
from pellucid import registry
from pellucid_report import report


def text_of(html):
    return " ".join(re.sub(r"<(style|script).*?</\1>|<[^>]*>", " ", html, flags=re.DOTALL).split())


def test_the_command_writes_a_page_with_every_part(command, files, shop):
    code, out, said = command(
        "report", "model.joblib", "data.csv", "--label", "stays", "--trust", "--frozen", "member", "-o", "out.html"
    )
    html, (model, X, y) = (files / "out.html").read_text(), shop
    assert (code, out) == (0, "") and "report: recourse" in said and "What is missing" not in html
    assert f"accuracy {model.score(X, y):.4g}" in text_of(html) and "the closest call" in html
    assert {"permutation-importance", "ale", "shap", "anchor-tabular", "recourse"} <= set(
        re.findall(r'"method">([^<]*)', html)
    )
    assert "member were" not in text_of(html) and "<title>How the model predicts stays" in html


def test_regression_on_chosen_rows_of_a_large_array(monkeypatch):
    monkeypatch.setattr("pellucid_report.pages.table_report.MAX_STUDIED", 200)
    X = np.random.default_rng(0).normal(size=(1000, 3))
    made = report(lambda x: 3 * x[:, 1], X, np.where(X[:, 0] > 1, np.nan, 3 * X[:, 1] + 1), rows=[977])
    text = text_of(made.html)
    assert not made.problems and "random sample of 200 rows" in text and "mean absolute error 1 " in text
    assert f"Row 977 The model predicts {3 * X[977, 1]:.4g}" in text and " shap " in text and "If x1 were" in text


def test_methods_that_fail_or_are_missing_are_named_and_the_rest_appears(shop, monkeypatch):
    monkeypatch.delitem(pellucid.discovery.plugins().specs, "recourse")
    monkeypatch.setattr(registry.get("ale"), "explain", lambda *_: 1 / 0)
    made = report(shop[0], shop[1].assign(region="Mars"), rows=[0])
    assert [name for name, _ in made.problems] == ["ale", "recourse"]
    for part in (
        "ZeroDivisionError",
        "pellucid-counterfactuals",
        "partial-dependence",
        "pd-variance",
        "region: &#39;Mars",
    ):
        assert part in made.html


def test_a_column_with_thousands_of_categories_costs_the_others_nothing():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.normal(size=5000), "zip": [f"z{row % 2500}" for row in range(5000)]})
    made = report(lambda rows: rows["a"] + rows["zip"].str.len(), X, include_rows=False)
    assert "The effect of a" in made.html and all("zip" in why for _, why in made.problems)


def test_comparisons_from_the_command_line(command, files, shop):
    _, X, y = shop
    joblib.dump(DummyClassifier().fit(X, y), "other.joblib")
    X.assign(stays=y, Shop=["north", "south"] * 150).to_csv("data.csv", index=False)
    X.assign(visits=X["visits"] // 2).to_csv("earlier.csv", index=False)
    flags = "--label stays --trust --by shop --against other.joblib --baseline earlier.csv --classes leaves,stays"
    code, _, said = command("report", "model.joblib", "data.csv", *flags.split(), "--title", "Churn", "--no-rows")
    text = text_of((files / "report.html").read_text())
    assert code == 0 and "Left out" not in said and text.startswith("Churn Churn")
    assert "The challenger is worse" in said and "visits has shifted" in said and "true stays missed north 150" in text


def test_without_rows_the_page_holds_none(shop):
    model, X, y = shop
    X = X.assign(spent=X["spent"] + 0.004321).set_axis(pd.Index([f"customer-{row}" for row in range(300)], name="who"))
    with_rows, without = (report(model, X, y, include_rows=include).html for include in (True, False))
    assert "holds 300 rows" in with_rows and "customer-17" in with_rows
    assert "holds no rows" in without and "customer-" not in without and '"waterfalls":' not in without


@pytest.mark.parametrize(
    ("wishes", "message"),
    [
        ({"by": "regoin"}, "Did you mean 'region'"),
        ({"by": [1, 2]}, "a cohort for each"),
        ({"audit": True}, "'audit' cannot be used"),
        ({"may_change": ["visit"]}, "Did you mean 'visits'"),
    ],
)
def test_bad_options(shop, wishes, message):
    with pytest.raises(pellucid.OptionError, match=message):
        report(*shop, **wishes)


def test_a_pickle_finds_the_users_module_or_names_it(command, files, monkeypatch):
    (files / "my_steps.py").write_text("def spending(rows):\n    return rows['visits'] * 2.0\n")
    (files / "own.pkl").write_bytes(b"cmy_steps\nspending\n.")
    (files / "lost.pkl").write_bytes(b"clost_steps\nspending\n.")
    monkeypatch.setattr("sys.path", [path for path in sys.path if path])
    assert command("explain", "ale", "own.pkl", "data.csv", "--trust", "--argument", "features=['visits']")[0] == 0
    assert "needs the module 'lost_steps'" in command("report", "lost.pkl", "data.csv", "--trust")[2]
