import re

import numpy as np

import wine_ale
from helpers import ROOT, python


def test_the_demo_draws_its_pictures(tmp_path):
    code = "import os, runpy, sys; os.chdir(sys.argv[2]); runpy.run_path(sys.argv[1], run_name='__main__')"
    assert "found for 6 of 6 rows" in python(code, ROOT / "examples" / "demo.py", tmp_path)
    assert len(list(tmp_path.glob("output/*.png"))) == 4


def test_the_readmes_example_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1], {})
    assert "Effects on the" in capsys.readouterr().out


def test_wine_gets_better_with_alcohol_and_sulphates_and_worse_with_volatile_acidity(real_data):
    for result in wine_ale.study(real_data("winequality-red.csv")).values():
        assert result.output_names == ("good",)
        for feature, sign in zip(wine_ale.FEATURES, (1, 1, -1), strict=True):
            effect = result[feature]
            low, middle, high = np.interp(effect.deciles[[0, 4, 8]], effect.grid, sign * effect.values[:, 0])
            assert low < middle < high and high - low > 0.1


def test_the_plugin_in_the_docs_works(tmp_path):
    source = re.search(r"```python\n(.*?)```", (ROOT / "docs" / "plugins.md").read_text(), re.DOTALL)[1]
    for folder in ("my_package", "mine-1.dist-info"):
        (tmp_path / folder).mkdir()
    (tmp_path / "my_package" / "plugin.py").write_text(source)
    (tmp_path / "mine-1.dist-info" / "METADATA").write_text("Name: mine\nVersion: 1\n")
    (tmp_path / "mine-1.dist-info" / "entry_points.txt").write_text("[pellucid]\nspread = my_package.plugin")
    code = """
        import types, numpy as np, pellucid
        model = types.SimpleNamespace(forecast=lambda x: 3 * x[:, 0])
        print(*pellucid.registry.get("spread")(model, draws=500).explain(np.eye(2)).values.round(1).ravel())
    """
    assert python(code, path=tmp_path).split() == ["1.5", "0.0"]
