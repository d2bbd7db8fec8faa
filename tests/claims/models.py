"""Small fitted models: a library with some of its options, perhaps overridden, behind steps and wrappers."""

from typing import Any, NamedTuple

import catboost
import lightgbm
import numpy as np
import xgboost
from sklearn import ensemble, linear_model, mixture, naive_bayes, neighbors, preprocessing, tree
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline

from claims import tables


class Case(NamedTuple):
    name: str
    model: Any
    X: Any
    task: str
    takes_unseen: bool  # Whether its categories have a dtype, under which an unseen one is missing.


def _one_of(rng, *choices):
    return choices[rng.integers(len(choices))]


def _is_classes(task):
    return task in ("two", "three")


def _lightgbm(rng, task):
    options = _one_of(
        rng,
        {},
        {"zero_as_missing": True},
        {"boosting_type": "dart"},
        {"boosting_type": "rf", "bagging_freq": 1, "bagging_fraction": 0.7},
        {"linear_tree": True},
        {"pred_early_stop": True, "pred_early_stop_freq": 2, "pred_early_stop_margin": rng.uniform(1, 4)},
        {"two": {"objective": "multiclass", "num_class": 2}, "count": {"objective": "poisson"}}.get(task, {}),
    )
    kind = lightgbm.LGBMClassifier if _is_classes(task) else lightgbm.LGBMRegressor
    small = {"n_estimators": 8, "num_leaves": 8, "min_child_samples": 5, "learning_rate": 0.3}
    return kind(verbose=-1, n_jobs=1, random_state=0, **small, **options), options


def _xgboost(rng, task):
    options = _one_of(
        rng,
        {},
        {"missing": tables.SENTINEL},
        {"booster": "dart", "rate_drop": 0.5},
        {"num_parallel_tree": 2, "subsample": 0.7},
        {"objective": "reg:tweedie"} if task == "count" else {"max_cat_to_onehot": 10},
    )
    kind = xgboost.XGBClassifier if _is_classes(task) else xgboost.XGBRegressor
    return kind(n_estimators=6, max_depth=3, enable_categorical=True, n_jobs=1, **options), options


def _catboost(rng, task):
    options = _one_of(
        rng,
        {},
        {"nan_mode": "Max"},
        {"one_hot_max_size": 10},
        {"two": {"loss_function": "MultiClass"}, "count": {"loss_function": "Poisson"}}.get(task, {}),
    )
    kind = catboost.CatBoostClassifier if _is_classes(task) else catboost.CatBoostRegressor
    quiet = {"verbose": 0, "thread_count": 1, "allow_writing_files": False}
    return kind(iterations=8, depth=3, learning_rate=0.3, **quiet, **options), options


def _scikit_learn(rng, task):
    seeded = {"random_state": 0}
    if not _is_classes(task):
        return _one_of(
            rng,
            tree.DecisionTreeRegressor(max_depth=6, **seeded),
            ensemble.ExtraTreesRegressor(4, **seeded),
            ensemble.GradientBoostingRegressor(n_estimators=8, **seeded),
            linear_model.PoissonRegressor() if task == "count" else linear_model.Ridge(),
            neighbors.KNeighborsRegressor(),
        )
    return _one_of(
        rng,
        ensemble.RandomForestClassifier(5, min_samples_leaf=2, **seeded),
        ensemble.GradientBoostingClassifier(n_estimators=6, **seeded),
        ensemble.HistGradientBoostingClassifier(max_iter=6, min_samples_leaf=5, learning_rate=0.3),
        linear_model.LogisticRegression(),
        naive_bayes.GaussianNB(var_smoothing=0.01),
    )


def _overridden(estimator, task, limit):
    """The same estimator, in a subclass that keeps its answers within a limit."""
    kind = type(estimator)

    def predict(self, X, **keywords):
        answers = kind.predict(self, X, **keywords)
        return answers if keywords else answers.clip(max=limit * (3 if task == "value" else 2))

    def predict_proba(self, X, **keywords):
        shares = kind.predict_proba(self, X, **keywords).clip(max=0.5 + limit / 2)
        return shares / shares.sum(axis=1, keepdims=True)

    methods = {"predict_proba": predict_proba} if _is_classes(task) else {"predict": predict}
    estimator.__class__ = type(f"Limited{kind.__name__}", (kind,), methods)
    return estimator


class Rates(TransformerMixin, BaseEstimator):
    """A step of the user's, which looks the first column up in a large dict."""

    def fit(self, X, y=None):
        self.rates_ = {tenths: np.sin(tenths / 10) for tenths in range(-60, 60)}
        return self

    def transform(self, X):
        return X.assign(number0=(10 * X["number0"]).round().map(self.rates_))


def _joined(X):
    return X.join(X[["number0"]].abs().add_suffix("_size"))


def _encoded(rng, X):
    """Steps that give scaled numbers without gaps. They may drop a column."""
    categories = list(X.select_dtypes("category"))
    dropped = [X.columns[-1]] if rng.random() < 0.4 else []
    encoder = preprocessing.OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    kept = [name for name in categories if name not in dropped]
    numbers = make_pipeline(SimpleImputer(), preprocessing.StandardScaler())
    return make_column_transformer((encoder, kept), ("drop", dropped), remainder=numbers)


def _wrapped(rng, estimator, task):
    """Returns the wrapper's name too. The other members are behind the same steps."""
    if _is_classes(task):
        other = linear_model.LogisticRegression()
        members = [("first", estimator), ("second", other)]
        return _one_of(
            rng,
            ("isotonic", CalibratedClassifierCV(estimator, method="isotonic", cv=2)),
            ("sigmoid", CalibratedClassifierCV(estimator, cv=2)),
            ("voting", ensemble.VotingClassifier(members, voting="soft")),
            ("stacking", ensemble.StackingClassifier(members, cv=2)),
        )
    members = [("first", estimator), ("second", linear_model.Ridge())]
    if task == "count":
        return "log target", TransformedTargetRegressor(linear_model.Ridge(), func=np.log, inverse_func=np.exp)
    return "voting", ensemble.VotingRegressor(members)


def draw(rng, width, rows=240):
    drawn = tables.draw(rng, width, rows)
    X = drawn.X
    task = _one_of(rng, "two", "two", "three", "value", "count")
    if rng.random() < 0.03:
        model = make_pipeline(_encoded(rng, X), mixture.GaussianMixture(3, reg_covar=0.5, random_state=0))
        return Case("mixture", model.fit(X), X, "three", False)

    library = _one_of(rng, _lightgbm, _xgboost, _catboost, None)
    estimator, options = library(rng, task) if library else (_scikit_learn(rng, task), {})
    words = [task, type(estimator).__name__, *map(str, options.items())]
    if rng.random() < 0.15:
        estimator = _overridden(estimator, task, rng.uniform(0.3, 1))
        words.append("overridden")

    is_wrapped = rng.random() < 0.4
    takes_categories = library is not None and rng.random() < 0.7
    keywords = {}
    if takes_categories and is_wrapped and _is_classes(task) and library is not _catboost:
        estimator = CalibratedClassifierCV(estimator, method=_one_of(rng, "isotonic", "sigmoid"), cv=2)
        words.append(estimator.method)
    elif is_wrapped and not takes_categories:
        wrapper, estimator = _wrapped(rng, estimator, task)
        words.append(wrapper)
    steps = [] if takes_categories else [_encoded(rng, X)]
    if takes_categories and library is _catboost:
        keywords = {"cat_features": list(X.select_dtypes("category"))}
    elif rng.random() < 0.25:
        steps.insert(0, _one_of(rng, Rates(), preprocessing.FunctionTransformer(_joined)))
    words += [type(step).__name__ for step in steps]

    model = make_pipeline(*steps, estimator) if steps else estimator
    try:
        model.fit(X, drawn.labels(task), **keywords)
    except IndexError:  # scikit-learn cannot calibrate the two scores that LightGBM's softmax gives two classes.
        return draw(rng, width, rows)
    return Case(" ".join(words), model, X, task, takes_categories and library is not _catboost)
