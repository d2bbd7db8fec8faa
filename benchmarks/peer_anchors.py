"""Alibi's side of anchors_quality.py, for an environment with alibi==0.9.6: python peer_anchors.py wine|adult ROWS"""

import json
import sys

import numpy as np
from alibi.explainers import AnchorTabular
from alibi.explainers.anchors.anchor_base import AnchorBaseBeam

from common import anchor_workload, timed

model, train, test, categories = anchor_workload(sys.argv[1])
levels = {column: [str(code) for code in range(int(train[:, column].max()) + 1)] for column in categories}
explainer = AnchorTabular(model.predict, [f"x{i}" for i in range(train.shape[1])], levels, seed=0).fit(train)
sampler, winners, describe = explainer.samplers[0], [], AnchorBaseBeam.get_anchor_metadata


def noting(self, rule, *arguments, **keywords):
    """The explanation lacks the rule in the form that the sampler takes."""
    winners.append(tuple(rule))
    return describe(self, rule, *arguments, **keywords)


AnchorBaseBeam.get_anchor_metadata, lines = noting, []
for row in test[: int(sys.argv[2])]:
    winners[:] = [()]
    seconds, _ = timed(lambda row=row: explainer.explain(row, threshold=0.95))
    fresh = np.vstack([sampler.perturbation(winners[-1], 100)[0] for _ in range(100)])
    covered = np.ones(len(train), bool)
    for rows in sampler.get_features_index(winners[-1])[1].values():
        covered &= np.isin(np.arange(len(train)), rows)
    lines.append([seconds, np.mean(model.predict(fresh) == model.predict(row[None])), covered.mean()])
print(json.dumps(lines))
