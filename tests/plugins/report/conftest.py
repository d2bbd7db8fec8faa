import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from pellucid import cli


@pytest.fixture(scope="session")
def shop():
    """Customers whose text looks like other things, and a pipeline that was trained on it as text."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "spent": rng.lognormal(6, 1, 300).round(2),
            "visits": rng.integers(20, size=300),
            "member": rng.choice(["Yes", "No"], 300),
            "branch": rng.choice(["007", "12", "7.0"], 300),
            "region": rng.choice(["NA", "Süd; Ost", "#1"], 300),
        }
    )
    X.loc[::17, "spent"] = np.nan
    y = np.where(X["visits"] + 8 * (X["member"] == "Yes") + 5 * (X["branch"] == "007") > 15, "1", "02")
    texts = make_pipeline(
        SimpleImputer(strategy="most_frequent"), OneHotEncoder(sparse_output=False, handle_unknown="ignore")
    )
    columns = make_column_transformer((texts, ["member", "branch", "region"]), remainder="passthrough")
    model = make_pipeline(columns, HistGradientBoostingClassifier(max_iter=20, random_state=0)).fit(X, y)
    return model, X, y


@pytest.fixture
def files(shop, tmp_path, monkeypatch):
    model, X, y = shop
    monkeypatch.chdir(tmp_path)
    joblib.dump(model, "model.joblib")
    X.assign(stays=y).to_csv("data.csv", index=False)
    return tmp_path


@pytest.fixture
def command(monkeypatch, capsys):
    """Runs `pellucid`, and returns its exit code, its output and its standard error."""

    def run(*arguments):
        monkeypatch.setattr("sys.argv", ["pellucid", *map(str, arguments)])
        with pytest.raises(SystemExit) as end:
            cli.main()
        return end.value.code, *capsys.readouterr()

    return run
