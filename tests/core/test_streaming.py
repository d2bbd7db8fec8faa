import lightgbm
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.tree import DecisionTreeRegressor

import pellucid
from pellucid import DataError, FileError, OptionError, toolkit
from support.helpers import Spy, method

X = pd.DataFrame(np.random.default_rng(0).normal(size=(1000, 3)), columns=list("abc"))
MODEL = DecisionTreeRegressor(max_depth=4).fit(X, X["a"] * X["b"])


@pytest.fixture
def source(tmp_path):
    X.assign(note="x").to_parquet(tmp_path / "rows.parquet", row_group_size=170)
    return tmp_path / "rows.parquet"


def test_a_crashed_run_goes_on_where_it_stopped_and_equals_one_batch(source, tmp_path):
    def crash(frame):
        if X["a"][600] in frame["a"].to_numpy():
            raise KeyboardInterrupt
        return frame

    explainer, spy = method("tree-shap", MODEL), Spy(lambda frame: frame)
    with pytest.raises(KeyboardInterrupt):
        pellucid.stream(explainer, source, tmp_path / "out", chunk_rows=300, prepare=crash)
    chunks = pellucid.stream(explainer, source, tmp_path / "out", chunk_rows=300, prepare=spy)
    assert (chunks.starts, chunks.rows) == ((0, 300, 600, 900), 1000)
    assert [len(batch) for batch in spy.batches] == [4, 300, 100]
    assert_array_equal(np.concatenate([result.values for result in chunks]), explainer.explain(X).values)


def test_the_results_of_another_run_are_never_mixed_in(source, tmp_path):
    explainer, folder = method("tree-shap", MODEL), tmp_path / "out"
    pellucid.stream(explainer, source, folder)
    other = method("tree-shap", DecisionTreeRegressor(max_depth=2).fit(X, X["c"]))
    for changed_explainer, rows, changed in ((other, 100_000, "answers"), (explainer, 5, "chunk_rows")):
        with pytest.raises(FileError, match=f"differs in its {changed}"):
            pellucid.stream(changed_explainer, source, folder, chunk_rows=rows)
    X[:500].to_parquet(source)
    with pytest.raises(FileError, match="differs in its file"):
        pellucid.stream(explainer, source, folder)


def test_what_cannot_be_streamed(source, tmp_path):
    explainer = method("tree-shap", MODEL)
    with pytest.raises(OptionError, match="as a whole"):
        pellucid.stream(method("ale", MODEL), source, tmp_path)
    with pytest.raises(DataError, match="lacks the column 'd'"):
        pellucid.stream(explainer, source, tmp_path, columns=["a", "d"])
    with pytest.raises(FileError, match="as Parquet"):
        pellucid.stream(explainer, __file__, tmp_path)


def test_a_named_index_and_categories_of_numbers_come_back(tmp_path):
    frame = X.assign(b=pd.Categorical((X["b"] > 0) * 10))
    explainer = method("tree-shap", lightgbm.LGBMRegressor(n_estimators=5, verbose=-1).fit(frame, X["a"] + X["b"]))
    frame.set_index("a").to_parquet(tmp_path / "rows.parquet")
    (result,) = pellucid.stream(explainer, tmp_path / "rows.parquet", tmp_path / "out")[:1]
    assert_array_equal(result.values, explainer.explain(frame).values)


def test_a_folder_resumes_after_its_method_has_lost_an_option(source, tmp_path):
    explainer, folder = method("tree-shap", MODEL), tmp_path / "out"
    first = pellucid.stream(explainer, source, folder)
    (plan_path,) = set(folder.glob("*.pellucid")) - set(first.paths)
    kind, plan = toolkit.read_file(plan_path)
    plan["options"]["channels"] = None
    toolkit.write_file(plan_path, kind, plan)
    assert pellucid.stream(explainer, source, folder).paths == first.paths


def test_a_chunk_that_another_has_overwritten_is_made_again(source, tmp_path):
    explainer, folder = method("tree-shap", MODEL), tmp_path / "out"
    paths = pellucid.stream(explainer, source, folder, chunk_rows=400).paths
    paths[1].write_bytes(paths[0].read_bytes())
    chunks = pellucid.stream(explainer, source, folder, chunk_rows=400)
    assert_array_equal(np.concatenate([result.values for result in chunks]), explainer.explain(X).values)


def flipped(content):
    middle = len(content) // 2
    return content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :]


@pytest.mark.parametrize("damage", [lambda content: b"", lambda content: content[:-100], flipped])
@pytest.mark.parametrize("places", [["."], ["checks"], [".", "checks"]])
def test_a_damaged_chunk_is_made_again(source, tmp_path, places, damage):
    explainer, folder = method("tree-shap", MODEL), tmp_path / "out"
    paths = pellucid.stream(explainer, source, folder, chunk_rows=400).paths
    for place in places:
        file = folder / place / paths[1].name
        file.write_bytes(damage(file.read_bytes()))
    spy = Spy(lambda frame: frame)
    chunks = pellucid.stream(explainer, source, folder, chunk_rows=400, prepare=spy)
    assert [len(batch) for batch in spy.batches] == [4, 400]
    assert_array_equal(np.concatenate([result.values for result in chunks]), explainer.explain(X).values)
