"""Tree SHAP beside shap, shapiq and Woodelf on Adult, on one thread.

Run it in an environment of Python 3.12 with Pellucid, its boosters, shap, shapiq and woodelf-explainer:
python benchmarks/tree_shap_speed.py [--models XGBoost ...] [--ours-only]

Targets: without a background, 20 times as fast as shap on XGBoost and 60 times on the others; with 100 background rows,
50 times on the boosters and 10 times on the forests.
"""

import argparse
import json
import resource
import subprocess
import warnings

import numpy as np
from threadpoolctl import threadpool_limits

from common import adult, in_new_process, kept, machine, peak_megabytes, report, timed
from pellucid import registry
from workloads import untrained

ROWS = 10_000
MODELS = ("XGBoost", "LightGBM", "forest", "unpruned forest")
# Woodelf's time and memory grow quickly with the depth, so it runs in a process of its own, within these.
WOODELF_SECONDS = 120
WOODELF_BYTES = 8 * 2**30


def trained(name):
    X, y, _ = adult()
    model = untrained(name, y)
    if name == "unpruned forest":
        model.set_params(n_estimators=30)
    return kept(f"{name} on Adult", lambda: model.fit(X, y))


def ours(model, background, **options):
    explainer = registry.get("tree-shap")(model, progress=False, **options)
    explainer = explainer if background is None else explainer.fit(background)
    return lambda X: explainer.explain(X).values[..., 0]


def with_shap(model, background):
    import shap

    masker = None if background is None else shap.maskers.Independent(background, max_samples=len(background))
    explainer = shap.TreeExplainer(
        model, masker, feature_perturbation="tree_path_dependent" if masker is None else "interventional"
    )
    return lambda X: explainer.shap_values(X, check_additivity=False).reshape(*X.shape, -1)[..., -1]


def with_shapiq(model, background):
    import shapiq

    mode = "pathdependent" if background is None else "interventional"
    explainer = shapiq.TreeExplainer(
        model, mode=mode, reference_dataset=background, index="SV", max_order=1, class_index=1, backend="shapiq"
    )
    return lambda X: np.array([[values[(j,)] for j in range(X.shape[1])] for values in map(explainer.explain, X)])


def woodelf_seconds(name, size):
    import pandas as pd
    from woodelf.explainer import WoodelfExplainer

    resource.setrlimit(resource.RLIMIT_DATA, (WOODELF_BYTES, WOODELF_BYTES))
    train, _, test = adult()
    model = trained(name)
    background = pd.DataFrame(train[:size]) if size else None
    return timed(lambda: WoodelfExplainer(model, background).shap_values(pd.DataFrame(test[:ROWS]), verbose=False))[0]


def times_woodelf(name, size, our_seconds):
    try:
        return in_new_process(__file__, "--child", "woodelf", name, size, timeout=WOODELF_SECONDS) / our_seconds
    except subprocess.TimeoutExpired:
        return f"over {WOODELF_SECONDS / our_seconds:.0f}"
    except subprocess.CalledProcessError as error:
        return error.stderr.splitlines()[-1][:60]


def one_row(explain, X):
    explain(X[:1])
    return 1e3 * float(np.median([timed(lambda i=i: explain(X[i : i + 1]))[0] for i in range(15)]))


def compare(name, size, peers):
    """Our time includes reading the model and the check. A slow peer explains a second's worth of rows, scaled up."""
    (train, _, X), model = adult(), trained(name)
    X, background = X[:ROWS], train[:size] if size else None
    ours(model, background)(X[:1000])
    seconds, values = timed(lambda: ours(model, background)(X), 2)
    batch = {
        "model": name,
        "background": size,
        "ours, s": seconds,
        "two threads": timed(lambda: ours(model, background, n_jobs=2)(X), 2)[0],
    }
    single = {"model": name, "background": size, "ours, ms": one_row(ours(model, background, check=False), X)}
    single["checked"] = one_row(ours(model, background), X)
    for peer, build in peers.items():
        if size <= 100:
            setup, explain = timed(lambda build=build: build(model, background))
            single[peer] = one_row(explain, X)
            rows = int(np.clip(1500 / single[peer], 5, ROWS))
            theirs, found = timed(lambda explain=explain, rows=rows: explain(X[:rows]))
            batch[f"{peer}, times"] = (setup + theirs * ROWS / rows) / seconds
            batch[f"{peer}, gap"] = float(np.abs(found - values[:rows]).max())
    if peers:
        batch["Woodelf, times"] = times_woodelf(name, size, seconds)
    return batch, single


def child(part, *arguments):
    if part == "woodelf":
        return woodelf_seconds(arguments[0], int(arguments[1]))
    X, model = adult()[2], trained("XGBoost")
    X, before = np.resize(X, (10**6, X.shape[1])), peak_megabytes()
    seconds, values = timed(lambda: ours(model, None)(X))
    beyond = peak_megabytes() - before - values.nbytes / 2**20
    return {"1,000,000 rows, s": seconds, "MB beyond input and values (target: 1,000)": beyond}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=MODELS, choices=MODELS)
    parser.add_argument("--ours-only", action="store_true")
    parser.add_argument("--child", nargs="+", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.child:
        return print(json.dumps(child(*arguments.child)))
    peers = {} if arguments.ours_only else {"shap": with_shap, "shapiq": with_shapiq}
    cases = [(name, size) for size in (0, 100, ROWS) for name in arguments.models if size < ROWS or name in MODELS[:2]]
    for name in arguments.models:
        trained(name)
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        batches, singles = zip(*(compare(name, size, peers) for name, size in cases), strict=True)
    report(f"10,000 rows: our seconds, and how many times as long each peer takes ({machine()})", batches)
    report("One row, warm, in milliseconds", singles)
    if not arguments.ours_only:
        report(
            "XGBoost, path-dependent",
            [in_new_process(__file__, "--child", "million")],
        )


if __name__ == "__main__":
    main()
