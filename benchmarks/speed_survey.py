"""Every method through each interface, on 1, 100 and 10,000 rows, beside its fastest peer. The worst ratios come first.

python benchmarks/speed_survey.py [METHOD ...] [--shap PYTHON] [--alibi PYTHON] [--dice PYTHON] [--same-peers]

Each PYTHON is that of an environment with the peer and lightgbm. All run on one thread. A peer that cannot take an
interface gets the nearest that it can. "~" marks a ratio of which a side was scaled up from fewer rows.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import joblib
import numpy as np

import survey_ours
import survey_work as work
from common import ONE_THREAD, OUTPUT, from_peer, machine, remembered, report, timed

PEERS = {
    "shap": ("tree-shap", "shap", "kernel-shap"),
    "scikit-learn": ("partial-dependence", "pd-variance", "permutation-importance"),
    "Captum": ("integrated-gradients", "grad-cam"),
    "DiCE": ("recourse",),
    "Alibi": (
        *("ale", "anchor-tabular", "anchor-image", "anchor-text", "similarity"),
        *("counterfactual", "cem", "counterfactual-proto", "pertinent-positive"),
    ),
}
PEER_OF = {method: peer for peer, methods in PEERS.items() for method in methods}
NEAREST = {"command line": ["first call"], "polars": ["pandas", "array"], "pandas": ["array"], "array": ["pandas"]}


def times(python, script, method):
    """Lines of width, interface, rows, seconds, and whether these are scaled up. The first run trains the models."""
    lines = from_peer(python, script, method)
    lines[:1] = from_peer(python, script, method, "first")
    return lines


def command_line(method):
    """A line for the whole command, on the narrow table as a CSV file."""
    case = work.Case("narrow", "pandas")
    train, y, test, y_test = work.rows(case)
    fitted_rows, options = survey_ours.SETTINGS[method]
    rows = survey_ours.METHODS[method][2]
    is_network = method in survey_ours.ON_NETWORKS
    with tempfile.TemporaryDirectory() as folder:
        joblib.dump(work.torch_perceptron(case.width) if is_network else work.booster(case), f"{folder}/model.joblib")
        train.assign(y=y)[:fitted_rows].to_csv(f"{folder}/train.csv", index=False)
        test.assign(y=y_test)[:rows].to_csv(f"{folder}/test.csv", index=False)
        command = [Path(sys.executable).with_name("pellucid"), "explain", method, "model.joblib", "test.csv"]
        command += ["--trust", "--label", "y", *(f"--option={name}={value}" for name, value in options.items())]
        command += [f"--argument={name}={value}" for name, value in survey_ours.arguments_of(method).items()]
        if fitted_rows:
            command += ["--fit", "train.csv"]
        if is_network:
            command += ["--returns", "logits"]
        seconds, _ = timed(lambda: subprocess.run(command, check=True, capture_output=True, cwd=folder, env=ONE_THREAD))
    return [case.width, "command line", rows, seconds, False]


def compared(method, python, same_peers):
    ours = times(sys.executable, "survey_ours.py", method)
    if method in survey_ours.SETTINGS:
        ours.append(command_line(method))
    name = f"survey-{method}"
    if not same_peers:
        (OUTPUT / f"{name}.json").unlink(missing_ok=True)
    lines = remembered(name, lambda: times(python, "survey_peers.py", method)) if python else []
    theirs = {(width, interface, rows): figures for width, interface, rows, *figures in lines}
    for width, interface, rows, seconds, is_scaled in ours:
        line = {"method": method, "data": width, "interface": interface, "rows": rows, "ours, s": seconds}
        keys = [(width, form, rows) for form in (interface, *NEAREST.get(interface, ()))]
        if found := [theirs[key] for key in keys if key in theirs]:
            peer_seconds, peer_is_scaled = found[0]
            line |= {"peer": PEER_OF[method], "peer, s": peer_seconds, "times as fast": peer_seconds / seconds}
            is_scaled |= peer_is_scaled
        yield line | {"": "~" * is_scaled}


def summary(method, lines):
    """The range of a method's ratios at each size."""
    columns = {"method": method, "peer": PEER_OF[method]}
    for line in lines:
        is_warm = line["interface"] not in ("first call", "command line")
        columns.setdefault(f"rows: {line['rows']:,}" if is_warm else line["interface"], []).append(
            line["times as fast"]
        )
    return {
        name: " to ".join(dict.fromkeys(f"{float(f'{ratio:.2g}'):,.10g}" for ratio in (min(ratios), max(ratios))))
        if isinstance(ratios, list)
        else ratios
        for name, ratios in columns.items()
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", nargs="*", default=list(survey_ours.METHODS))
    parser.add_argument("--shap", default=sys.executable)
    parser.add_argument("--alibi")
    parser.add_argument("--dice")
    parser.add_argument("--same-peers", action="store_true", help="take the peers' times from the last run")
    arguments = parser.parse_args()
    pythons = {"shap": arguments.shap, "Alibi": arguments.alibi, "DiCE": arguments.dice, None: None}
    lines = []
    for method in arguments.methods:
        print(method, file=sys.stderr, flush=True)
        lines += compared(method, pythons.get(PEER_OF.get(method), sys.executable), arguments.same_peers)
    report(machine(), sorted(lines, key=lambda line: line.get("times as fast", np.inf)))
    with_peer = [line for line in lines if "peer" in line]
    methods = dict.fromkeys(line["method"] for line in with_peer)
    by_method = [summary(method, [line for line in with_peer if line["method"] == method]) for method in methods]
    if by_method:
        report("Times as fast, over the interfaces and widths", by_method)


if __name__ == "__main__":
    main()
