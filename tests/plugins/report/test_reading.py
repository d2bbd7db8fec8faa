import gzip
import re
import zipfile

import catboost
import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import pellucid
from pellucid import DataError, FileError, PellucidError
from pellucid_report import open_model, read_table

FORMS = {
    "plain": lambda f: f.to_csv(index=False),
    "semicolons and decimal commas": lambda f: f.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": lambda f: f.to_csv(index=False, decimal=","),
    "mixed line ends": lambda f: "sep=;\r\n" + f.to_csv(index=False, sep=";"),
    "tabs": lambda f: f.to_csv(index=False, sep="\t"),
    "BOM and CRLF": lambda f: "\ufeff" + f.to_csv(index=False, lineterminator="\r\n"),
    "title": lambda f: "Customers of 2024\n\n" + f.to_csv(index=False),
    "padded title": lambda f: "Customers,,,,,\n,,,,,\n" + f.to_csv(index=False),
    "empty rows": lambda f: (
        f[:9].to_csv(index=False) + "\n,,,,,\n\n" + f[9:].to_csv(index=False, header=False) + "\n\n"
    ),
    "index, order, extra": lambda f: f[f.columns[::-1]].assign(note="x").to_csv(),
    "spaces": lambda f: f.to_csv(index=False).replace(",", " , "),
    "thousands": lambda f: f.to_csv(index=False, float_format="{:,.2f}".format, na_rep="N/A"),
}


def written(tmp_path, text, name="data.csv"):
    (tmp_path / name).write_bytes(text.encode())
    return tmp_path / name


@pytest.mark.parametrize("form", [*FORMS, ".xlsx", ".parquet", ".gz"])
def test_every_form_of_a_file_gives_the_frame_of_training(form, shop, tmp_path):
    model, X, y = shop
    whole, path = X.assign(stays=y), tmp_path / f"my [1] data.csv{form}"
    if form == ".xlsx":
        whole.to_excel(path, index=False, startrow=2, startcol=1)
    elif form == ".parquet":
        whole.set_axis(whole.index[::-1]).to_parquet(path)
    elif form == ".gz":
        path.write_bytes(gzip.compress(whole.to_csv(index=False).encode()))
    else:
        path = written(tmp_path, FORMS[form](whole))
    read, labels = read_table(path, model, label="stays")
    assert_frame_equal(read, X)
    assert labels.tolist() == y.tolist()


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("12 EUR,3,Yes,007,NA", "Row 1 of the column 'spent' holds '12 EUR', which is no number"),
        ("1.5,3,Yes,7,NA", "where the model knows '7.0'"),
        ("1.5,3,YES,007,NA", "where the model knows 'Yes'"),
        ('"1,5",3,Yes,007,NA', "mixes decimal points and commas"),
        ("1.5,3,Yes", "same number of fields"),
        ("1,5,3,Yes,007,NA", "same number of fields"),
    ],
)
def test_a_cell_that_does_not_fit_is_named(row, message, shop, tmp_path):
    with pytest.raises(PellucidError, match=message):
        read_table(
            written(tmp_path, f"spent,visits,member,branch,region\n2.5,1,No,12,NA\n{row}\n2.5,1,No,12,NA\n"), shop[0]
        )


def test_an_unclear_mark_must_be_named(tmp_path):
    path = written(tmp_path, "a;b\n1.234;5\n")
    with pytest.raises(DataError, match="--decimal"):
        read_table(path, len)
    assert [read_table(path, len, decimal=mark)[0]["a"][0] for mark in ".,"] == [1.234, 1234]


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=5), st.sampled_from(".,"))
def test_numbers_are_read_exactly(tmp_path_factory, numbers, mark):
    text = pd.DataFrame({"a": numbers, "b": 0.5}).to_csv(index=False, sep=";", decimal=mark)
    assert read_table(written(tmp_path_factory.mktemp("numbers"), text), len)[0]["a"].tolist() == numbers


def test_a_model_that_says_nothing_gets_codes_and_words_as_text(tmp_path):
    path = written(tmp_path, "code,word,flag,day,zip\n007,Yes,TRUE,2024-01-31,10115\n12,No,false,2024-02-01,80331\n")
    assert read_table(path, len, text=["zip"], dates=["day"])[0].iloc[0].tolist() == [
        "007",
        "Yes",
        True,
        pd.Timestamp("2024-01-31"),
        "10115",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("a,b\n", "no rows"),
        ("1,2\n3,4\n", "no header"),
        ("a,a\n1,2\n", "more than one column named 'a'"),
    ],
)
def test_files_without_a_table(text, message, tmp_path):
    with pytest.raises(PellucidError, match=message):
        read_table(written(tmp_path, text), len)


def test_size_limits_and_encodings(shop, tmp_path, monkeypatch):
    model, X, _ = shop
    X.to_csv(path := tmp_path / "data.csv", index=False, encoding="latin-1")
    with pytest.raises(FileError, match="--encoding"):
        read_table(path, model)
    assert_frame_equal(read_table(path, model, encoding="latin-1")[0], X)
    monkeypatch.setattr("pellucid_report.readers.files.sheets.MAX_CELLS", 1000)
    with pytest.raises(FileError, match="limit of 1,000 cells"):
        read_table(path, model, encoding="latin-1")
    with path.open("wb") as file:
        file.truncate(2**30)
    with pytest.raises(FileError, match="limit of"):
        read_table(path, model)


@pytest.mark.parametrize("ending", ["json", "ubj", "txt", "cbm"])
def test_a_boosters_own_file_gets_its_own_categories(ending, shop, tmp_path):
    _, X, y = shop
    X, path = (
        X.drop(columns="region").astype({"member": "category", "branch": "category"}),
        tmp_path / f"model.{ending}",
    )
    model = {
        "txt": lightgbm.LGBMClassifier(verbose=-1, min_data_per_group=5),
        "cbm": catboost.CatBoostClassifier(20, cat_features=["member", "branch"], verbose=0, allow_writing_files=False),
    }.get(ending, xgboost.XGBClassifier(enable_categorical=True)).fit(X, (y == "1") * 1)
    getattr(model, "booster_", model).save_model(str(path))
    some = X[X["branch"] != "007"]  # Codes would shift if the categories were taken from the file.
    adapter = pellucid.adapt(open_model(path))
    read, _ = read_table(written(tmp_path, some.to_csv(index=False)), adapter)
    assert_allclose(adapter.probabilities(read), model.predict_proba(some), atol=1e-6)


def test_text_is_traced_through_searches_vectorisers_and_native_categories(shop, tmp_path):
    X, y = shop[1][["visits", "branch"]].replace({"branch": {"007": "30"}}), shop[2]
    words = make_column_transformer((CountVectorizer(token_pattern=r"\S+"), "branch"), remainder="passthrough")
    hot = make_column_transformer((OneHotEncoder(), [1]), remainder="passthrough")
    models = (
        make_pipeline(words, LogisticRegression()),
        GridSearchCV(make_pipeline(hot, LogisticRegression()), {}, cv=2),
        HistGradientBoostingClassifier(categorical_features=["branch"], max_iter=5),
    )
    for model in models:
        assert_frame_equal(read_table(written(tmp_path, X.to_csv(index=False)), model.fit(X, y))[0], X)
    coded = make_pipeline(OneHotEncoder(), LogisticRegression()).fit(X[["visits"]], y)
    assert read_table(written(tmp_path, "visits\n007\n"), coded)[0]["visits"].tolist() == [np.int64(7)]


def test_catboost_is_asked_which_spellings_it_knows(tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"flag": rng.random(200) < 0.5, "grade": rng.choice([10, 20], 200), "code": rng.choice(["007", "12"], 200)}
    )
    y = X["flag"] + 2 * (X["grade"] == 10) + 4 * (X["code"] == "007")
    model = catboost.CatBoostRegressor(30, cat_features=list(X), verbose=0, allow_writing_files=False).fit(X, y)
    X.to_parquet(tmp_path / "data.parquet")
    for path in (written(tmp_path, X.astype({"grade": float}).to_csv(index=False)), tmp_path / "data.parquet"):
        assert_allclose(model.predict(read_table(path, model)[0]), model.predict(X))
    with pytest.raises(DataError, match="holds '7', where the model knows '007'"):
        read_table(written(tmp_path, X.to_csv(index=False).replace("007", "7")), model)


def test_empty_texts_and_float32_categories_match_those_of_training(tmp_path):
    X = pd.DataFrame({"kind": ["", "€"] * 5, "size": np.float32([0.1, 0.7] * 5), "note": ["", "so good"] * 5})
    columns = make_column_transformer((OneHotEncoder(), slice("kind", "size")), (CountVectorizer(), "note"))
    model = make_pipeline(columns, LogisticRegression()).fit(X, [0, 1] * 5)
    X.to_csv(tmp_path / "data.csv", index=False, encoding="cp1252")
    assert_allclose(
        model.predict_proba(read_table(tmp_path / "data.csv", model, encoding="cp1252")[0]), model.predict_proba(X)
    )


@pytest.mark.parametrize("cell", ["#DIV/0!", True])
def test_a_workbooks_errors_and_truths_are_no_numbers(cell, tmp_path):
    pd.DataFrame({"a": [1, cell], "b": 2}).to_excel(tmp_path / "data.xlsx", index=False)
    with pytest.raises(DataError, match="Row 1 of the column 'a'"):
        read_table(tmp_path / "data.xlsx", len)


def test_a_formula_counts_by_its_value_and_is_refused_without_one(tmp_path):
    pd.DataFrame({"a": [1, 2], "b": ["=A2*3", "=A3*3"]}).to_excel(tmp_path / "new.xlsx", index=False)
    with pytest.raises(DataError, match="never computed, in 'b'"):
        read_table(tmp_path / "new.xlsx", len)
    assert read_table(tmp_path / "new.xlsx", pellucid.adapt(len, feature_names=["a"]))[0]["a"].tolist() == [1, 2]

    with zipfile.ZipFile(tmp_path / "new.xlsx") as new, zipfile.ZipFile(tmp_path / "saved.xlsx", "w") as saved:
        for name in new.namelist():  # What a spreadsheet does on saving.
            text = new.read(name).decode().replace('fullCalcOnLoad="1"', "")
            saved.writestr(name, re.sub(r"</f><v ?/>|</f><v></v>", "</f><v>6</v>", text))
    assert read_table(tmp_path / "saved.xlsx", len)[0]["b"].tolist() == [6, 6]
