"""Integrated gradients and similarity, beside Captum and a plain loop.

python benchmarks/gradient_speed.py [accuracy] [speed] [memory] [similarity] [recall]
"""

import json
import subprocess
import sys

import numpy as np
import torch
from captum.attr import IntegratedGradients
from torch import nn

import pellucid
from common import machine, peak_megabytes, report, timed, wine
from image_sets import classifier, padded, trained
from pellucid import registry

IG, Similarity = registry.get("integrated-gradients"), registry.get("similarity")
RULES = {"gauss-legendre": "gausslegendre", **{f"riemann-{s}": f"riemann_{s}" for s in ("left", "middle", "right")}}


def wine_network():
    """A ReLU network on standardised wine, and its test rows."""
    X, X_test, y, _, _ = wine()
    X, X_test = (torch.tensor((part - X.mean(0)) / X.std(0), dtype=torch.float32) for part in (X, X_test))
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(11, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 2))
    optimiser = torch.optim.Adam(model.parameters(), 3e-3)
    for _ in range(200):
        optimiser.zero_grad()
        nn.functional.cross_entropy(model(X), torch.tensor(y)).backward()
        optimiser.step()
    return pellucid.adapt(model.eval(), returns="logits"), X_test


def digits(count):
    x, y = padded("mnist-30k.npz", "train")
    return classifier(x[:4000], y[:4000], 0, epochs=2), torch.tensor(x[:count]), y[:count]


def captum(adapter, X, steps, rule="gausslegendre", batch=None):
    with torch.no_grad():
        target = adapter.model(X).argmax(1)
    peer = IntegratedGradients(adapter.model)
    return peer.attribute(X, target=target, n_steps=steps, method=rule, internal_batch_size=batch).detach().numpy()


def ours(adapter, X, **options):
    return IG(adapter, progress=False, **options).explain(X).values[..., 0]


def errors(values, reference):
    values, reference = (array.reshape(len(array), -1) for array in (values, reference))
    return np.abs(values - reference).sum(1) / np.abs(reference).sum(1)


def accuracy():
    adapter, X = wine_network()
    gaps = {
        rule: np.abs(ours(adapter, X, rule=rule, steps=50) - captum(adapter, X, 50, name)).max()
        for rule, name in RULES.items()
    }
    report("Largest difference from Captum at 50 steps (target: 1e-5)", [{k: float(v) for k, v in gaps.items()}])
    reference = captum(adapter, X, 4000, "riemann_middle", 8000)
    rows = []
    for name, values in {"ours, default": ours(adapter, X), "Captum, default": captum(adapter, X, 50)}.items():
        error = 100 * errors(values, reference)
        rows.append({"": name, "mean, %": float(error.mean()), "worst row, %": float(error.max())})
    report("Relative L1 error against 4,000 steps, wine (target: 0.5%)", rows)


def speed():
    """Captum gets the fewest steps that reach our error, and the fastest of its rules and batch sizes."""
    rows = []
    small, cnn = wine_network(), digits(32)[:2]
    for name, (adapter, X) in {"wine": small, "wine, one row": (small[0], small[1][:1]), "MNIST CNN": cnn}.items():
        reference = ours(adapter, X, rule="riemann-middle", steps=4000)
        seconds, result = timed(lambda a=adapter, x=X: IG(a, progress=False).explain(x), 5)
        error, tries = errors(result.values[..., 0], reference).mean(), []
        for rule in ("gausslegendre", "riemann_middle"):
            steps = 16
            while errors(captum(adapter, X, steps, rule, 4096), reference).mean() > error and steps < 2000:
                steps = int(steps * 1.15)
            for batch in (None, 512, 4096, 16384) if name != "MNIST CNN" else (128, 512, 2048):
                batch = batch and max(batch, len(X))
                tries.append(
                    (timed(lambda a=adapter, x=X, s=steps, r=rule, b=batch: captum(a, x, s, r, b), 3)[0], steps, rule)
                )
        theirs, steps, rule = min(tries)
        figures = {"ours, s": seconds, "our mean steps": result.info["steps"].mean().item(), "Captum, s": theirs}
        rows.append(
            {"": name, "rows": len(X), "error, %": float(100 * error)}
            | figures
            | {"its steps": steps, "its rule": rule, "our share of its time": seconds / theirs}
        )
    report(f"At equal error (target: at most 1, and 0.5 on small networks; {machine()})", rows)


def child(*arguments):
    command = [sys.executable, __file__, "--child", *map(str, arguments)]
    return json.loads(subprocess.run(command, check=True, capture_output=True, text=True).stdout.splitlines()[-1])


def memory_of(rows, steps):
    adapter, X, _ = digits(int(rows))
    ours(adapter, X, steps=int(steps))
    return {"rows": rows, "steps": steps, "peak MB": peak_megabytes()}


def memory():
    report("Peak memory, MNIST CNN", [child("memory_of", *case) for case in ((20, 50), (20, 5000), (2000, 50))])


def one_at_a_time(model, X, y, queries):
    parameters = list(model.parameters())

    def gradient(x, label):
        loss = nn.functional.cross_entropy(model(x[None]), label[None])
        return nn.functional.normalize(
            torch.cat([g.flatten() for g in torch.autograd.grad(loss, parameters)]), dim=0, eps=1e-30
        )

    asked = torch.stack([gradient(x, label) for x, label in zip(queries, model(queries).argmax(1), strict=True)])
    return torch.stack([asked @ gradient(x, label) for x, label in zip(X, torch.tensor(y).long(), strict=True)]).T


def similarity_of(convolutions):
    adapter, X, y = digits(20000)
    if convolutions == "2":
        layers = nn.Conv2d(1, 8, 4, 2), nn.ReLU(), nn.Conv2d(8, 16, 3, 2), nn.ReLU(), nn.Flatten(), nn.Linear(784, 10)
        adapter = trained(nn.Sequential(*layers), X[:4000], y[:4000], epochs=2)
    seconds, result = timed(lambda: Similarity(adapter, progress=False).fit(X, y).explain(X[:10]), 3)
    peak = peak_megabytes()
    loop, scores = timed(lambda: one_at_a_time(adapter.model, X, y, X[:10]))
    gap = np.abs(scores.topk(5).values.numpy() - result.scores).max()
    figures = {"ours, s": seconds, "loop, s": loop, "times as fast": loop / seconds, "peak MB": peak}
    return (
        {"convolutions": convolutions, "parameters": adapter.parameter_count(None)}
        | figures
        | {"largest difference": float(gap)}
    )


def similarity():
    report(
        "20,000 digits, fit and 10 queries (targets: 10 times, 2,000 MB)", [child("similarity_of", n) for n in (2, 3)]
    )


def recall():
    adapter, X, y = digits(20000)
    queries, rows = padded("mnist-30k.npz", "test")[0][:100], []
    exact = Similarity(adapter, count=10, progress=False).fit(X, y).explain(queries).indices
    for size in (256, 1024, 4096):
        found = Similarity(adapter, count=10, projection=size, progress=False).fit(X, y).explain(queries).indices
        rows.append(
            {"projection": size, "recall": float(np.mean([np.isin(a, b) for a, b in zip(exact, found, strict=True)]))}
        )
    report("Recall of the 10 most similar of 20,000 digits, 100 queries", rows)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--child"]:
        print(json.dumps(globals()[sys.argv[2]](*sys.argv[3:])))
    else:
        for part in (accuracy, speed, memory, similarity, recall):
            if part.__name__ in sys.argv or len(sys.argv) == 1:
                part()
