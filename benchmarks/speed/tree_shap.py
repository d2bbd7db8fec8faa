"""Tree SHAP beside shap, shapiq, Woodelf and the boosters' own routines.

Run it in an environment of Python 3.12 with Pellucid, its boosters, shap, shapiq and woodelf-explainer; or else with
--ours-only. Each side's time includes reading the model, unless the line says "warm".
"""

import functools
import subprocess
import tempfile
from typing import NamedTuple

import numpy as np
import shap
import xgboost

from benchmarks.peers import tree_explainers
from benchmarks.runner import Benchmark, Details, Table, Target, options
from benchmarks.runner.cells import figures, in_seconds
from benchmarks.support.ensembles import table, trained, untrained
from benchmarks.support.files import kept
from benchmarks.support.processes import ProcessError, in_new_process
from benchmarks.support.tables import adult_codes
from benchmarks.support.timing import peak_megabytes, seconds_by_row, timed, timed_warm
from pellucid import registry

benchmark = Benchmark(
    tables=["tree-shap-batches", "tree-shap-one-row", "tree-shap-workloads"],
    options=[options.OURS_ONLY, options.ONLY],
    threads=1,
)

TreeShap = functools.partial(registry.get("tree-shap"), progress=False)
ROWS = 10_000
PEER_SECONDS = 1.5  # A slower peer explains fewer rows, and is scaled up.
WOODELF_SECONDS = 120
PEERS = {"`shap`": tree_explainers.with_shap, "shapiq": tree_explainers.with_shapiq}
# For each model on Adult: its numbers of background rows, with the lead over shap that we aim at.
ON_ADULT = {
    "XGBoost": {0: 100, 100: 50, ROWS: None},
    "LightGBM": {0: 100, 100: 50, ROWS: None},
    "forest": {0: 60, 100: 10},
    "unpruned forest": {0: 60, 100: 10},
}


def adult_case(kind, background_rows):
    """The model, its background, and the rows to explain."""
    train, y, test = adult_codes()
    model = untrained(kind, y)
    if kind == "unpruned forest":
        model.set_params(n_estimators=30)
    background = train[:background_rows] if background_rows else None
    return kept(f"{kind} on Adult", lambda: model.fit(train, y)), background, test[:ROWS]


def ours(model, background, **settings):
    explainer = TreeShap(model, **settings)
    explainer = explainer if background is None else explainer.fit(background)
    return lambda X: explainer.explain(X).values[..., 0]


def milliseconds_a_row(explain, X):
    explain(X[:1])
    return 1e3 * np.median(seconds_by_row(explain, X, 15))


def woodelf_on_adult(kind, background_rows):
    return tree_explainers.woodelf_seconds(*adult_case(kind, background_rows))


def times_woodelf(kind, background_rows, our_seconds):
    try:
        return in_new_process(woodelf_on_adult, kind, background_rows, timeout=WOODELF_SECONDS) / our_seconds
    except subprocess.TimeoutExpired:
        return f"over {WOODELF_SECONDS / our_seconds:.0f}"
    except ProcessError as error:
        return str(error).splitlines()[-1][:60]


def compared_on_adult(kind, background_rows, ours_only):
    """A line for the batch, one for a single row, and one of the largest differences from the peers."""
    model, background, X = adult_case(kind, background_rows)
    ours(model, background)(X[:1000])  # Compiles.
    seconds, values = timed(lambda: ours(model, background)(X), 2)
    threaded, _ = timed(lambda: ours(model, background, n_jobs=2)(X), 2)
    case = {"model": kind, "background rows": background_rows or "none"}
    batch = case | {"ours": in_seconds(seconds), "on two threads": in_seconds(threaded)}
    single = case | {"ours, ms": milliseconds_a_row(ours(model, background, check=False), X)}
    single["with the check, ms"] = milliseconds_a_row(ours(model, background), X)
    gaps = dict(case)
    if ours_only:
        return batch, single, gaps
    for peer, build in PEERS.items() if background_rows < ROWS else ():
        reading, explain = timed(functools.partial(build, model, background))
        gaps[f"{peer}, ms for one row"] = milliseconds = milliseconds_a_row(explain, X)
        rows = int(np.clip(1e3 * PEER_SECONDS / milliseconds, 5, ROWS))
        explaining, theirs = timed(functools.partial(explain, X[:rows]))
        batch[f"times {peer}"] = (reading + explaining * ROWS / rows) / seconds
        gaps[f"{peer}, largest difference"] = np.abs(theirs - values[:rows]).max()
    single["shapiq, ms"] = gaps.pop("shapiq, ms for one row", None)
    batch["times Woodelf"] = times_woodelf(kind, background_rows, seconds)
    return batch, single, gaps


@benchmark.part
def adult(only, ours_only):
    kinds = options.chosen(ON_ADULT, only)
    cases = [(kind, rows) for rows in (0, 100, ROWS) for kind in kinds if rows in ON_ADULT[kind]]
    batches, singles, gaps = zip(*(compared_on_adult(kind, rows, ours_only) for kind, rows in cases), strict=True)
    yield Table("tree-shap-batches", batches)
    yield Table("tree-shap-one-row", [line for line in singles if line["background rows"] != ROWS])
    if ours_only:
        return
    yield Details(f"Beside the peers, with shap {shap.__version__}", gaps)
    for (kind, rows), batch in zip(cases, batches, strict=True):
        if lead := ON_ADULT[kind][rows]:
            yield Target(f"times as fast as shap: {kind}, {rows} background rows", batch["times `shap`"], least=lead)


class Race(NamedTuple):
    """The seconds of each side, and their largest difference as a share of the largest value."""

    ours: float
    theirs: float
    gap: float | None = None


def gap(values, theirs):
    """Over the rows that the peer explained."""
    theirs = np.asarray(theirs)
    return np.abs(values[: len(theirs)].reshape(theirs.shape) - theirs).max() / np.abs(theirs).max()


def scaled(make, X):
    """The seconds that `make()(X)` would take, from as many rows as fit into a little time; and their values."""
    making, explain = timed(make)
    explain(X[:1])
    seconds_a_row = timed(lambda: explain(X[:4]))[0] / 4
    rows = int(np.clip(PEER_SECONDS / seconds_a_row, 4, X.shape[0]))
    seconds, values = timed(lambda: explain(X[:rows]))
    return making + seconds * X.shape[0] / rows, values


def one_row_of_a_frame(model, X):
    sides = TreeShap(model).explain, shap.TreeExplainer(model).shap_values
    return Race(*(np.median(seconds_by_row(explain, X, 60)) for explain in sides))


def hundred_rows(model, X):
    seconds, result = timed_warm(lambda: TreeShap(model).explain(X[:100]), 5)
    theirs, values = timed_warm(lambda: model.get_booster().predict(xgboost.DMatrix(X[:100]), pred_contribs=True), 5)
    return Race(seconds, theirs, gap(result.values, values[:, :-1]))


def symmetric_trees(model, X, is_warm=False):
    import catboost

    X = X[:ROWS]
    explain = TreeShap(model).explain if is_warm else lambda rows: TreeShap(model).explain(rows)
    seconds, result = timed_warm(lambda: explain(X))
    theirs, values = timed(lambda: model.get_feature_importance(catboost.Pool(X), type="ShapValues", thread_count=1))
    return Race(seconds, theirs, gap(result.values, values[:, :-1]))


def all_rows(model, X):
    seconds, result = timed_warm(lambda: TreeShap(model).explain(X))
    theirs, values = scaled(lambda: shap.TreeExplainer(model).shap_values, X)
    return Race(seconds, theirs, gap(result.values, values))


def with_background(model, X, rows, space):
    seconds, result = timed_warm(lambda: TreeShap(model, space=space).fit(X[-100:]).explain(X[:rows]))
    theirs, values = scaled(lambda: shap.TreeExplainer(model, X[-100:], model_output=space).shap_values, X[:rows])
    return Race(seconds, theirs, gap(result.values, values))


def pairs(model, X):
    seconds, result = timed_warm(lambda: TreeShap(model, interactions=True).fit(X[-1000:]).explain(X[:1000]))
    theirs, values = timed(lambda: tree_explainers.woodelf_pairs(model, X[-1000:], X[:1000]))
    return Race(seconds, theirs, gap(result.interactions, values))


def sparse_rows(model, X):
    seconds, result = timed_warm(lambda: TreeShap(model).explain(X[:2000]))
    theirs, values = scaled(lambda: functools.partial(model.predict, pred_contrib=True), X[:2000])
    return Race(seconds, theirs, gap(result.values, values.toarray()[:, :-1]))


warm_symmetric_trees = functools.partial(symmetric_trees, is_warm=True)
probabilities = functools.partial(with_background, rows=1000, space="probability")
# Our lead is smallest here: a leaf's path has so many features that hardly two rows are alike there.
deep_trees = functools.partial(with_background, rows=30, space="raw")
BOTH = "bikes", "houses"
# For each: the race, the model, its tables, the peer, and the lead that we aim at.
WORKLOADS = {
    "one row of a frame, warm and checked: XGBoost": (one_row_of_a_frame, "XGBoost", BOTH, "`shap`", 2),
    "one row of a frame, warm and checked: LightGBM": (one_row_of_a_frame, "LightGBM", BOTH, "`shap`", 2),
    "100 rows: XGBoost": (hundred_rows, "XGBoost", BOTH, "its own", 3),
    "10,000 rows: CatBoost": (symmetric_trees, "CatBoost", BOTH, "its own", 20),
    "10,000 rows, warm: CatBoost": (warm_symmetric_trees, "CatBoost", BOTH, "its own", 20),
    "10 classes: an unpruned forest": (all_rows, "unpruned forest", ["digits"], "`shap`", 40),
    "7 classes: a forest": (all_rows, "forest", ["wines"], "`shap`", 40),
    "probabilities, 1,000 rows and 100 background rows: XGBoost": (probabilities, "XGBoost", ["houses"], "`shap`", 40),
    "probabilities, 1,000 rows and 100 background rows: LightGBM": (
        probabilities,
        "LightGBM",
        ["houses"],
        "`shap`",
        40,
    ),
    "pairs, 1,000 rows and 1,000 background rows: XGBoost": (pairs, "XGBoost", BOTH, "Woodelf", 5),
    "30 rows of 40 columns and 100 background rows: an unpruned forest": (
        deep_trees,
        "unpruned forest",
        ["Friedman"],
        "`shap`",
        2,
    ),
    "2,000 sparse rows of 18,330 columns: LightGBM": (sparse_rows, "LightGBM", ["reviews"], "its own", 20),
}


@benchmark.part
def workloads(only, ours_only):
    if ours_only:
        return
    lines, details = [], []
    for work in options.chosen(WORKLOADS, only):
        run, kind, table_names, peer, lead = WORKLOADS[work]
        ratios = []
        for name in table_names:
            race = run(trained(kind, name), table(name)[0])
            ratios.append(race.theirs / race.ours)
            details.append({"work": work, "table": name} | race._asdict())
            yield Target(f"times as fast: {work}, {name}", ratios[-1], least=lead)
        lines.append({"work": work, "peer": peer, "times as fast": figures(ratios)})
    yield Table("tree-shap-workloads", lines)
    yield Details("Seconds, and the largest difference as a share of the largest value", details)


def million_rows():
    model, _, _ = adult_case("XGBoost", 0)
    test = adult_codes()[2]
    X = np.resize(test, (10**6, test.shape[1]))
    before = peak_megabytes()
    seconds, values = timed(lambda: ours(model, None)(X))
    return seconds, peak_megabytes() - before - values.nbytes / 2**20


def many_sparse_rows():
    model = trained("default LightGBM", "reviews")
    X = table("reviews")[0]
    seconds, _ = timed(lambda: TreeShap(model).explain(X[np.arange(100_000) % X.shape[0]]))
    return seconds, peak_megabytes()


@benchmark.part
def memory():
    adult_case("XGBoost", 0)  # Training here keeps it out of the peaks.
    trained("default LightGBM", "reviews")
    lines = []
    for work, measure, most in (
        ("1,000,000 rows, beyond input and values", million_rows, 1000),
        ("100,000 sparse rows", many_sparse_rows, 2000),
    ):
        seconds, megabytes = in_new_process(measure)
        lines.append({"work": work, "seconds": seconds, "peak MB": megabytes})
        yield Target(f"peak MB: {work}", megabytes, most=most)
    yield Details("In new processes", lines)


def first_call_seconds():
    model = trained("XGBoost", "houses")
    return timed(lambda: TreeShap(model).explain(table("houses")[0][:ROWS]))[0]


@benchmark.part
def first_call():
    with tempfile.TemporaryDirectory() as cache:
        compiling = in_new_process(first_call_seconds, variables={"NUMBA_CACHE_DIR": cache})
        later = in_new_process(first_call_seconds, variables={"NUMBA_CACHE_DIR": cache})
    yield Details("Seconds of the first call", [{"on a machine": compiling, "in a later process": later}])
    yield Target("seconds of the first call on a machine", compiling, most=4)
