"""Uses every method of one plugin, in an environment that holds only it and the core."""

import sys

import numpy as np

import pellucid
from pellucid import registry

rng = np.random.default_rng(0)


def try_global():
    X = rng.normal(size=(50, 2))
    for name in ("ale", "partial-dependence", "pd-variance"):
        yield registry.get(name)(lambda x: x[:, 0]).explain(X)
    yield registry.get("permutation-importance")(lambda x: x[:, 0]).explain(X, X[:, 0])


def try_dive():
    from torch import nn

    from pellucid_dive import audit

    model, images = nn.Sequential(nn.Flatten(), nn.Linear(64, 1)), rng.normal(size=(40, 8, 8))
    nn.init.constant_(model[1].weight, 0.5)
    result = registry.get("dive")(pellucid.adapt(model, returns="logits"), epochs=3, masks="spectral")
    result = result.fit(images).explain(images)
    yield from (result, audit(result, {"brightness": lambda x: x.mean((1, 2))}))


plugin, used = sys.argv[1], set()
for result in globals()[f"try_{plugin}"]():
    result.save("result.pellucid")
    pellucid.load("result.pellucid").plot().savefig("result.png")
    used.add(result.info.method)
assert "site-packages" in pellucid.__file__, pellucid.__file__
assert {str(entry) for entry in registry.list()} == used, registry.list()
print(f"{plugin} works alone")
