import csv
import os
import pickle
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import skops.io
import torch
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

import pellucid
from support.helpers import method

INPUTS = "model.joblib", "data.csv", "--trust"


def test_explain_writes_what_python_gives_and_show_opens_it(command, files, shop):
    assert command("explain", "tree-shap", *INPUTS, "--rows", "3,5", "-o", "why.pellucid")[:2] == (0, "")
    assert_allclose(
        pellucid.load("why.pellucid").values, method("tree-shap", shop[0]).explain(shop[1].iloc[[3, 5]]).values
    )
    code, printed, _ = command("show", "why.pellucid")
    assert code == 0 and "Attributions of the" in printed and "visits" in printed
    assert command("show", "why.pellucid", "-o", "why.png")[0] == 0 and Path("why.png").read_bytes()[1:4] == b"PNG"


@pytest.mark.parametrize(
    ("arguments", "printed"),
    [
        (["permutation-importance", "--label", "stays"], "Importance"),
        (["ale", "--argument", "features=['visits']"], "visits"),
        (["kernel-shap", "--rows", "0"], "Attributions"),
        (["anchor-tabular", "--rows", "0", "--option", "threshold=0.9"], "holds for 1 of 1"),
        (["recourse", "--rows", "0,1,2", "--option", "frozen=visits", "--argument", "target=1"], "Counterfactuals"),
    ],
)
def test_methods_take_options_and_arguments(arguments, printed, command, files):
    code, out, _ = command("explain", arguments[0], *INPUTS, *arguments[1:])
    assert code == 0 and printed in out


@pytest.mark.parametrize(
    ("arguments", "expected", "message"),
    [
        (["report", "model.joblib", "data.csv"], 1, "--trust"),
        (["report", "data.csv", "data.csv"], 1, "Cannot tell the format"),
        (["report", "none.joblib", "data.csv"], 2, "does not exist"),
        (["report", *INPUTS, "--label", "stay"], 2, "Did you mean 'stays'"),
        (["report", *INPUTS, "--label", "visits"], 1, "--classes"),
        (["report", *INPUTS, "--rows", "300"], 2, "from 0 to 299"),
        (["report", *INPUTS, "--frozen", "visit"], 2, "Did you mean 'visits'"),
        (["report", *INPUTS, "-o", "data.csv"], 2, "would replace the input"),
        (["explain", "tree-shp", *INPUTS], 2, "Did you mean 'tree-shap'"),
        (["explain", "ale", *INPUTS, "-o", "a.txt"], 2, "must end in"),
        (["explain", "ale", *INPUTS, "--argument", "colour=1"], 2, "colour"),
        (["explain", "anchor-image", *INPUTS], 2, "takes images"),
        (["show", "data.csv"], 1, "not a Pellucid file"),
    ],
)
def test_errors_have_a_cause_and_an_exit_code(arguments, expected, message, command, files):
    code, out, said = command(*arguments)
    assert (code, out) == (expected, "") and message in said


def test_help_has_examples(command):
    for name in ("report", "explain", "show"):
        assert f"\n  pellucid {name} " in command(name, "--help")[1]


class Marker:
    def __reduce__(self):
        return os.mkdir, ("opened",)


@pytest.mark.parametrize("ending", ["pkl", "joblib", "pt2", "keras", "skops", "json", "txt", "cbm"])
def test_a_pickle_never_runs_without_trust_whatever_its_name(ending, command, files):
    Path(f"bad.{ending}").write_bytes(pickle.dumps(Marker()))
    assert command("report", f"bad.{ending}", "data.csv")[0] == 1 and not Path("opened").exists()


def test_skops_needs_trust_only_for_types_that_it_does_not_know(command, files, shop):
    X = shop[1][["visits"]]
    skops.io.dump(LinearRegression().fit(X, X["visits"]), "plain.skops")
    skops.io.dump(make_pipeline(FunctionTransformer(pd.to_timedelta), None), "odd.skops")
    assert command("explain", "ale", "plain.skops", "data.csv")[0] == 0
    assert "to_timedelta" in command("explain", "ale", "odd.skops", "data.csv")[2]


@pytest.mark.parametrize("ending", ["pt2", "keras"])
def test_networks_are_described_by_options(ending, command, files):
    if ending == "pt2":
        layer = torch.nn.Linear(2, 1)
        layer.weight.data, layer.bias.data = torch.tensor([[2.0, -3.0]]), torch.zeros(1)
        torch.export.save(torch.export.export(layer, (torch.ones(3, 2),)), "fixed.pt2")
        assert "dynamic_shapes" in command("report", "fixed.pt2", "data.csv", "--trust")[2]
        shapes = [{0: torch.export.Dim("rows")}]
        torch.export.save(torch.export.export(layer, (torch.ones(3, 2),), dynamic_shapes=shapes), "net.pt2")
    else:
        import keras

        model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)])
        model.set_weights([np.array([[2.0], [-3.0]]), np.zeros(1)])
        model.save("net.keras")
    Path("rows.csv").write_text("a,kind,b\n1,up,0.5\n-1,down,2\n")
    described = "--returns", "logits", "--classes", "down,up", "--label", "kind", "--argument", "target=up"
    assert (
        command("explain", "integrated-gradients", f"net.{ending}", "rows.csv", "--trust", *described, "-o", "r.csv")[0]
        == 0
    )
    table = pd.read_csv("r.csv")
    assert table["feature"].tolist() == ["a", "b"] * 2 and set(table["output"]) == {"up"}
    assert_allclose(table["value"], [2, 2.25, -2, -2.25], atol=1e-5)  # From the mean row, (0, 1.25).


def test_text_stays_text_in_a_spreadsheet(command, files):
    X = pd.DataFrame({"=1+1": ["@SUM(A1)", "007", "-2+3", "é"] * 5})
    joblib.dump(make_pipeline(OneHotEncoder(), LogisticRegression()).fit(X, [0, 1] * 10), "model.joblib")
    X.to_csv("data.csv", index=False)
    assert command("explain", "ale", *INPUTS, "-o", "out.csv")[0] == 0
    lines = list(csv.DictReader(Path("out.csv").read_text("utf-8-sig").splitlines()))
    assert {line["grid"] for line in lines} == {"'@SUM(A1)", "'007", "'-2+3", "é"} and lines[0]["feature"] == "'=1+1"
    assert min(float(line["value"]) for line in lines) < 0


def test_a_failure_leaves_the_old_output_whole(command, files, monkeypatch):
    def fail(figure, file, **_):
        file.write(b"half")
        raise OSError(28, "No space left on device")

    Path("out.png").write_text("old")
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", fail)
    assert command("explain", "ale", *INPUTS, "-o", "out.png")[0] == 1
    assert Path("out.png").read_text() == "old" and not list(files.glob(".*"))


def test_a_table_has_the_datas_own_row_numbers(command, files):
    assert command("explain", "tree-shap", *INPUTS, "--rows", "17,5", "-o", "out.csv")[0] == 0
    assert pd.read_csv("out.csv")["row"].unique().tolist() == [17, 5]


@pytest.mark.parametrize("form", ["{}", "C-{}", "00{}"])
@pytest.mark.parametrize("chosen", [[], ["--rows", "7,2"]])
def test_ids_stay_with_their_rows_in_every_output(form, chosen, command, files, shop):
    ids = [form.format(number) for number in range(900, 600, -1)]
    shop[1].assign(customer=ids).to_csv("data.csv", index=False)
    for output in ("why.csv", "why.pellucid"):
        assert command("explain", "shap", *INPUTS, "--id", "Customer", *chosen, "-o", output)[0] == 0
    rows = [7, 2] if chosen else list(range(300))
    assert [str(name) for name in pellucid.load("why.pellucid").index] == [ids[row] for row in rows]
    visits = pd.read_csv("why.csv", dtype={"customer": str}).query("feature == 'visits'")
    assert visits["customer"].tolist() == ["'" * (form == "00{}") + ids[row] for row in rows]
    assert visits["feature_value"].astype(float).tolist() == shop[1]["visits"][rows].tolist()


def test_the_report_shows_ids_and_a_row_without_one_is_refused(command, files, shop):
    named = shop[1].assign(customer=[f"<C{number}>" for number in range(300)])
    named.to_csv("data.csv", index=False)
    assert command("report", *INPUTS, "--id", "customer", "--rows", "4")[0] == 0
    assert "Row 4, customer &lt;C4&gt;" in Path("report.html").read_text()
    named.replace("<C9>", "").to_csv("data.csv", index=False)
    code, _, said = command("explain", "shap", *INPUTS, "--id", "customer")
    assert code == 1 and "line 11" in said and "needs an ID" in said
