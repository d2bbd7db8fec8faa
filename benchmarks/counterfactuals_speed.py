"""Wachter's method, CEM and prototypes on the wine network, beside Alibi on one thread.

python benchmarks/counterfactuals_speed.py [--alibi PYTHON], where PYTHON is that of peer_counterfactuals.py

Targets: answers for 99% of the rows, and 95% with cem; 100 times Alibi's rows a second in a batch, and 10 times for one
row; no more distance and no more changed features than Alibi's.
"""

import argparse
import json

import numpy as np
import torch
from torch import nn

from common import from_peer, in_new_process, peak_megabytes, report, timed, wine_network
from pellucid import adapt, registry

PEER_ROWS = 20
MARGINS = {"counterfactual": 0, "cem": 0.2, "counterfactual-proto": 0}  # As Alibi is run.


def network(weights):
    model = nn.Sequential(nn.Linear(11, 32), nn.ReLU(), nn.Linear(32, 32), nn.ReLU(), nn.Linear(32, 2))
    for parameter, array in zip(model.parameters(), weights, strict=True):
        parameter.data = torch.tensor(array.T.copy(), dtype=torch.float32)
    return adapt(model, returns="logits")


def sizes(answers, rows):
    changes = np.abs(np.array(answers) - rows)
    return float(changes.sum(axis=1).mean()), float((changes > 1e-6).sum(axis=1).mean())


def study(name, adapter, train, test, alibi):
    explainer = registry.get(name)(adapter, stability=0, progress=False).fit(train)
    result = explainer.explain(test)
    answers = np.vstack([row.instances for row in result])
    line = {"method": name, "found, %": 100 * float(result.found.mean())}
    line["valid, %"] = 100 * float((adapter.labels(answers) != adapter.labels(test)[result.found]).mean())
    line["rows a second"] = 100 / timed(lambda: explainer.explain(test[:100]), 3)[0]
    line["one row, s"] = float(np.mean([timed(lambda i=i: explainer.explain(test[i : i + 1]))[0] for i in range(20)]))
    if alibi:
        seconds, theirs = zip(*from_peer(alibi, "peer_counterfactuals.py", name, PEER_ROWS), strict=True)
        ours = explainer.explain(test[:PEER_ROWS], margin=MARGINS[name])
        both = [i for i in range(PEER_ROWS) if theirs[i] is not None and ours.found[i]]
        line["Alibi, s a row"] = float(np.mean(seconds))
        line["times: batch"] = line["rows a second"] * line["Alibi, s a row"]
        line["one row"], line["rows compared"] = line["Alibi, s a row"] / line["one row, s"], len(both)
        line["L1"], line["changed"] = sizes([ours[i].instances[0] for i in both], test[both])
        line["Alibi's L1"], line["Alibi's changed"] = sizes([theirs[i] for i in both], test[both])
    return line


def linear_gap(train, test):
    """With no bounds, the optimum moves only the feature of the largest weight, to 1e-4 past the boundary."""
    weights = np.random.default_rng(0).normal(size=train.shape[1])
    result = registry.get("counterfactual")(adapt(lambda x: x @ weights, returns="logits")).explain(test.astype(float))
    optimum = (np.abs(test @ weights) + 1e-4) / np.abs(weights).max()
    return 100 * float((np.array([row.distances[0] for row in result]) / optimum - 1).max())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--alibi")
    parser.add_argument("--child", type=int, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    weights, train, test = wine_network()
    if arguments.child:
        explainer = registry.get("counterfactual")(network(weights), progress=False).fit(train)
        explainer.explain(np.resize(test, (arguments.child, 11)))
        raise SystemExit(print(json.dumps(peak_megabytes())))
    report("The wine network", [study(name, network(weights), train, test, arguments.alibi) for name in MARGINS])
    memory = {f"peak MB, {rows:,} rows": in_new_process(__file__, "--child", rows) for rows in (200, 5000)}
    report("counterfactual", [{"worst excess over a linear model's optimum, %": linear_gap(train, test)} | memory])
