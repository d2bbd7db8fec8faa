"""Files that a release wrote. They are never written again: a new method adds files, and a new format a folder."""

import decimal
import shutil

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
from sklearn.tree import DecisionTreeClassifier
from torch import nn

import pellucid
from pellucid import registry
from pellucid_dive import Generator
from support import planted
from support.helpers import ROOT, drawn_texts

FOLDER = ROOT / "tests" / "integration" / "saved" / "format-1"
TABLE = pd.DataFrame({"a": np.arange(24) / 10 - 1.15, "b": np.arange(24) % 5, "c": np.arange(24) % 2 == 0})
Y = (TABLE["a"] > 0).to_numpy().astype(int)
# The columns in which a method now says something better than the saved result has.
SINCE_IMPROVED = {"cem": ["reason"], "ale": ["stderr"], "pd-variance": ["stderr"]}
# The options that the changelog names for the answers of then.
OLD_DEFAULTS = {"dive": {"prune": False}} | {
    name: {"stability": 0} for name in ("recourse", "cem", "counterfactual-proto", "counterfactual-rl")
}
OLD_DEFAULTS["cem"]["only_add"] = True


def case(name):
    """The model and the data of a method's files."""
    if name == "anchor-text":
        return pellucid.adapt(lambda texts: ["good" in text for text in texts], returns="labels"), ["a good film"]
    if name == "tree-shap":
        return DecisionTreeClassifier().fit(TABLE, Y), TABLE
    if name == "grad-cam":
        layer = nn.Conv2d(1, 1, 2, 2)
        layer.weight.data, layer.bias.data = torch.ones(1, 1, 2, 2), torch.zeros(1)
        return pellucid.adapt(nn.Sequential(layer, nn.Flatten()), returns="logits"), case("dive")[1][:, None]
    if name == "concepts":
        layer = nn.Conv2d(1, 1, 2, 2)
        layer.weight.data, layer.bias.data = torch.ones(1, 1, 2, 2), torch.zeros(1)
        network = nn.Sequential(layer, nn.AdaptiveMaxPool2d(1), nn.Flatten())
        dots = np.eye(16, dtype="float32").reshape(16, 1, 4, 4).repeat(2, axis=2).repeat(2, axis=3)
        return pellucid.adapt(network, returns="logits"), dots * np.linspace(1, 1.5, 16)[:, None, None, None]
    takes_images = name in ("dive", "progressive-exaggeration", "anchor-image")
    X = np.sin(np.arange(16 * 64, dtype="float32") / 7).reshape(16, 8, 8) if takes_images else TABLE
    layer = nn.Linear(np.prod(X.shape[1:]), 1)
    layer.weight.data, layer.bias.data = 3 * torch.eye(1, layer.in_features), torch.zeros(1)
    return pellucid.adapt(nn.Sequential(nn.Flatten(), layer), returns="logits"), X


def explained(explainer, X):
    rows = X if explainer.name == "concepts" else X[:4]
    return explainer.explain(rows, *[Y[:4]] * (explainer.name == "permutation-importance"))


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.pellucid")), ids=lambda path: path.stem)
def test_a_file_of_format_1_opens(path):
    name, _, kind = path.stem.partition(".")
    if kind:
        adapter, X = case(name)
        result = explained(pellucid.load(path, adapter, **OLD_DEFAULTS.get(name, {})), X)
        saved = pellucid.load(path.with_name(f"{name}.pellucid"))
        columns = [column for column in saved.to_frame() if column not in SINCE_IMPROVED.get(name, ())]
        pd.testing.assert_frame_equal(result.to_frame()[columns], saved.to_frame()[columns], rtol=1e-3, atol=1e-5)
    else:
        result = pellucid.load(path)
        assert drawn_texts(result.plot()) and len(result.to_frame()) and str(result)


def test_a_generator_an_audit_and_a_checkpoint_of_format_1_still_serve(tmp_path):
    adapter, X = case("dive")
    dive = registry.get("dive")
    assert dive(adapter, generator=FOLDER / "dive" / "generator.pellucid").explain(X[:4]).found.any()
    audit = pellucid.load(FOLDER / "dive" / "audit.pellucid")
    assert audit.leans_on == ["corner"] and audit[0].flip_rate is None and drawn_texts(audit.plot())
    checkpoint = shutil.copy(FOLDER / "dive" / "checkpoint.pellucid", tmp_path)
    resumed = dive(adapter, epochs=30, filters=2, architecture="plain", latent=4).fit(X, checkpoint=checkpoint)
    np.testing.assert_array_equal(
        resumed.trained.history, Generator.load(FOLDER / "dive" / "generator.pellucid").history
    )


def test_the_directions_of_a_saved_audit_still_change_images_and_find_carriers():
    model = planted.model_of(planted.sees_mark)
    mark = pellucid.load(FOLDER / "dive" / "audit-of-images.pellucid", model).shortcuts[0]
    assert (model.labels(mark.apply(planted.scenes(20, seed=1))) == "special").all()
    assert (mark.carriers(planted.with_traits(planted.add_mark, count=20)) > 0).tolist() == [True, False] * 10


def test_their_values_are_those_of_the_model():
    def opened(name):
        return pellucid.load(FOLDER / f"{name}.pellucid")

    assert all((FOLDER / f"{entry.name}.explainer.pellucid").exists() for entry in registry.list())
    np.testing.assert_allclose(opened("integrated-gradients").values[:, 0, 0], -3 * TABLE["a"][:4], rtol=1e-5)
    assert opened("anchor-text")[0].conditions[0].start == 2 and opened("anchor-tabular")[0].covers(TABLE[:1]).all()
    pd.testing.assert_frame_equal(opened("recourse")[0].instances, TABLE[:1].assign(a=0.01))


@pytest.mark.parametrize("name", ["decimal", "dictionary"])
def test_arrow_columns_of_format_1_open_whole(name):
    expected = {
        "decimal": pd.array([decimal.Decimal("1.50")], pd.ArrowDtype(pa.decimal128(6, 2))),
        "dictionary": pd.arrays.ArrowExtensionArray(pa.array(["u"]).dictionary_encode()),
    }[name]
    result = pellucid.load(FOLDER / "dtypes" / f"{name}.pellucid")
    pd.testing.assert_series_equal(result[0].instances["b"], pd.Series(expected, name="b"))
