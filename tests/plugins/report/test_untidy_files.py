"""Files as people save them are read right, or refused with the true cause and the line."""

import re
import unicodedata
import zipfile

import catboost
import lightgbm
import numpy as np
import openpyxl
import pandas as pd
import pytest
import xgboost
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

from pellucid import DataError, FileError, adapt
from pellucid_report import UnseenDataWarning, open_model, read_table, report
from support.helpers import method

pytestmark = pytest.mark.filterwarnings("error::pellucid_report.UnseenDataWarning")
TOWNS = pd.DataFrame({"Home town": ["Köln", "New York", "Oslo", "Bern"] * 25, "n": np.arange(100) % 3})
WORTH = TOWNS["Home town"].map({"Köln": 100, "New York": 50, "Oslo": 20, "Bern": 0})
LINEAR = LinearRegression().fit(pd.DataFrame({"a": [0, 1], "b": [1, 0]}), [0, 1])


@pytest.fixture
def file(tmp_path):
    def write(text, encoding="utf-8", name="data.csv"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return write


@pytest.fixture(params=["encoder", "LightGBM", "XGBoost", "CatBoost"])
def town_model(request):
    """A model, and its predictions for the first four rows."""
    X = TOWNS.astype({"Home town": "category"}) if request.param in ("LightGBM", "XGBoost") else TOWNS
    encoder = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), [0]), remainder="passthrough")
    model = {
        "encoder": make_pipeline(encoder, LinearRegression()),
        "LightGBM": lightgbm.LGBMRegressor(n_estimators=9, verbose=-1, min_data_per_group=2, cat_smooth=1),
        "XGBoost": xgboost.XGBRegressor(n_estimators=9, enable_categorical=True),
        "CatBoost": catboost.CatBoostRegressor(30, cat_features=[0], verbose=0, allow_writing_files=False),
    }[request.param].fit(X, WORTH)
    return model, model.predict(X[:4])


def test_spaces_unicode_forms_and_the_case_of_headers_do_not_matter(town_model, file):
    model, expected = town_model
    text = f"HOME\u00a0TOWN,N\n{unicodedata.normalize('NFD', 'Köln')},0\nNew\u00a0 York,1\n Oslo\u200b,2\nBern ,0\n"
    assert_allclose(adapt(model).predict(read_table(file(text), model)[0])[:, 0], expected)


@pytest.mark.parametrize("stranger", ["KÃ¶ln", "Total"])
def test_a_category_that_the_model_never_saw_is_reported_with_its_row(town_model, stranger, file):
    path = file(f"Towns of 2024\nHome town,n\nOslo,1\n\n{stranger},4\n")
    with pytest.raises((UnseenDataWarning, DataError), match=f"line 5: Row 1 of the column '.*' holds '{stranger}'"):
        read_table(path, town_model[0])


def test_a_row_of_totals_is_reported_outside_the_models_columns_too(file):
    with pytest.warns(UnseenDataWarning, match="line 3: Row 1 of the column 'name' holds 'Total'"):
        assert len(read_table(file("name,a,b\nAda,1,2\nTotal,1,2\n"), LINEAR)[0]) == 2


@pytest.mark.parametrize(
    "names",
    [
        ["Bern", "Köln", "Oslo", "Rome"],
        ["Århus", "Łódź", "Wien", "Zürich", "Évry"],
        ["a", "ab", "b", "bc", "c", "cd", "é", "ñ", "ü", "€"],
        ["中", "低", "高"],
        ["Казань", "Москва", "Омск", "Уфа"],
    ],
    ids=lambda names: names[-1],
)
@given(data=st.data())
def test_xgboosts_cut_names_are_matched_or_refused_but_never_shifted(names, data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("names")
    X = pd.DataFrame({"town": pd.Categorical(names * 5, data.draw(st.sampled_from([sorted(names), names[::-1]])))})
    model = xgboost.XGBRegressor(n_estimators=3, enable_categorical=True, n_jobs=1).fit(X, X["town"].cat.codes)
    model.save_model(folder / "model.json")
    some = X.iloc[data.draw(st.lists(st.integers(0, len(names) - 1), min_size=1))]
    some.to_csv(folder / "data.csv", index=False)
    some.to_parquet(folder / "data.parquet")
    opened = open_model(folder / "model.json")
    assert_allclose(opened.predict(read_table(folder / "data.parquet", opened)[0]), model.predict(some))
    try:
        read = read_table(folder / "data.csv", opened)[0]
    except DataError as error:
        assert "Pass a Parquet file" in str(error) and "Köln" not in names
    else:
        assert_allclose(opened.predict(read), model.predict(some))
        if "Köln" in names:  # Where cut names coincide, XGBoost itself mixes them up, and Tree SHAP's check refuses.
            assert_allclose(method("tree-shap", opened).explain(read).predictions[:, 0], model.predict(some), atol=1e-6)


@pytest.mark.parametrize("labels", [["low", "mid", "high"], [30, 20, 10]])
def test_lightgbms_ordered_categories_come_from_a_csv_file(labels, file):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"count": rng.integers(0, 3, 200), "grade": pd.cut(rng.random(200), 3, labels=labels)})
    X["kind"] = pd.Categorical(rng.choice(["x", "y"], 200))
    model = lightgbm.LGBMRegressor(n_estimators=5, verbose=-1).fit(X, X["grade"].cat.codes + X["count"])
    some = X[X["grade"] != labels[0]].reset_index(drop=True)
    opened = lightgbm.Booster(model_str=model.booster_.model_to_string())
    pd.testing.assert_frame_equal(read_table(file(some.to_csv(index=False)), opened)[0], some)


def test_ordered_categories_that_look_like_their_neighbour_are_refused(file):
    X = pd.DataFrame({"count": np.arange(90) % 3, "grade": pd.Categorical(np.arange(90) // 30, [2, 1, 0], True)})
    model = lightgbm.LGBMRegressor(n_estimators=5, verbose=-1).fit(X, np.arange(90))
    with pytest.raises(DataError, match="which of 'count', 'grade' had the categories"):
        read_table(file(X.to_csv(index=False)), model)


@pytest.mark.parametrize("quoted", [True, False])
def test_one_column_of_texts(quoted, file):
    texts = ["warm and funny", "long, and dull", "so; so", *['a "film"\nof two lines'] * quoted]
    text = pd.DataFrame({"text": texts}).to_csv(index=False) if quoted else "\n".join(["text", *texts])
    assert read_table(file(text), len)[0]["text"].tolist() == texts


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["$1,200.50", "-$3", "$-4.00"], [1200.5, -3, -4]),
        (["1.200,50 €", "3\u00a0€", ""], [1200.5, 3, np.nan]),
        (["($874.90)", "$ (1,000.00)", "(2)"], [-874.9, -1000, -2]),
        (["£ 7", "8", "+9e+1"], [7, 8, 90]),
        (["9007199254740993", "18446744073709551615", "1"], [9007199254740993, 2**64 - 1, 1]),
    ],
)
def test_amounts(cells, numbers, file):
    read = read_table(file(pd.DataFrame({"a": cells, "b": 1}).to_csv(index=False)), LINEAR)[0]
    np.testing.assert_equal(read["a"].tolist(), numbers)


def test_a_model_that_reads_amounts_itself_gets_them_as_they_are(file):
    X = pd.DataFrame({"a": ["5%", "12%"]})
    model = make_pipeline(FunctionTransformer(lambda X: X["a"].str[:-1].astype(float).to_frame()), LinearRegression())
    assert read_table(file(X.to_csv(index=False)), model.fit(X, [0, 1]))[0]["a"].tolist() == ["5%", "12%"]


@pytest.mark.parametrize("before", [0, 100])
@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("12%,1", "a percentage"),
        ("7", "has 1 fields, and the header 2"),
        ("7,8,9", "has 3 fields"),
        ('7,"8', "never closed"),
        ('"1,5",1', "mixes decimal points and commas"),
        ("inf,1", "no number"),
        ("1.5,0x1F", "no number"),
    ],
)
def test_a_fault_is_named_with_its_line(row, cause, before, file):
    text = "Title\n\na,b\n" + "2.5,1\n" * before + f'2.5,"1\n"\n  \n,\n{row}\n2.5,1\n'
    with pytest.raises(DataError, match=f"data.csv, line {before + 8}: .*{cause}"):
        read_table(file(text), LINEAR)


def test_a_whole_column_of_percentages_and_mixed_currencies(file):
    with pytest.raises(DataError, match=r"line 2: .*'5%', a percentage"):
        read_table(file("a,b\n5%,1\n12%,2\n"), LINEAR)
    with pytest.raises(DataError, match=r"line 3: .*Use one currency"):
        read_table(file("a,b\n$5,1\n€5,2\n"), LINEAR)


@pytest.mark.parametrize(("encoding", "line"), [("utf-16", 1), ("utf-16-le", 1), ("cp1252", 3)])
def test_another_encoding_must_be_named(encoding, line, file):
    path = file("a\tb\tname\n1\t2\tAda\n3\t4\t" + ("Zoe" if "le" in encoding else "Zoë"), encoding)
    with pytest.raises(FileError, match=f"no utf-8 text.* line {line} .*--encoding.*cp1252.*utf-16"):
        read_table(path, LINEAR)
    assert read_table(path, LINEAR, encoding=encoding)[0]["b"].tolist() == [2, 4]


def test_an_old_workbook_is_named_as_such(file):
    with pytest.raises(FileError, match=r"format \.xls.*Save it as \.xlsx"):
        read_table(file("ÐÏ", "latin-1", "data.xls"), LINEAR)


@pytest.mark.parametrize(
    ("flag", "stored", "read"),
    [
        *[(flag, "<v/>", None) for flag in ("", 'fullCalcOnLoad="1"', 'fullCalcOnLoad="true"')],
        *[(flag, "<v>0</v>", None) for flag in ("fullCalcOnLoad='true'", 'calcOnSave="0"', 'forceFullCalc="1"')],
        ("", "<v>0</v>", 0),
        ('fullCalcOnLoad="1"', "<v>6</v>", 6),
    ],
)
def test_a_formula_needs_its_value_however_the_workbook_is_flagged(flag, stored, read, tmp_path):
    pd.DataFrame({"a": [1, 2], "b": [5, "=A3*3"]}).to_excel(tmp_path / "new.xlsx", index=False)
    with zipfile.ZipFile(tmp_path / "new.xlsx") as new, zipfile.ZipFile(tmp_path / "data.xlsx", "w") as changed:
        for name in new.namelist():
            text = new.read(name).decode().replace('fullCalcOnLoad="1"', flag)
            changed.writestr(name, re.sub(r"</f><v ?/>|</f><v></v>", f"</f>{stored}", text))
    if read is None:
        with pytest.raises(DataError, match=r"line 3: .*never computed"):
            read_table(tmp_path / "data.xlsx", LINEAR)
    else:
        assert read_table(tmp_path / "data.xlsx", LINEAR)[0]["b"].tolist() == [5, read]


@pytest.mark.parametrize("labels", ["0 1", "1.0 0.0", "no yes", "0 2"])
def test_renamed_classes_take_labels_under_either_name(labels, file):
    model = adapt(LogisticRegression().fit(pd.DataFrame({"a": [0, 1]}), [0, 1]), classes=["no", "yes"])
    path = file("a,y\n" + "".join(f"1,{label}\n" for label in labels.split()))
    if labels == "0 2":
        with pytest.raises(DataError, match="line 3: Row 1 of the column 'y' holds '2', but the model's classes"):
            read_table(path, model, label="y")
    else:
        expected = ["yes", "no"] if labels.startswith("1") else ["no", "yes"]
        assert read_table(path, model, label="Y")[1].tolist() == expected


@pytest.mark.parametrize(
    ("first", "last", "expected"),
    [
        ("12", "007", "007"),
        ("12", "1.234,5", 1234.5),
        ("1.5", "1,234", 1234),
        ("1.5", "2024-01-01", None),
        ("12", "1.234", None),
    ],
)
def test_a_columns_last_cell_counts_like_its_first(first, last, expected, file):
    path = file("a;b\n" + f"{first};1\n" * 200 + f"{last};1\n")
    if expected is None:
        with pytest.raises(DataError, match="line 202: Row 200"):
            read_table(path, len)
    else:
        assert read_table(path, len)[0]["a"].iloc[-1] == expected


def test_a_row_of_gaps_stays_and_an_empty_one_goes(file):
    np.testing.assert_equal(read_table(file("a,b\n1.5,2\nNA,NA\n,\n"), LINEAR)[0].to_numpy(), [[1.5, 2], [np.nan] * 2])


def test_an_encoder_behind_a_transformer_of_the_users_own_gets_its_text(file):
    X = pd.DataFrame({"zip": ["10115", "80331"] * 5, "size": np.arange(10)})
    encoder = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["zip", "size"]))
    binned = FunctionTransformer(lambda X: X.assign(size=np.where(X["size"] > 4, "large", "small")))
    model = make_pipeline(binned, encoder, LinearRegression()).fit(X, [0, 1] * 5)
    pd.testing.assert_frame_equal(read_table(file(X.to_csv(index=False)), model)[0], X)


def test_merged_cells_belong_to_each_of_their_rows(tmp_path):
    X = pd.DataFrame({"a": [1, 1, 2, 2], "c": range(4), "b": [5, 6, 7, 8]})
    X.set_index(["a", "c"]).to_excel(tmp_path / "data.xlsx")
    pd.testing.assert_frame_equal(read_table(tmp_path / "data.xlsx", LINEAR)[0], X[["a", "b"]])


def test_a_row_of_sums_without_a_name_and_a_column_with_a_unit(file):
    with pytest.warns(UnseenDataWarning, match="line 8: .* add up the rows above"):
        read_table(file("a,b\n" + "1.5,2\n" * 6 + "9,12\n"), LINEAR)
    with pytest.raises(DataError, match=r"line 2: .*'16.5 kg', which is no number"):
        read_table(file("a,b\n16.5 kg,2\n"), LINEAR)


def test_catboosts_one_hot_columns_and_empty_categories(file):
    X = pd.DataFrame({"sex": ["Male", "Female"] * 20, "n": range(40)})
    model = catboost.CatBoostRegressor(9, cat_features=[0], verbose=0, allow_writing_files=False).fit(X, [0, 1] * 20)
    for cells in (["Male"], ["Female"], ["Male", "Female"]):
        assert read_table(file("sex,n\n" + "".join(f"{cell},1\n" for cell in cells)), model)[0]["sex"].tolist() == cells
    with pytest.warns(UnseenDataWarning, match="(?s)'M'.*'F'"):
        read_table(file("sex,n\nM,1\nF,1\n"), model)
    with pytest.warns(UnseenDataWarning, match="^[^\n]*line 6: .*'Total'[^\n]*$"):
        read_table(file("sex,n\n" + "Male,1\nFemale,1\n" * 2 + "Total,5\n"), model)
    with pytest.raises(DataError, match=r"line 3: .*no missing category"):
        read_table(file("sex,n\nMale,1\n,1\n"), model)


def test_renamed_classes_take_the_texts_that_the_model_was_trained_on(file):
    model = adapt(LogisticRegression().fit(pd.DataFrame({"a": [0, 1]}), ["n", "y"]), classes=["no", "yes"])
    assert read_table(file("a,y\n1,y\n1,n\n"), model, label="y")[1].tolist() == ["yes", "no"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("age, smoker\n30, Yes\n40, No\n", ["Yes", "No"]),
        ("smoker ; age\nYes ; 30\nNo  ; 40\n", ["Yes", "No"]),
        ('age,smoker\n30, "Yes, daily"\n40, No\n', ["Yes, daily", "No"]),
        ("age,smoker\n30, Yes\n40,No\n", [" Yes", "No"]),
    ],
)
def test_spaces_after_every_delimiter_are_no_part_of_the_cells(text, expected, file):
    X, _ = read_table(file(text), adapt(lambda rows: rows["age"], feature_names=["age", "smoker"]))
    assert (X["age"].tolist(), X["smoker"].tolist()) == ([30, 40], expected)


@pytest.mark.filterwarnings("error")
def test_a_workbook_whose_rows_differ_in_length(tmp_path):
    book = openpyxl.Workbook()
    for row in (["a", "b"], [1], [3, 4]):
        book.active.append(row)
    book.save(tmp_path / "ragged.xlsx")
    X, _ = read_table(tmp_path / "ragged.xlsx", adapt(lambda rows: rows["a"], feature_names=["a", "b"]))
    assert_allclose(X, [[1, np.nan], [3, 4]])


@pytest.mark.parametrize(
    ("classes", "labels", "positions"),
    [
        (["1 star", "2 stars", "3 stars", "4 stars", "5 stars"], [1, 2, 4], [0, 1, 3]),
        (["1 star", "2 stars", "3 stars", "4 stars", "5 stars"], [1, 5], [0, 4]),
        (["1 star", "2 stars", "3 stars", "4 stars", "5 stars"], [0, 3], [0, 3]),
        (["LABEL_0", "LABEL_1", "LABEL_2"], [1, 2], [1, 2]),
        (["poor", "fair", "good"], [0, 2], [0, 2]),
        (["poor", "fair", "good"], [1, 2], None),
    ],
)
def test_numbers_as_labels_are_positions_only_where_that_is_clear(classes, labels, positions, file):
    model = adapt(lambda rows: np.eye(len(classes))[np.ravel(rows).astype(int)], returns="logits", classes=classes)
    X = pd.DataFrame({"x": positions or labels})
    path = file(X.assign(y=labels).to_csv(index=False))
    if positions is None:
        for read in (lambda: read_table(path, model, label="y"), lambda: report(model, X, labels)):
            with pytest.raises(DataError, match="from 0 or from 1"):
                read()
        return
    assert read_table(path, model, label="y")[1].tolist() == [classes[position] for position in positions]
    page = report(model, pd.concat([X] * 3), labels * 3, include_rows=False)
    assert "right on 100.0%" in page.summary[0]


def test_a_function_can_take_the_place_of_the_warning(file):
    said = []
    read_table(file("name,a,b\nAda,1,2\nTotal,1,2\n"), LINEAR, warn=said.append)
    assert len(said) == 1 and "line 3: Row 1 of the column 'name' holds 'Total'" in said[0]


@pytest.mark.parametrize(("row", "cause"), [("7", "has 1 fields"), ("x,1", "no number"), ('"', "never closed")])
def test_lines_are_counted_through_a_long_file(row, cause, file):
    text = '"A title\nof two lines"\na,b\n' + '2.5, "1\n"\n\n,,\n' * 40_000 + f"{row}\n"
    with pytest.raises(DataError, match=f"line 160004: .*{cause}"):
        read_table(file(text), LINEAR)
