"""What only some adapters define is reached through a protocol, whether or not they derive from it."""

import attrs
import numpy as np
import pytest
from sklearn.tree import DecisionTreeRegressor

import pellucid
from pellucid.adapters import LayerModel, TextModel, TreeModel
from support.helpers import python

X = np.arange(8.0).reshape(4, 2)


def test_a_function_gets_the_defaults():
    adapter = pellucid.adapt(lambda rows: rows[:, 0])
    assert not TreeModel.behind(adapter).has_trees and LayerModel.behind(adapter).embedding() is None
    assert TextModel.behind(adapter).tokenizer is None and TextModel.behind(adapter).open_part("a b") == "a b"
    with pytest.raises(pellucid.ModelError, match="This function is no tree ensemble"):
        TreeModel.behind(adapter).structure()


def test_an_adapter_need_not_derive_from_the_protocol():
    @attrs.frozen(eq=False, repr=False)
    class Stranger(pellucid.Adapter):
        may_predict_otherwise = True

        def trees(self, first=None):
            return pellucid.adapt(self.model).trees(first)

    adapter = Stranger(DecisionTreeRegressor().fit(X, X[:, 0]))
    model = TreeModel.behind(adapter)
    assert {"trees", "trees inside"} <= adapter.capabilities
    assert model.may_predict_otherwise and not model.outruns_trees
    assert model.structure().outputs == 1


def test_a_booster_needs_no_scikit_learn():
    code = """
        import sys
        sys.modules["sklearn"] = None
        import lightgbm, numpy as np, pellucid
        X = np.random.default_rng(0).normal(size=(60, 2))
        booster = lightgbm.train({"verbose": -1}, lightgbm.Dataset(X, X[:, 0]), 2)
        print(pellucid.registry.get("tree-shap")(booster, progress=False).explain(X[:2]).info["exact"])
    """
    assert python(code) == "True\n"
