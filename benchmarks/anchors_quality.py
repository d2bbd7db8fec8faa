"""Anchors beside Alibi's on one thread: whether rules hold, how wide they are, and how fast they come.

python benchmarks/anchors_quality.py [--alibi PYTHON], where PYTHON is that of an environment with alibi==0.9.6

Targets: a rule holds for 90% of the rows; 95% of the rules reach 0.95 again, and keep it on the test rows; coverage is
no less than Alibi's; a batch takes a tenth of Alibi's time on wine and a third on Adult, and one row no more than
Alibi's.
"""

import argparse
import json

import numpy as np
from threadpoolctl import threadpool_limits

from common import anchor_workload, from_peer, in_new_process, peak_megabytes, report, timed
from pellucid import adapt, registry

ROWS = 100


def study(name, alibi):
    model, train, test, categories = anchor_workload(name)
    explainer = registry.get("anchor-tabular")(model, progress=False).fit(train, categorical=categories)
    seconds, result = timed(lambda: explainer.explain(test[:ROWS]), 2)
    single = np.mean([timed(lambda i=i: explainer.explain(test[i : i + 1]))[0] for i in range(20)])
    again = np.array(
        [
            np.mean(model.predict(explainer.perturb(test[i : i + 1], anchor, 10_000)) == anchor.prediction)
            for i, anchor in enumerate(result)
        ]
    )
    labels, coverage = model.predict(test[ROWS:]), np.array([anchor.coverage for anchor in result])
    unseen = [labels[anchor.covers(test[ROWS:])] == anchor.prediction for anchor in result if anchor.holds]
    ours = {
        "s a row": seconds / ROWS,
        "s, one row": float(single),
        "samples a row": result.info.rows // ROWS,
        "hold, %": 100 * float(result.holds.mean()),
        "re-measured at 0.95, %": 100 * float((again[result.holds] >= 0.95).mean()),
        "worst": float(again[result.holds].min()),
        "precision on test rows": float(np.mean([hits.mean() for hits in unseen if len(hits)])),
        "conditions": float(np.mean([len(anchor.conditions) for anchor in result])),
        "coverage": float(coverage.mean()),
    }
    if not alibi:
        return [{"": name} | ours]
    times, precision, covered = np.array(from_peer(alibi, "peer_anchors.py", name, ROWS)).T
    sound, where = precision >= 0.97, "coverage where Alibi re-measures at 0.97"
    theirs = {"s a row": float(times.mean()), "s, one row": float(times[:20].mean()), "coverage": float(covered.mean())}
    theirs |= {"re-measured at 0.95, %": 100 * float((precision >= 0.95).mean()), "worst": float(precision.min())}
    return [
        {"": name} | ours | {where: float(coverage[sound].mean()), "times as fast": float(times.sum() / seconds)},
        {"": f"{name}, Alibi"} | theirs | {where: float(covered[sound].mean())},
    ]


def memory(kind):
    if kind == "text":
        texts = [" ".join(f"w{i}" for i in range(5000))] * 8
        model = adapt(lambda batch: [" w7 " in text for text in batch], returns="labels")
        registry.get("anchor-text")(model, progress=False).explain(texts)
    else:
        images = np.random.default_rng(0).random((2, 1024, 1024, 3), np.float32)
        model = adapt(lambda batch: batch[:, :50, :50].std(axis=(1, 2, 3)) > 0.2, returns="labels")
        registry.get("anchor-image")(model, progress=False).explain(images)
    return peak_megabytes()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--alibi")
    parser.add_argument("--child", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.child:
        raise SystemExit(print(json.dumps(memory(arguments.child))))
    with threadpool_limits(1):
        report(f"{ROWS} rows, threshold 0.95", [*study("wine", arguments.alibi), *study("adult", arguments.alibi)])
    sizes = {"text": "8 texts of 5,000 words", "image": "2 images of 1,024 × 1,024"}
    report("Peak memory, MB", [{size: in_new_process(__file__, "--child", kind) for kind, size in sizes.items()}])
