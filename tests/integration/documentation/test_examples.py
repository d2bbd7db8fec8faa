import re

import numpy as np
import pytest

import wine_models
import wine_study
from pellucid import registry
from support.helpers import ROOT, method, python

pytestmark = pytest.mark.slow


def test_the_demo_draws_its_pictures(tmp_path):
    code = "import os, runpy, sys; os.chdir(sys.argv[2]); runpy.run_path(sys.argv[1], run_name='__main__')"
    printed = python(code, ROOT / "examples" / "demo.py", tmp_path)
    assert "found for 6 of 6 rows" in printed and re.search(r"1\. .* at the bottom right", printed)
    assert len(list(tmp_path.glob("output/*.png"))) == 7


def test_the_readmes_example_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1], {})
    assert "If " in capsys.readouterr().out


@pytest.mark.parametrize("train", [wine_models.forest, wine_models.torch_network, wine_models.keras_network])
def test_wine_gets_better_with_alcohol_and_sulphates_and_worse_with_volatile_acidity(train, real_data):
    X, _, y, _ = wine_models.load(real_data("winequality-red.csv"))
    result = method("ale", train(X, y)).explain(X, wine_study.FEATURES)
    assert result.output_names == ("good",)
    for feature, sign in zip(wine_study.FEATURES, (1, 1, -1), strict=True):
        effect = result[feature]
        low, middle, high = np.interp(effect.deciles[[0, 4, 8]], effect.grid, sign * effect.values[:, 0])
        assert low < middle < high and high - low > 0.1


def test_the_wine_study_uses_every_method_of_tables(real_data):
    results = dict(wine_study.study(real_data("winequality-red.csv"), training_steps=400))
    assert set(results) == {entry.name for entry in registry.list() if "table" in entry.data}
    for name in ("permutation-importance", "pd-variance"):
        importance = results[name]
        assert {importance.feature_names[i] for i in importance.values[:, 0].argsort()[-2:]} == {"alcohol", "sulphates"}
    assert results["recourse"].found.all() and results["anchor-tabular"].holds.all()
