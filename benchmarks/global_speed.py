"""The global methods beside scikit-learn and Alibi on one thread, then at a million rows.

python benchmarks/global_speed.py [--alibi PYTHON], where PYTHON is that of an environment with alibi==0.9.6 and click
"""

import argparse
import json
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.linear_model import LinearRegression
from threadpoolctl import threadpool_limits

import pellucid
from common import data, machine, peak_megabytes, report, timed, wine
from pellucid import registry

ALIBI = """
import json, pickle, sys, time
import numpy as np
from alibi.explainers import ALE
from sklearn.ensemble import RandomForestClassifier

X, y, X_test = pickle.load(open(sys.argv[1], "rb"))
explainer, seconds = ALE(RandomForestClassifier(100, random_state=0).fit(X, y).predict_proba), []
for _ in range(9):
    start = time.perf_counter()
    result = explainer.explain(np.array(X_test))
    seconds.append(time.perf_counter() - start)
curves = [values[:, 1].tolist() for values in result.ale_values]
print(json.dumps([min(seconds), [grid.tolist() for grid in result.feature_values], curves]))
"""
LISTING = (
    "import time; t = time.perf_counter(); import pellucid; pellucid.registry.list(); print(time.perf_counter() - t)"
)


def printed(*command):
    return json.loads(subprocess.run(command, check=True, capture_output=True, text=True).stdout.splitlines()[-1])


def compared(method, peer, ours, theirs, target, difference):
    figures = {"ours, s": ours, "peer, s": theirs, "times as fast": theirs / ours, "target": target}
    return {"method": method, "peer": peer} | figures | {"largest difference": float(difference)}


def dependence(forest, X, cases, repeats):
    theirs, curves = timed(lambda: [partial_dependence(forest, X, [j], percentiles=(0, 1)) for j in range(11)], repeats)
    grid = {j: curve["grid_values"][0] for j, curve in enumerate(curves)}
    for name, (model, target) in cases.items():
        ours, result = timed(lambda model=model: registry.get("partial-dependence")(model).explain(X, grid=grid), 5)
        gap = max(np.abs(result[j].values[:, 0] - curve["average"][0]).max() for j, curve in enumerate(curves))
        yield compared(f"partial-dependence, {name}", "scikit-learn", ours, theirs, target, gap)


def on_wine(alibi):
    X, X_test, y, y_test, _ = wine()
    forest = RandomForestClassifier(100, random_state=0).fit(X, y)

    black_box = pellucid.adapt(forest.predict_proba, returns="probabilities")
    yield from dependence(forest, X_test, {"batching alone": (black_box, 10), "tree form": (forest, 10)}, 2)
    white = np.loadtxt(data("winequality-white.csv"), delimiter=";", skiprows=1)
    large = RandomForestClassifier(100, random_state=0).fit(white[:, :-1], white[:, -1] > 5)
    yield from dependence(large, white[:3000, :-1], {"tree form, 3,000 white wines": (large, 20)}, 1)

    theirs, peer = timed(lambda: permutation_importance(forest, X_test, y_test, n_repeats=50, random_state=0), 2)
    explainer = registry.get("permutation-importance")(forest, metrics="accuracy", repeats=50)
    ours, result = timed(lambda: explainer.explain(X_test, y_test), 5)
    gap = np.abs(result.values[:, 0] - peer.importances_mean).max()  # The shuffles differ.
    yield compared("permutation-importance", "scikit-learn", ours, theirs, 5, gap)

    if alibi:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "wine").write_bytes(pickle.dumps([X.tolist(), y.tolist(), X_test.tolist()]))
            theirs, grids, curves = printed(alibi, "-c", ALIBI, Path(folder, "wine"))
        ours, result = timed(lambda: registry.get("ale")(forest).explain(X_test, grid=dict(enumerate(grids))), 9)
        # Alibi centres on the middles of the bins, we on the rows themselves: the curves differ by a constant.
        gap = max(np.ptp(result[j].values[:, 0] - curve) for j, curve in enumerate(curves))
        yield compared("ale", "Alibi", ours, theirs, 5, gap)


def at_scale(method, rows):
    X = np.random.default_rng(0).normal(size=(rows, 20))
    model = LinearRegression().fit(X[:1000], X[:1000].sum(axis=1))
    seconds, _ = timed(lambda: registry.get(method)(model, progress=False).explain(X))
    return {"method": method, "rows": rows, "seconds": seconds, "peak MB (target: 2,000)": peak_megabytes()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--alibi")
    parser.add_argument("--scale", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.scale:
        return print(json.dumps(at_scale(arguments.scale[0], int(arguments.scale[1]))))
    report(f"The wine forest, 400 rows ({machine()})", list(on_wine(arguments.alibi)))
    runs = [(method, str(rows)) for method in ("ale", "partial-dependence") for rows in (10**5, 10**6)]
    report("A linear model, 20 columns", [printed(sys.executable, __file__, "--scale", *run) for run in runs])
    seconds = float(np.median([printed(sys.executable, "-c", LISTING) for _ in range(9)]))
    report("Importing and listing", [{"seconds": seconds, "target": 0.3}])


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
