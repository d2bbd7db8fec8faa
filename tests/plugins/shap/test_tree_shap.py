from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import attrs
import joblib
import lightgbm
import numpy as np
import pandas as pd
import pytest
import shap
import xgboost
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import ensemble, metrics, tree
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import pellucid
from pellucid import DataError, ModelError, NotFittedError, OptionError
from pellucid.toolkit import compiled
from pellucid_shap.trees.compiled import layout
from support.helpers import drawn_texts, method, python
from support.shapley import brute_force, interventional

rng = np.random.default_rng(0)
X = rng.normal(size=(300, 5))
Y = X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + X[:, 3]
FOREST = ensemble.RandomForestRegressor(3, random_state=0).fit(X, Y)


def tree_shap(model, **options):
    return method("tree-shap", model, **options)


def by_cover(estimator, row, sources):
    """The path-dependent game: at a split on an absent player, both ways are weighted by their cover."""
    structure = estimator.tree_

    def value(members, node=0):
        left, right, column = structure.children_left[node], structure.children_right[node], structure.feature[node]
        if left < 0:
            return np.full(len(members), structure.value[node, 0, 0])
        share = structure.weighted_n_node_samples[left] / structure.weighted_n_node_samples[node]
        share = np.where(members[:, sources[column]], np.float32(row[column]) <= structure.threshold[node], share)
        return share * value(members, left) + (1 - share) * value(members, right)

    return brute_force(value, max(sources) + 1)


@given(seed=st.integers(0, 999), depth=st.integers(1, 12), rows=st.sampled_from([1, 9, 70]))
def test_both_games_equal_brute_force_with_their_interactions(seed, depth, rows):
    weights = np.random.default_rng(seed).random(300)
    model = tree.ExtraTreeRegressor(max_depth=depth, random_state=seed).fit(X, Y, weights)
    truths = (
        by_cover(model, X[rows - 1], range(5)),
        interventional(model.predict, X[rows - 1 : rows], X[-70:], weights[:70]),
    )
    for pairs in (False, True):
        explainers = (
            tree_shap(model, interactions=pairs),
            tree_shap(model, interactions=pairs).fit(X[-70:], sample_weight=weights[:70]),
        )
        for explainer, (values, interactions) in zip(explainers, truths, strict=True):
            result = explainer.explain(X[:rows])
            assert_allclose(result.values[-1], values, atol=1e-11)
            if pairs:
                assert_allclose(result.interactions[-1], interactions, atol=1e-11)


def test_the_columns_of_one_category_play_as_one():
    towns = rng.integers(0, 4, (300, 3))
    model = make_pipeline(OneHotEncoder(), tree.DecisionTreeRegressor()).fit(towns, towns.prod(axis=1) % 5)
    truth = by_cover(model[-1], model[0].transform(towns[:1]).toarray()[0], np.arange(12) // 4)
    assert_allclose(tree_shap(model).explain(towns[:1]).values[0], truth[0], atol=1e-12)


def test_a_chain_of_a_hundred_features_loses_no_digits():
    data = np.vstack([np.eye(100), np.zeros((1, 100))])
    model = tree.DecisionTreeRegressor().fit(data, np.arange(101) == 100)
    assert model.get_depth() == 100
    assert_allclose(tree_shap(model).explain(data[100:]).residual, 0, atol=1e-13)
    # The model is "every feature is 0", so against a row of ones all features share the change equally.
    assert_allclose(tree_shap(model).fit(np.ones((1, 100))).explain(np.zeros((30, 100))).values, 0.01, rtol=1e-10)


@pytest.mark.parametrize(
    "model", [xgboost.XGBClassifier(n_estimators=8), lightgbm.LGBMClassifier(n_estimators=8, verbose=-1)], ids=type
)
def test_path_dependent_values_agree_with_shap(model):
    ours, peer = tree_shap(model.fit(X, Y > 0), interactions=True).explain(X[:40]), shap.TreeExplainer(model)
    assert_allclose(ours.values[..., 0], peer.shap_values(X[:40]), atol=1e-5)
    assert_allclose(ours.interactions[..., 0], peer.shap_interaction_values(X[:40]), atol=1e-5)
    assert (ours.values.shape, ours.output_names, ours.space) == ((40, 5, 1), (1,), "log-odds")
    shap.plots.beeswarm(ours.to_shap(), show=False)


@given(seed=st.integers(0, 999), depth=st.integers(1, 14), questions=st.integers(6, 16), classes=st.integers(2, 4))
def test_rows_that_are_grouped_by_fragments_get_what_they_get_alone(seed, depth, questions, classes):
    y = np.digitize(Y, [-1, 0, 1][: classes - 1])
    model = ensemble.ExtraTreesClassifier(3, max_depth=depth, random_state=seed).fit(X, y)
    rows = X[np.random.default_rng(seed).integers(300, size=201)]

    def values():
        explainers = tree_shap(model), tree_shap(model).fit(X[:90], sample_weight=np.arange(90))
        return [explainer.explain(rows).values for explainer in explainers]

    alone = values()
    with mock.patch.multiple("pellucid_shap.trees.ensemble", _GROUPED_ROWS=1, KEY_BITS=questions):
        assert_allclose(values(), alone, atol=1e-13)


def test_many_rows_of_many_boosted_classes_agree_with_the_library():
    rows = rng.normal(size=(1500, 5))
    model = lightgbm.LGBMClassifier(n_estimators=10, num_leaves=50, min_child_samples=3, verbose=-1)
    own = model.fit(X, np.digitize(Y, [-1, 1])).predict(rows, pred_contrib=True).reshape(1500, 3, 6)
    assert_allclose(tree_shap(model).explain(rows).values, own[..., :5].swapaxes(1, 2), atol=1e-10)


@pytest.mark.parametrize("pairs", [False, True])
def test_a_result_can_leave_out_the_columns_that_no_tree_uses(pairs, monkeypatch):
    words = sparse.hstack([sparse.csr_array((300, 20)), sparse.csr_array(X * (X > 0)), sparse.eye(300, 15)]).tocsr()
    model = lightgbm.LGBMRegressor(n_estimators=4, verbose=-1).fit(words, Y)
    used = np.flatnonzero(model.feature_importances_)
    whole = tree_shap(model, interactions=pairs).explain(words)
    assert_allclose(whole.values[..., 0], model.predict(words.toarray(), pred_contrib=True)[:, :-1], atol=1e-12)

    asked_for = tree_shap(model, interactions=pairs, columns="used").explain(words)
    monkeypatch.setattr("pellucid_shap.methods.structured._MAX_NUMBERS", 10_000)
    with pytest.warns(UserWarning, match=f"only the {len(used)} that the model uses"):
        too_large = tree_shap(model, interactions=pairs).explain(words)
    for result in (asked_for, too_large):
        assert result.feature_names == tuple(f"x{column}" for column in used)
        assert_array_equal(result.values, whole.values[:, used])
        assert_array_equal(result.data, words[:, used].toarray())
        if pairs:
            assert_array_equal(result.interactions, whole.interactions[:, used][:, :, used])
    with pytest.raises(OptionError, match="past the limit"):
        tree_shap(model, columns="all").explain(words)


def test_fit_does_not_read_the_trees_again(monkeypatch):
    explainer = tree_shap(FOREST)
    monkeypatch.setattr("pellucid.adapters.sklearn.trees._forest", None)
    for background in (X[:5], X[5:9]):
        assert_allclose(explainer.fit(background).explain(X[:1]).base_values, FOREST.predict(background).mean())


def test_the_whole_background_counts_unless_a_summary_is_asked_for(monkeypatch):
    whole = tree_shap(FOREST).fit(X[:250]).explain(X)
    assert_allclose(whole.base_values, FOREST.predict(X[:250]).mean())
    monkeypatch.setattr("pellucid_shap.trees.ensemble._PATTERN_BACKGROUND", 64)
    assert_allclose(tree_shap(FOREST).fit(X[:250]).explain(X).values, whole.values, atol=1e-12)
    for summary in ("kmeans", "sample"):
        result = tree_shap(FOREST, background_size=60, summary=summary).fit(X[:250]).explain(X)
        assert 50 < result.info["background_rows"] <= 60 and np.abs(result.values - whole.values).mean() < 0.1


@pytest.mark.parametrize("classes", [1, 2, 3])
@pytest.mark.parametrize("kind", ["HistGradientBoosting", "RandomForest"])
def test_probability_and_loss_add_up_to_the_models_own(kind, classes):
    y = Y if classes == 1 else np.array([*"abc"])[np.digitize(Y, [0, 1][: classes - 1])]
    size = {"max_iter": 8} if "Hist" in kind else {"n_estimators": 4, "min_samples_leaf": 40}
    model = getattr(ensemble, kind + ("Regressor" if classes == 1 else "Classifier"))(**size, random_state=0).fit(X, y)

    def loss(rows, label):
        if classes == 1:
            return metrics.mean_squared_error([label] * len(rows), model.predict(rows))
        return metrics.log_loss([label] * len(rows), model.predict_proba(rows), labels=model.classes_)

    result = tree_shap(model, space="loss", interactions=True).fit(X[:70]).explain(X[:5], y[:5])
    assert_allclose(result.base_values[:, 0], [loss(X[:70], label) for label in y[:5]])
    assert_allclose(
        result.base_values[:, 0] + result.interactions.sum(axis=(1, 2, 3)),
        [loss(X[[i]], y[i]) for i in range(5)],
        atol=1e-8,
    )
    if classes > 1:
        result = tree_shap(model, space="probability").fit(X[:70]).explain(X[:5])
        assert_allclose(
            result.base_values + result.values.sum(axis=1),
            model.predict_proba(X[:5])[:, int(classes == 2) :],
            atol=1e-8,
        )
        assert result.info["shapley"] == (kind == "RandomForest")


def test_against_one_row_the_probability_is_the_margin_rescaled():
    model = lightgbm.LGBMClassifier(n_estimators=8, verbose=-1, sigmoid=0.7).fit(X, Y > 0)
    raw, rescaled = (tree_shap(model, space=space).fit(X[:1]).explain(X[1:9]) for space in ("raw", "probability"))
    slopes = (model.predict_proba(X[1:9]) - model.predict_proba(X[:1]))[:, 1:] / raw.values.sum(axis=1)
    assert_allclose(rescaled.values, raw.values * slopes[:, None])


@pytest.mark.parametrize("background", [None, X[:50]])
def test_batches_threads_and_processes_change_nothing(background):
    def explainer(**options):
        return tree_shap(FOREST, **options) if background is None else tree_shap(FOREST, **options).fit(background)

    expected, shared = explainer().explain(X), explainer()
    with ThreadPoolExecutor(4) as pool:
        assert_allclose(
            np.vstack([r.values for r in pool.map(shared.explain, X[:20, None])]), expected.values[:20], atol=1e-12
        )
    assert_allclose(explainer(n_jobs=2).explain(X).values, expected.values, atol=1e-12)
    with joblib.parallel_config(backend="loky"):
        assert_allclose(explainer(n_jobs=2).explain(X).values, expected.values, atol=1e-12)


def test_a_saved_explainer_gives_the_same_in_a_new_process_that_can_cache_nothing(tmp_path):
    frame = pd.DataFrame(
        {"a": X[:, 0].astype("f"), "town": pd.Categorical(rng.choice([*"xy", None], 300)), "n": rng.integers(0, 9, 300)}
    )
    model = lightgbm.LGBMRegressor(n_estimators=4, verbose=-1).fit(frame, Y + (frame["town"] == "x"))
    explainer = tree_shap(model).fit(frame[:30], sample_weight=np.arange(30))
    explainer.save(tmp_path / "explainer.pellucid")
    joblib.dump((model, frame[:3]), tmp_path / "model")
    code = """
        import os, sys, joblib, numba.core.caching, pellucid
        def refuse(locator):
            raise PermissionError
        numba.core.caching._CacheLocator.ensure_cache_path = refuse
        os.chdir(sys.argv[1])
        model, rows = joblib.load("model")
        pellucid.load("explainer.pellucid", model).explain(rows).save("result.pellucid")
    """
    python(code, tmp_path)
    assert_array_equal(pellucid.load(tmp_path / "result.pellucid").values, explainer.explain(frame[:3]).values)


@pytest.mark.parametrize("kind", [None, "waterfall", "bars", "importance", "dependence", "interactions"])
def test_plots(kind):
    frame = pd.DataFrame(
        {"$a$": np.where(X[:, 4] > 1, np.nan, X[:, 0]), "town": pd.Categorical(rng.choice([*"xy", None], 300))}
    )
    model = lightgbm.LGBMRegressor(n_estimators=4, verbose=-1).fit(frame, X[:, 0] * (1 + (frame["town"] == "x")))
    result = tree_shap(model, interactions=True).explain(frame)
    figure = result.plot(kind=kind)
    assert any(r"\$a\$" in text for text in drawn_texts(figure))
    if kind == "waterfall":
        top = figure.axes[0].patches[0]
        assert top.get_x() + top.get_width() == pytest.approx(model.predict(frame[:1])[0])
    if kind == "dependence":
        assert {"x", "missing"} <= set(drawn_texts(result.plot(feature="town")))


def test_the_check_notices_a_model_that_differs_from_its_trees(monkeypatch):
    monkeypatch.setattr("pellucid.adapters.snapshots._tree_state", lambda _: None)  # Or the trees are read again.
    model = ensemble.RandomForestRegressor(2).fit(X, Y)
    explainer = tree_shap(model)
    model[0].tree_.value[:] *= -1
    with pytest.raises(ModelError, match="miss the model's own prediction"):
        explainer.explain(X)


def test_bad_input_is_refused():
    with pytest.raises(DataError, match="takes 5 columns"):
        tree_shap(FOREST).explain(X[:, :4])
    with pytest.raises(DataError, match="empty"):
        tree_shap(FOREST).fit(X[:0])
    with pytest.raises(DataError, match=r"explain\(X, y\)"):
        tree_shap(FOREST, space="loss").fit(X).explain(X)
    with pytest.raises(NotFittedError, match="background"):
        tree_shap(FOREST, space="loss").explain(X, Y)
    with pytest.raises(OptionError, match="no probability"):
        tree_shap(FOREST, space="probability")


@pytest.mark.parametrize(("progress", "notices"), [(None, 1), (False, 0)])
def test_a_call_that_must_compile_says_so_once(progress, notices, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    explainer = pellucid.registry.get("tree-shap")(FOREST, progress=progress)
    explainer.explain(X[:1])
    capsys.readouterr()
    for name in ("find_constants", "lay_out"):
        monkeypatch.setattr(layout, name, compiled(getattr(layout, name).py_func))
    for _ in range(2):
        attrs.evolve(explainer).explain(X[:1])
    assert capsys.readouterr().err.count("tree-shap is compiling") == notices
