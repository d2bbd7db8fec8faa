"""Every method through each interface, on 1, 100 and 10,000 rows, beside its fastest peer.

Each PYTHON is that of an environment with the peer and lightgbm. All run on one thread. A peer that cannot take an
interface gets the nearest that it can. The worst ratios come first, and "~" marks one of which a side was scaled up
from fewer rows.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import click
import joblib
import numpy as np

from benchmarks.peers import survey as peers
from benchmarks.runner import Benchmark, Details, Table, options
from benchmarks.runner.cells import span
from benchmarks.support.files import output, remembered
from benchmarks.support.processes import ONE_THREAD, on_one_thread
from benchmarks.support.survey import ours, workloads as work
from benchmarks.support.timing import timed

benchmark = Benchmark(
    tables=["survey"],
    options=[
        options.ONLY,
        options.OURS_ONLY,
        click.Option(["--shap"], metavar="PYTHON", default=sys.executable, help="That of an environment with shap."),
        options.ALIBI,
        options.DICE,
        click.Option(["--same-peers"], is_flag=True, help="Take the peers' times from the last run."),
    ],
)

PEERS = {
    "`shap`": ("tree-shap", "shap", "kernel-shap"),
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
COLD = "first call", "command line"
SIZE_HEADINGS = {size: "1 row" if size == 1 else f"{size:,} rows" for size in work.SIZES}


def timings(python, side, method):
    """The first process trains the models, so a second one times the first call."""
    lines = on_one_thread(python, side.timings, method, False)
    lines[:1] = on_one_thread(python, side.timings, method, True)
    return lines


def command_line(method):
    """A line for the whole command, on the narrow table as a CSV file."""
    case = work.Case("narrow", "pandas")
    train, y, test, y_test = work.rows(case)
    fitted_rows, options = ours.SETTINGS[method]
    rows = ours.METHODS[method][2]
    is_network = method in ours.ON_NETWORKS
    with tempfile.TemporaryDirectory() as folder:
        joblib.dump(work.torch_perceptron(case.width) if is_network else work.booster(case), f"{folder}/model.joblib")
        train.assign(y=y)[:fitted_rows].to_csv(f"{folder}/train.csv", index=False)
        test.assign(y=y_test)[:rows].to_csv(f"{folder}/test.csv", index=False)
        command = [Path(sys.executable).with_name("pellucid"), "explain", method, "model.joblib", "test.csv"]
        command += ["--trust", "--label", "y", *(f"--option={name}={value}" for name, value in options.items())]
        command += [f"--argument={name}={value}" for name, value in ours.arguments_of(method).items()]
        if fitted_rows:
            command += ["--fit", "train.csv"]
        if is_network:
            command += ["--returns", "logits"]
        environment = os.environ | ONE_THREAD
        seconds, _ = timed(
            lambda: subprocess.run(command, check=True, capture_output=True, cwd=folder, env=environment)
        )
    return [case.width, "command line", rows, seconds, False]


def compared(method, python, same_peers):
    """A line for each of our timings. `python` is that of the peer, if it has been named."""
    our_timings = timings(sys.executable, ours, method)
    if method in ours.SETTINGS:
        our_timings.append(command_line(method))
    name = f"survey-{method}"
    if python and not same_peers:
        output(f"{name}.json").unlink(missing_ok=True)
    their_timings = remembered(name, lambda: timings(python, peers, method)) if python else []
    theirs = {(width, interface, rows): figures for width, interface, rows, *figures in their_timings}
    for width, interface, rows, seconds, is_scaled in our_timings:
        line = {"method": method, "data": width, "interface": interface, "rows": rows, "ours, s": seconds}
        keys = [(width, form, rows) for form in (interface, *NEAREST.get(interface, ()))]
        if found := [theirs[key] for key in keys if key in theirs]:
            peer_seconds, peer_is_scaled = found[0]
            line |= {"peer": PEER_OF[method], "peer, s": peer_seconds, "times as fast": peer_seconds / seconds}
            is_scaled |= peer_is_scaled
        yield line | {"": "~" * is_scaled}


def summary(method, lines):
    """The range of a method's ratios at each size."""
    ratios = {heading: [] for heading in (*SIZE_HEADINGS.values(), *COLD)}
    for line in lines:
        heading = line["interface"] if line["interface"] in COLD else SIZE_HEADINGS[line["rows"]]
        ratios[heading].append(line["times as fast"])
    spans = {heading: span(values) if values else None for heading, values in ratios.items()}
    return {"method": f"`{method}`", "peer": PEER_OF[method]} | spans


@benchmark.part
def methods(only, ours_only, shap, alibi, dice, same_peers):
    pythons = {"`shap`": shap, "Alibi": alibi, "DiCE": dice, "scikit-learn": sys.executable, "Captum": sys.executable}
    lines, summaries = [], []
    for method in options.chosen(ours.METHODS, only):
        print(method, file=sys.stderr, flush=True)
        python = None if ours_only else pythons.get(PEER_OF.get(method))
        found = list(compared(method, python, same_peers))
        lines += found
        if with_peer := [line for line in found if "peer" in line]:
            summaries.append(summary(method, with_peer))
    yield Details("Every timing", sorted(lines, key=lambda line: line.get("times as fast", np.inf)))
    if summaries:
        yield Table("survey", summaries)
