"""Judges what `recourse` calls found and proven, by asking the model about every row of a small table.

Each column takes a few values, so all their combinations can be tried. One of those that has the target, keeps to the
constraints and takes less effort than a proven answer refutes the proof.
"""

import functools
import warnings

import catboost
import lightgbm
import numpy as np
import pandas as pd
import xgboost
from scipy import special
from sklearn import compose, ensemble, impute, pipeline, preprocessing, tree

from claims.verdicts import Verdict
from pellucid import ModelError, registry

ROWS = 500
QUERIES = 6
SENTINEL = -999
MAX_COLUMNS = 10  # The default of recourse.

NUMBERS = {
    "small": lambda rng: np.arange(7),
    "signed": lambda rng: np.arange(-3, 4).astype("int16"),
    "days": lambda rng: np.r_[20240101, 20240320, 20240610 + np.arange(4), 20240630],
    "large": lambda rng: 10 ** rng.integers(8, 16) + np.r_[0, 5000 + np.arange(5), 10**6],
    "tiny": lambda rng: np.arange(7) * 10.0 ** -rng.integers(5, 13),
    "float32": lambda rng: (np.arange(-2, 5) / 10).astype("float32"),
    "unrounded": lambda rng: np.sort(rng.normal(size=7)),
    "long tail": lambda rng: np.r_[np.sort(rng.random(6)) / 100, 10.0**6],
    "sentinel": lambda rng: np.array([-(10**7), -1000, SENTINEL, -998, 0, 1, 10**7]),
    "wide": lambda rng: np.r_[-(10**7), np.sort(rng.integers(-(10**6), 10**6, 5)), 10**7],
    "around zero": lambda rng: np.array([-5e5, -20.5, -0.5, 0, 0.5, 20.5, 5e5]),
}


class Cautious(ensemble.RandomForestClassifier):
    """Has a threshold of its own."""

    def predict(self, X):
        probabilities = self.predict_proba(X)
        return np.where(probabilities[:, -1] > 0.25, self.classes_[-1], self.classes_[probabilities.argmax(axis=1)])


class WithException(lightgbm.LGBMClassifier):
    """Gives the last class to a few rows, whatever its trees say."""

    def fit(self, X, y):
        self.corner_ = np.nanmax(np.asarray(X, float)[:, :3], axis=0)
        return super().fit(X, y)

    def predict(self, X, **options):
        is_exception = (np.asarray(X, float)[:, :3] == self.corner_).all(axis=1)
        answers = super().predict(X, **options)
        return answers if options else np.where(is_exception, self.classes_[-1], answers)


class Shifted(ensemble.GradientBoostingRegressor):
    def predict(self, X):
        return super().predict(X) + 0.4


class LowThreshold(catboost.CatBoostClassifier):
    def fit(self, X, y):
        super().fit(X, y)
        self.set_probability_threshold(0.3)
        return self


def logistic_loss(y, raw):
    return special.expit(raw) - y, special.expit(raw) * special.expit(-raw)


def _lightgbm(kind=lightgbm.LGBMClassifier, **options):
    return kind(n_estimators=12, learning_rate=0.4, num_leaves=8, min_child_samples=3, n_jobs=1, verbose=-1, **options)


def _xgboost(kind=xgboost.XGBClassifier, **options):
    return kind(n_estimators=10, max_depth=4, learning_rate=0.6, n_jobs=1, enable_categorical=True, **options)


def _catboost(kind=catboost.CatBoostClassifier, **options):
    quiet = {"verbose": False, "allow_writing_files": False, "thread_count": 1}
    return kind(iterations=12, depth=4, learning_rate=0.7, **quiet, **options)


def _histograms(kind=ensemble.HistGradientBoostingClassifier, **options):
    return kind(max_iter=10, learning_rate=0.5, max_leaf_nodes=8, min_samples_leaf=3, **options)


def _boosting(kind=ensemble.GradientBoostingClassifier, **options):
    return kind(n_estimators=10, learning_rate=0.6, max_depth=4, random_state=0, **options)


def _forest(kind=ensemble.RandomForestClassifier):
    return kind(6, max_depth=7, random_state=0)


# For each model: how it is made, and its numbers of classes, where 0 stands for a regression.
MODELS = {
    "tree": (lambda: tree.DecisionTreeClassifier(max_depth=7, random_state=0), (2, 4)),
    "forest": (_forest, (2, 3)),
    "extra trees": (lambda: _forest(ensemble.ExtraTreesClassifier), (2, 3)),
    "forest regression": (lambda: _forest(ensemble.RandomForestRegressor), (0,)),
    "forest with a threshold": (lambda: _forest(Cautious), (2, 3)),
    "boosting": (_boosting, (2, 3)),
    "boosting exponential": (lambda: _boosting(loss="exponential"), (2,)),
    "boosting shifted": (lambda: _boosting(Shifted), (0,)),
    "histograms": (_histograms, (2, 4)),
    "histograms poisson": (lambda: _histograms(ensemble.HistGradientBoostingRegressor, loss="poisson"), (0,)),
    "lightgbm": (_lightgbm, (2, 4)),
    "lightgbm custom": (lambda: _lightgbm(objective=logistic_loss), (2,)),
    "lightgbm slope": (lambda: _lightgbm(sigmoid=0.4), (2,)),
    "lightgbm one against all": (lambda: _lightgbm(objective="multiclassova"), (3,)),
    "lightgbm zeros": (lambda: _lightgbm(zero_as_missing=True), (2, 3)),
    "lightgbm forest": (lambda: _lightgbm(boosting_type="rf", subsample=0.7, subsample_freq=1), (2,)),
    "lightgbm tweedie": (lambda: _lightgbm(lightgbm.LGBMRegressor, objective="tweedie"), (0,)),
    "lightgbm with an exception": (lambda: _lightgbm(WithException), (2,)),
    "xgboost": (_xgboost, (2, 4)),
    "xgboost sentinel": (lambda: _xgboost(missing=SENTINEL), (2, 3)),
    "xgboost zeros": (lambda: _xgboost(missing=0), (2,)),
    "xgboost custom": (lambda: _xgboost(objective=logistic_loss), (2,)),
    "xgboost raw": (lambda: _xgboost(objective="binary:logitraw"), (2,)),
    "xgboost softmax": (lambda: _xgboost(objective="multi:softmax"), (3,)),
    "xgboost gamma": (lambda: _xgboost(xgboost.XGBRegressor, objective="reg:gamma"), (0,)),
    "catboost": (_catboost, (2, 3)),
    "catboost with a threshold": (lambda: _catboost(LowThreshold), (2,)),
    "catboost poisson": (lambda: _catboost(catboost.CatBoostRegressor, loss_function="Poisson"), (0,)),
}
STEPS = {
    "scaled": preprocessing.StandardScaler,
    "quantiles": lambda: preprocessing.QuantileTransformer(n_quantiles=20),
    "absolute": lambda: preprocessing.FunctionTransformer(np.abs),
    "imputed": lambda: impute.SimpleImputer(missing_values=SENTINEL, add_indicator=True),
    "bins": lambda: preprocessing.KBinsDiscretizer(4, encode="onehot-dense", strategy="uniform"),
}


def pick(rng, choices):
    return list(choices)[rng.integers(len(choices))]


def draw_table(rng, with_category, with_gaps):
    """The rows, the kinds of their columns, and a score that depends on narrow bands of those."""
    kinds = [pick(rng, NUMBERS) for _ in range(3)]
    levels = [NUMBERS[kind](rng) for kind in kinds]
    levels.append(np.array(list("uvwx")) if with_category else np.arange(4))
    codes = np.column_stack([rng.integers(len(values), size=ROWS) for values in levels])
    X = pd.DataFrame({name: values[places] for name, values, places in zip("abcd", levels, codes.T, strict=True)})
    score = rng.normal(0, 0.1, ROWS)
    for size in (1, 2, 2, 3):
        inside = np.ones(ROWS, bool)
        for column in rng.choice(4, size, replace=False):
            first = rng.integers(len(levels[column]))
            inside &= (codes[:, column] - first) % len(levels[column]) < size
        score += inside * rng.uniform(0.4, 1)
    if with_category:
        X["d"] = X["d"].astype("category")
    if with_gaps:
        X["b"] = X["b"].mask(codes[:, 1] == 6)
    extra = pick(rng, ["nothing", "unused", "constant", "duplicate"])
    if extra != "nothing":
        X["e"] = {"unused": rng.integers(2, size=ROWS), "constant": 3, "duplicate": X["c"]}[extra]
    return X, [*kinds, extra], score


def draw_model(rng):
    """Its name, its number of classes, the unfitted model, and whether it takes a category and gaps."""
    name = pick(rng, MODELS)
    make, class_counts = MODELS[name]
    model = make()
    step = pick(rng, STEPS) if rng.random() < 0.3 else None
    takes_category = name.startswith(("lightgbm", "xgboost", "histograms")) and "exception" not in name
    takes_gaps = not name.startswith("boosting") and step not in ("imputed", "bins")
    if step:
        encoder = preprocessing.OneHotEncoder(sparse_output=False)
        model = pipeline.make_pipeline(
            compose.make_column_transformer((encoder, ["d"]), remainder=STEPS[step]()), model
        )
        name += f", {step}"
    with_category = bool(step) or (takes_category and rng.random() < 0.5)
    return name, pick(rng, class_counts), model, with_category, takes_gaps and rng.random() < 0.3


def draw_constraints(rng, X):
    a, b, c = rng.permutation(list("abc")).tolist()
    values = np.unique(X[c].dropna()).tolist()
    choices = {
        "frozen": [a, "d"][: rng.integers(1, 3)],
        pick(rng, ["increase", "decrease"]): [b],
        "ranges": {c: (values[rng.integers(3)], values[-rng.integers(1, 3)])},
        "max_columns": int(rng.integers(1, 3)),
        "costs": {a: 2.5, "d": 0.5},
    }
    return {name: value for name, value in choices.items() if rng.random() < 0.35}


def draw_goal(rng, model, classes, X):
    """The target, the options that belong to it, and a function that says which rows meet it."""
    if not classes:
        low, high = np.quantile(model.predict(X).astype(float), [0.8, 0.95])
        high = high if rng.random() < 0.5 else np.inf
        return (low, high), {}, lambda rows: pd.Series(model.predict(rows), dtype=float).between(low, high).to_numpy()
    target = classes - 1
    final = model[-1] if isinstance(model, pipeline.Pipeline) else model
    objective = final.get_params().get("objective")
    gives_raw_scores = callable(objective) and isinstance(final, lightgbm.LGBMModel)

    def has_label(rows):
        answers = np.ravel(model.predict(rows))
        return answers > 0 if gives_raw_scores else answers == target

    if gives_raw_scores or objective in ("binary:logitraw", "multiclassova") or rng.random() < 0.75:
        return target, {}, has_label
    return target, {"probability": 0.7}, lambda rows: has_label(rows) & (model.predict_proba(rows)[:, target] >= 0.7)


def every_row(X, query, ties_twins, with_unseen):
    """All combinations of the columns' values. Only the query's own gap counts as one of them."""
    values = []
    for name in (name for name in X if name != "e" or not ties_twins):
        parts = [X[name].dropna(), query[name]]
        if with_unseen and X[name].dtype == "int64":
            markers = pd.Series([0, SENTINEL], name=name)
            parts.append(markers[markers.between(X[name].min(), X[name].max())])
        values.append(pd.concat(parts).drop_duplicates().to_frame())
    rows = functools.reduce(functools.partial(pd.merge, how="cross"), values)
    return rows.assign(e=rows["c"]) if ties_twins else rows


def changed_cells(rows, query):
    own = query.iloc[[0] * len(rows)].set_axis(rows.index)
    return (rows != own) & ~(rows.isna() & own.isna())


def forced_columns(query, constraints):
    return [name for name, ends in constraints.get("ranges", {}).items() if not query[name].between(*ends).all()]


def within_limits(rows, query, constraints):
    """Which rows keep to the constraints on single columns."""
    changed = changed_cells(rows, query)
    allowed = ~changed[constraints.get("frozen", [])].any(axis=1)
    for name in constraints.get("increase", ()):
        allowed &= ~changed[name] | (rows[name] > query[name].iloc[0])
    for name in constraints.get("decrease", ()):
        allowed &= ~changed[name] | (rows[name] < query[name].iloc[0])
    for name, ends in constraints.get("ranges", {}).items():
        allowed &= rows[name].between(*ends)
    return allowed.to_numpy()


def effort(changed, costs):
    return changed.to_numpy() @ [costs.get(name, 1) for name in changed]


def judge(seed):
    with warnings.catch_warnings(action="ignore"):
        return list(_verdicts(seed))


def _verdicts(seed):
    rng = np.random.default_rng(seed)
    name, classes, model, with_category, with_gaps = draw_model(rng)
    X, kinds, score = draw_table(rng, with_category, with_gaps)
    cuts = np.quantile(score, np.linspace(0, 0.85, max(2, classes))[1:])
    model.fit(X, np.digitize(score, cuts) if classes else np.exp(score))
    constraints = draw_constraints(rng, X)
    target, goal_options, meets = draw_goal(rng, model, classes, X)
    relations = bool(rng.random() < 0.3)
    keeps_margin = not goal_options and rng.random() < 0.15
    case = f"{seed}: {name}; {', '.join(kinds)}; {', '.join([*constraints, *goal_options]) or 'free'}"
    queries = X[~meets(X)][:QUERIES]
    if not len(queries):
        return
    # So small a budget leaves the proof something to correct.
    options = {"stability": None if keeps_margin else 0, "relations": relations, "budget": 100, "progress": False}
    try:
        explainer = registry.get("recourse")(model, prove=5, **options, **constraints, **goal_options).fit(X)
    except ModelError:  # A refusal claims nothing.
        return
    ties_twins = relations and kinds[-1] == "duplicate"
    most_columns = constraints.get("max_columns", MAX_COLUMNS)
    costs = constraints.get("costs", {})
    for place, row in enumerate(explainer.explain(queries, target)):
        query = queries.iloc[[place]]
        forced = forced_columns(query, constraints)
        if row.found:
            changed = changed_cells(row.instances, query)
            if ties_twins:
                changed["e"] = False
            is_few = changed.drop(columns=forced).sum(axis=1) <= most_columns
            is_valid = meets(row.instances) & within_limits(row.instances, query, constraints) & is_few
            yield Verdict.of("counterfactual found", case, is_valid)
        if not row.proven or (row.found and keeps_margin):  # That proof is about a margin which only it knows.
            continue
        rows = every_row(X, query, ties_twins, with_unseen=not relations)
        rival_changes = changed_cells(rows, query)
        is_rival = meets(rows) & within_limits(rows, query, constraints)
        is_rival &= rival_changes.drop(columns=forced).sum(axis=1).to_numpy() <= most_columns
        if row.found:
            is_cheaper = effort(rival_changes, costs) < effort(changed, costs)[0]
            yield Verdict.of("proven fewest columns", case, not (is_rival & is_cheaper).any())
        else:
            yield Verdict.of("proven impossible", case, not is_rival.any())
