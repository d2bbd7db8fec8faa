"""Each library's own rules, against its own predictions."""

import catboost
import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xgboost
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import ensemble, preprocessing, tree
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_selection import VarianceThreshold
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import pellucid
from pellucid import ModelError
from support.helpers import method
from support.shapley import interventional

rng = np.random.default_rng(0)
X = rng.normal(size=(400, 4)).round(2)
X[:, 3] *= X[:, 3] > 0
Y = X[:, 0] * X[:, 1] + np.abs(X[:, 2]) + X[:, 3] + (X[:, 3] == 0)
TARGETS = {
    "value": Y,
    "count": np.exp(Y / 3),
    "two": Y > 1.5,
    "three": np.digitize(Y, [1, 2]),
    "pair": np.c_[Y, X[:, 0]],
}
HOLES = np.where(rng.random(X.shape) < [0.15, 0.15, 0, 0], np.nan, X)
FRAME = pd.DataFrame(
    {
        "a": HOLES[:, 0],
        "town": pd.Categorical(rng.choice([*"pqrsé", None], 400)),
        "b b": X[:, 1],
        "code": pd.Categorical(rng.choice([5, 7, 40], 400)),
    }
)
FRAME_Y = (FRAME["town"].isin([*"qé"]) * X[:, 1] * 2 + (FRAME["code"] == 7) + FRAME["town"].isna() + X[:, 0]).to_numpy()


def xgb(task, **options):
    return getattr(xgboost, f"XGB{task}")(**{"n_estimators": 6, "max_depth": 4} | options)


def lgb(task, **options):
    return getattr(lightgbm, f"LGBM{task}")(n_estimators=6, num_leaves=9, verbose=-1, min_data_per_group=5, **options)


def cat(task, **options):
    return getattr(catboost, f"CatBoost{task}")(iterations=6, depth=4, verbose=0, allow_writing_files=False, **options)


def raw(model, data):
    """The model's own raw output."""
    if isinstance(model, xgboost.XGBModel):
        return model.predict(data, output_margin=True)
    if isinstance(model, lightgbm.LGBMModel):
        return model.predict(data, raw_score=True) / (model.n_estimators if model.boosting_type == "rf" else 1)
    if isinstance(model, catboost.CatBoost):
        return model.predict(data, prediction_type="RawFormulaVal")
    if hasattr(model, "predict_proba") and not hasattr(model, "decision_function"):
        return model.predict_proba(data)[:, int(len(model.classes_) == 2) :]
    answer = getattr(model, "decision_function", model.predict)(data)
    return np.log(answer) if getattr(model, "loss", None) == "poisson" else answer


def confirm(model, data, brute=True):
    """Both games add up to the model's own output, and the interventional one equals brute force."""
    expected = np.reshape(raw(model, data), (data.shape[0], -1))
    for explainer in (method("tree-shap", model, check=False), method("tree-shap", model, check=False).fit(data[-7:])):
        result = explainer.explain(data)
        assert_allclose(result.base_values + result.values.sum(axis=1), expected, atol=2e-5)
    for row in range(2 * brute):
        truth = interventional(lambda batch: raw(model, batch), data[row : row + 1], data[-7:])[0]
        assert_allclose(result.values[row], truth, atol=2e-5)
    return result


MODELS = [
    (tree.DecisionTreeRegressor(), "pair"),
    (tree.ExtraTreeClassifier(), "two"),
    (ensemble.RandomForestClassifier(4), "three"),
    (ensemble.ExtraTreesRegressor(4), "value"),
    (ensemble.HistGradientBoostingClassifier(max_iter=5), "three"),
    (ensemble.HistGradientBoostingRegressor(loss="poisson", max_iter=5), "count"),
    (xgb("Classifier"), "two"),
    (xgb("Classifier", num_parallel_tree=2), "three"),
    (xgb("Classifier", objective="binary:logitraw"), "two"),
    (xgb("RFRegressor"), "value"),
    (xgb("Regressor"), "pair"),
    (xgb("Regressor", booster="dart", rate_drop=0.5), "value"),
    (xgb("Regressor", tree_method="exact", gamma=5), "value"),
    (xgb("Regressor", gamma=1e9), "value"),
    *((xgb("Regressor", objective=name), "count") for name in ("count:poisson", "reg:gamma", "reg:tweedie")),
    (lgb("Classifier"), "three"),
    (lgb("Classifier", boosting_type="dart"), "two"),
    (lgb("Regressor", data_sample_strategy="goss"), "value"),
    (lgb("Regressor", boosting_type="rf", subsample=0.6, subsample_freq=1), "value"),
    (lgb("Regressor", zero_as_missing=True), "value"),
    (lgb("Regressor", use_missing=False), "value"),
    (lgb("Regressor", min_child_samples=1000), "value"),
    (cat("Classifier"), "three"),
    (cat("Regressor", nan_mode="Max"), "value"),
    (cat("Regressor", grow_policy="Lossguide"), "value"),
    (cat("Regressor", loss_function="MultiRMSE"), "pair"),
]


@pytest.mark.parametrize(
    ("model", "target"), MODELS, ids=lambda value: value if isinstance(value, str) else type(value).__name__
)
def test_with_missing_values_where_training_had_some_and_where_it_had_none(model, target):
    model.fit(HOLES, TARGETS[target])
    result = confirm(model, np.where(rng.random(X.shape) < 0.1, np.nan, X))
    if target == "count":
        assert result.space == "log of the prediction"
        assert_allclose(np.exp(method("tree-shap", model).explain(X).predictions[:, 0]), model.predict(X), rtol=1e-5)


@pytest.mark.parametrize(
    ("options", "target"), [({}, "three"), ({"loss": "exponential"}, "two"), ({"init": "zero"}, "two")]
)
def test_gradient_boosting(options, target):
    confirm(ensemble.GradientBoostingClassifier(n_estimators=5, **options).fit(X, TARGETS[target]), X)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(
    "model",
    [
        tree.DecisionTreeRegressor(max_depth=5),
        ensemble.HistGradientBoostingRegressor(max_iter=3),
        xgb("Regressor"),
        lgb("Regressor"),
        cat("Regressor"),
    ],
    ids=type,
)
def test_rows_on_and_beside_every_threshold(model, dtype):
    splits = pellucid.adapt(model.fit(X, Y)).trees().splits
    exact, single = splits.threshold, splits.threshold.astype(np.float32)
    near = [exact, single, *(np.nextafter(t, t.dtype.type(way)) for t in (exact, single) for way in (-np.inf, np.inf))]
    near += [np.nextafter(near[-1].astype(float), way) for way in (-np.inf, np.inf)]
    rows = X[rng.integers(400, size=len(exact) * len(near) * 5)]
    rows[np.arange(len(rows)), np.tile(splits.column, len(near) * 5)] = np.tile(np.concatenate(near), 5)
    confirm(model, rng.permutation(rows).astype(dtype))


def test_xgboosts_own_missing_value_and_absent_sparse_entries():
    confirm(xgb("Regressor", missing=-999).fit(np.nan_to_num(HOLES, nan=-999), Y), np.nan_to_num(HOLES, nan=-999))
    for model in (xgb("Regressor"), lgb("Regressor"), ensemble.RandomForestRegressor(3)):
        confirm(model.fit(sparse.csr_matrix(X), Y), sparse.csr_matrix(X), brute=False)


def test_early_stopping_uses_the_trees_that_predict_uses():
    noise = {"eval_set": [(X, rng.permutation(Y))]}
    model = xgb("Regressor", n_estimators=30, early_stopping_rounds=3).fit(X, Y, verbose=False, **noise)
    assert model.best_iteration + 1 < model.get_booster().num_boosted_rounds()
    confirm(model, X)
    later = method("tree-shap", model, trees=model.best_iteration + 2).explain(X)
    assert_allclose(later.predictions[:, 0], model.predict(X, iteration_range=(0, model.best_iteration + 2)))
    native = method("tree-shap", model.get_booster()).explain(X)
    assert_allclose(native.predictions[:, 0], model.get_booster().predict(xgboost.DMatrix(X)), atol=1e-6)


@pytest.mark.parametrize(
    ("model", "first_two"),
    [
        (xgb("Regressor"), lambda m: m.predict(X, iteration_range=(0, 2))),
        (lgb("Regressor"), lambda m: m.predict(X, num_iteration=2)),
        (cat("Regressor"), lambda m: m.predict(X, ntree_end=2)),
        (ensemble.RandomForestRegressor(4), lambda m: (m[0].predict(X) + m[1].predict(X)) / 2),
        (ensemble.GradientBoostingRegressor(n_estimators=4), lambda m: list(m.staged_predict(X))[1]),
        (ensemble.HistGradientBoostingRegressor(max_iter=4), lambda m: list(m.staged_predict(X))[1]),
    ],
)
def test_the_first_trees_only(model, first_two):
    result = method("tree-shap", model.fit(X, Y), trees=2).explain(X)
    assert_allclose((result.base_values + result.values.sum(axis=1))[:, 0], first_two(model), atol=1e-5)


@pytest.mark.parametrize(
    "model",
    [
        xgb("Regressor", enable_categorical=True),
        xgb("Regressor", enable_categorical=True, max_cat_to_onehot=1),
        lgb("Regressor"),
        ensemble.HistGradientBoostingRegressor(max_iter=6),
    ],
    ids=type,
)
def test_native_categories_in_any_order(model):
    confirm(model.fit(FRAME, FRAME_Y), FRAME)
    confirm(model, FRAME.assign(code=FRAME["code"].cat.reorder_categories([40, 5, 7])))
    if not isinstance(model, xgboost.XGBModel):  # XGBoost itself refuses an unseen category.
        confirm(model, FRAME.assign(town=FRAME["town"].cat.rename_categories({"q": "new"})))


def test_categories_as_codes_and_in_polars():
    codes = np.c_[X[:, 1], FRAME["town"].cat.codes + 1]
    confirm(
        lgb("Regressor").fit(codes, FRAME_Y, categorical_feature=[1]),
        np.vstack([[[1, 99], [1, -3], [1, 2.7], [1, -0.5]], codes]),
    )
    frame = pl.DataFrame({"b": X[:, 1], "town": pl.Series(rng.choice([*"xyz"], 400)).cast(pl.Enum([*"zyx"]))})
    confirm(xgb("Regressor", enable_categorical=True).fit(frame, (frame["town"] == "y") * X[:, 1]), frame, brute=False)


@pytest.mark.parametrize("options", [{"one_hot_max_size": 9}, {"max_ctr_complexity": 1}])
def test_catboosts_categories(options):
    frame = FRAME.assign(town=FRAME["town"].astype(object).fillna("none"))
    model = cat("Regressor", cat_features=["town", "code"], **options).fit(frame, FRAME_Y)
    assert confirm(model, frame.replace({"town": {"p": "unseen"}})).values[:, 1].any()


@pytest.mark.parametrize("last", [ensemble.RandomForestRegressor(3), xgb("Regressor")], ids=type)
def test_a_pipeline_is_exact_in_the_users_columns(last):
    numbers = make_pipeline(SimpleImputer(add_indicator=True), preprocessing.StandardScaler())
    hot = preprocessing.OneHotEncoder(drop="first", max_categories=5)
    columns = make_column_transformer(
        (hot, ["town"]),
        (numbers, ["a"]),
        (preprocessing.OrdinalEncoder(), ["code"]),
        remainder="passthrough",
        sparse_threshold=1,
    )
    search = GridSearchCV(make_pipeline(columns, VarianceThreshold(0.01), last), {}, cv=2).fit(FRAME, FRAME_Y)
    expected = confirm(search, FRAME)
    reordered = method("tree-shap", search).fit(FRAME[-7:]).explain(FRAME[FRAME.columns[::-1]])
    assert reordered.feature_names == expected.feature_names[::-1]
    assert_allclose(reordered.values, expected.values[:, ::-1])


@pytest.mark.parametrize(
    ("model", "data", "cause"),
    [
        (LinearRegression(), X, "needs a tree ensemble"),
        (xgboost.XGBRegressor(booster="gblinear"), X, "needs a tree ensemble"),
        (lgb("Regressor", linear_tree=True), X, "linear models in its leaves"),
        (make_pipeline(PCA(2), tree.DecisionTreeRegressor()), X, "PCA may mix"),
        (ensemble.GradientBoostingRegressor(n_estimators=2, init=LinearRegression()), X, "another model"),
    ],
)
def test_what_cannot_be_exact_is_refused(model, data, cause):
    with pytest.raises(ModelError, match=f"{cause}.*kernel-shap"):
        method("tree-shap", model.fit(data, (data[:, 0] + data[:, 1]) % 2))


def test_spark():
    pytest.importorskip("pyspark", reason="pyspark is optional, and needs Java")
    from pyspark.ml import classification, feature, regression
    from pyspark.ml.linalg import Vectors
    from pyspark.sql import SparkSession

    data = np.c_[X[:, :2], rng.integers(0, 4, 400)]
    y = data[:, 0] * np.isin(data[:, 2], [1, 3]) + data[:, 1]
    with (
        SparkSession.builder.master("local[1]")
        .config("spark.ui.enabled", "false")
        .config("spark.driver.host", "127.0.0.1")
        .getOrCreate() as spark
    ):

        def frame(rows, labels):
            return spark.createDataFrame(
                [(Vectors.dense(row), float(label)) for row, label in zip(rows, labels, strict=True)], ["raw", "label"]
            )

        indexer = feature.VectorIndexer(inputCol="raw", outputCol="features", maxCategories=4).fit(frame(data, y))
        for learner, labels, column in [
            (regression.RandomForestRegressor(numTrees=2, maxDepth=3), y, "prediction"),
            (classification.RandomForestClassifier(numTrees=2, maxDepth=3), np.digitize(y, [-1, 1]), "probability"),
            (classification.GBTClassifier(maxIter=2, maxDepth=3), y > 0, "probability"),
        ]:
            model = learner.fit(indexer.transform(frame(data, labels)))
            result = (
                method("tree-shap", model, space="raw" if column == "prediction" else column)
                .fit(data[:5])
                .explain(data)
            )
            expected = np.array(
                [row[column] for row in model.transform(indexer.transform(frame(data, labels))).collect()]
            )
            total = result.base_values + result.values.sum(axis=1)
            assert_allclose(total, expected.reshape(400, -1)[:, -total.shape[1] :], atol=1e-8)
            assert method("tree-shap", model, trees=1).explain(data[:9]).values.any()
