"""ALE, partial dependence and permutation importance beside scikit-learn and Alibi, and at a million rows."""

import subprocess
import sys

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.linear_model import LinearRegression

import pellucid
from benchmarks.peers import alibi as alibi_side
from benchmarks.runner import Benchmark, Details, Table, Target, options
from benchmarks.runner.cells import in_megabytes, in_seconds
from benchmarks.support import ensembles, models, tables
from benchmarks.support.processes import ONE_THREAD, in_new_process, on_one_thread
from benchmarks.support.timing import peak_megabytes, timed, timed_warm
from pellucid import registry

benchmark = Benchmark(
    tables=["global-forest", "global-boosters", "global-wide-frames", "global-million-rows"],
    options=[options.ALIBI],
    threads=1,
)

TITLES = {"ale": "ALE", "permutation-importance": "permutation importance", "partial-dependence": "partial dependence"}
LISTING = (
    "import time; t = time.perf_counter(); import pellucid; pellucid.registry.list(); print(time.perf_counter() - t)"
)


def dependence(forest, X, our_models, repeats):
    """For each of our forms of the forest: our seconds, the peer's, and the largest difference."""
    theirs, curves = timed(lambda: [partial_dependence(forest, X, [j], percentiles=(0, 1)) for j in range(11)], repeats)
    grid = {j: curve["grid_values"][0] for j, curve in enumerate(curves)}
    for model in our_models:
        ours, result = timed(lambda model=model: registry.get("partial-dependence")(model).explain(X, grid=grid), 5)
        gap = max(np.abs(result[j].values[:, 0] - curve["average"][0]).max() for j, curve in enumerate(curves))
        yield ours, theirs, gap


def forest_races(alibi):
    """For each: the method, the peer, the lead that we aim at, each side's seconds, and the largest difference."""
    _, X, _, y = tables.red_wine_split()
    forest = models.wine_forest()
    black_box = pellucid.adapt(forest.predict_proba, returns="probabilities")
    batched, from_trees = dependence(forest, X, [black_box, forest], 2)
    yield "partial dependence, as a black box", "scikit-learn", 10, *batched
    yield "partial dependence, from the trees", "scikit-learn", 10, *from_trees

    white, grades = (part.to_numpy() for part in tables.wines("white"))
    large = RandomForestClassifier(100, random_state=0).fit(white, grades > 5)
    (on_white,) = dependence(large, white[:3000], [large], 1)
    yield "the same, 3,000 white wines", "scikit-learn", 20, *on_white

    if alibi:
        theirs, grids, curves = on_one_thread(alibi, alibi_side.local_effects)
        ours, result = timed(lambda: registry.get("ale")(forest).explain(X, grid=dict(enumerate(grids))), 9)
        # Alibi centres on the middles of the bins, we on the rows themselves: the curves differ by a constant.
        gap = max(np.ptp(result[j].values[:, 0] - curve) for j, curve in enumerate(curves))
        yield "ALE", "Alibi", 5, ours, theirs, gap

    theirs, peer = timed(lambda: permutation_importance(forest, X, y, n_repeats=50, random_state=0), 2)
    explainer = registry.get("permutation-importance")(forest, metrics="accuracy", repeats=50)
    ours, result = timed(lambda: explainer.explain(X, y), 5)
    gap = np.abs(result.values[:, 0] - peer.importances_mean).max()  # The shuffles differ.
    yield "permutation importance, 50 repeats", "scikit-learn", 5, ours, theirs, gap


@benchmark.part
def forest(alibi):
    lines, gaps = [], []
    for method, peer, lead, ours, theirs, gap in forest_races(alibi):
        seconds = {"ours": in_seconds(ours), "peer's": in_seconds(theirs)}
        lines.append({"method": method, "peer": peer} | seconds | {"times as fast": theirs / ours})
        gaps.append({"method": method, "largest difference": gap})
        yield Target(f"times as fast: {method}", theirs / ours, least=lead)
    yield Table("global-forest", lines)
    yield Details("Agreement with the peers", gaps)


def importance_of_booster(model, X, y):
    is_regressor = y.dtype == float
    metric, scoring = ("mean_squared_error", "neg_mean_squared_error") if is_regressor else ("accuracy", "accuracy")
    method = registry.get("permutation-importance")
    ours, _ = timed_warm(lambda: method(model, metrics=metric, repeats=5, progress=False).explain(X, y))
    theirs, _ = timed(lambda: permutation_importance(model, X, y, scoring=scoring, n_repeats=5, random_state=0))
    return ours, theirs, None


def dependence_of_booster(model, X, y):
    """The peer draws the longest curve, and its time is scaled up by the number of points."""
    X = X.astype(float)
    ours, effects = timed_warm(lambda: registry.get("partial-dependence")(model, progress=False).explain(X))
    longest = max(effects, key=lambda effect: len(effect.values))
    grid = {longest.features[0]: longest.grids[0]}
    theirs, curve = timed(lambda: partial_dependence(model, X, list(grid), custom_values=grid, method="brute"))
    theirs *= sum(len(effect.values) for effect in effects) / len(longest.values)
    expected = curve["average"][0]
    return ours, theirs, np.abs(longest.values.ravel() - expected).max() / np.abs(expected).max()


@benchmark.part
def boosters():
    lines, details = [], []
    for method, race, first_kind, lead in (
        ("permutation importance", importance_of_booster, "default LightGBM", 8),
        ("partial dependence", dependence_of_booster, "histogram boosting", 50),
    ):
        for kind, name in ((first_kind, "houses"), ("XGBoost", "bikes"), ("CatBoost", "houses")):
            X, y = ensembles.table(name)
            ours, theirs, gap = race(ensembles.trained(kind, name), X[:10_000], y[:10_000])
            case = {"method": method, "model": kind}
            lines.append(case | {"times as fast as scikit-learn": theirs / ours})
            details.append(case | {"ours": ours, "theirs": theirs, "gap": gap})
            yield Target(f"times as fast: {method}, {kind}", theirs / ours, least=lead)
    yield Table("global-boosters", lines)
    yield Details("Seconds, and the largest difference as a share of the largest value", details)


@benchmark.part
def wide_frames():
    """The model costs nothing, so all that is timed is our own."""
    import polars

    array = np.random.default_rng(0).normal(size=(100, 1000))

    def first_column(rows):
        return np.asarray(getattr(rows, "iloc", rows)[:, 0])

    def seconds(method, X):
        explainer = registry.get(method)(first_column, progress=False)
        labels = [array[:, 0]] if explainer.takes_labels else []
        return timed(lambda: explainer.explain(X, *labels), 2)[0]

    floats = pd.DataFrame(array).add_prefix("c")
    frames = {
        "pandas": floats,
        "pandas with two dtypes": floats.astype(dict.fromkeys(floats.columns[1::2], "float32")),
        "polars": polars.DataFrame(array),
    }
    lines = []
    for method, title in TITLES.items():
        of_array = seconds(method, array)
        multiples = {form: seconds(method, frame) / of_array for form, frame in frames.items()}
        lines.append({"method": title} | multiples)
        for form, multiple in multiples.items():
            yield Target(f"time as a multiple of an array's: {title}, {form}", multiple, most=1.5)
    yield Table("global-wide-frames", lines)


def on_linear_model(method, rows):
    X = np.random.default_rng(0).normal(size=(rows, 20))
    model = LinearRegression().fit(X[:1000], X[:1000].sum(axis=1))
    seconds, _ = timed(lambda: registry.get(method)(model, progress=False).explain(X))
    return seconds, peak_megabytes()


@benchmark.part
def million_rows():
    lines = []
    for method in ("ale", "partial-dependence"):
        line = {"method": TITLES[method]}
        for rows in (10**5, 10**6):
            seconds, megabytes = in_new_process(on_linear_model, method, rows, variables=ONE_THREAD)
            line[f"{rows:,} rows"] = in_seconds(seconds)
        lines.append(line | {"peak memory": in_megabytes(megabytes)})
        yield Target(f"peak MB on a million rows: {TITLES[method]}", megabytes, most=2000)
    yield Table("global-million-rows", lines)


@benchmark.part
def listing():
    seconds = [float(subprocess.check_output([sys.executable, "-c", LISTING])) for _ in range(9)]
    yield Target("seconds to import Pellucid and list the methods", np.median(seconds), most=0.3)
