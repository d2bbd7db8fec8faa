"""Uses every method of one plugin, in an environment that holds only it and the core."""

import sys

import numpy as np

import pellucid
from pellucid import registry

rng = np.random.default_rng(0)


class Squares(pellucid.NetworkAdapter):
    """The sum of w * x**2 at w = 1: a network without a framework."""

    def call(self, batch):
        return (batch**2).sum(axis=1)

    def pull_back(self, batch, cotangent):
        return 2 * batch * cotangent

    def parameter_count(self, layers):
        return 3

    def parameter_gradients(self, inputs, cotangent, layers):
        return [(inputs.arrays[0] ** 2 * cotangent(self.predict(inputs)), None)]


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


def try_ig():
    from pellucid_ig import faithfulness

    result = registry.get("integrated-gradients")(Squares(None)).explain(rng.normal(size=(5, 3)))
    assert faithfulness(result, Squares(None)).deletion_gain.min() > 0
    yield result


def try_shap():
    from pellucid.adapters.trees.form import Tree, Trees

    class Stump(pellucid.Adapter):
        capabilities = frozenset({"trees"})

        def call(self, batch):
            return batch[:, 0] > 0

        def trees(self, first=None):
            tree = Tree([1, -1, -1], [2, -1, -1], [0] * 3, [0] * 3, [0] * 3, [2, 1, 1], [0, 0, 1])
            return Trees.of([tree], 0, 2, lambda batch, columns: batch.T[columns], self.call, link="identity")

    X = rng.normal(size=(20, 2))
    yield registry.get("tree-shap")(Stump(None)).explain(X)
    yield registry.get("kernel-shap")(Stump(None), background_size=3).fit(X).explain(X)


def try_similarity():
    X = rng.normal(size=(20, 3))
    yield registry.get("similarity")(Squares(None)).fit(X, X[:, 0]).explain(X[:2], X[:2, 0])


plugin, used = sys.argv[1], set()
for result in globals()[f"try_{plugin}"]():
    result.save("result.pellucid")
    pellucid.load("result.pellucid").plot().savefig("result.png")
    used.add(result.info.method)
assert "site-packages" in pellucid.__file__, pellucid.__file__
assert {str(entry) for entry in registry.list()} == used, registry.list()
print(f"{plugin} works alone")
