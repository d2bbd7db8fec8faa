"""Uses every method of one plugin, in an environment that holds only it and the core."""

import subprocess
import sys
from pathlib import Path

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


def try_anchors():
    X = rng.normal(size=(50, 2))
    for name, function, data in (
        ("anchor-tabular", lambda x: x[:, 0] > 0, X),
        ("anchor-text", lambda texts: ["good" in text for text in texts], ["a good film"]),
        ("anchor-image", lambda x: x[:, 0, 0] > x[:, 0, 1], rng.normal(size=(1, 16, 16))),
    ):
        yield registry.get(name)(pellucid.adapt(function, returns="labels")).fit(data).explain(data[:1])


def try_counterfactuals():
    X, adapter = rng.normal(size=(50, 2)), pellucid.adapt(lambda x: x[:, 0], returns="logits")
    for entry in registry.list():
        options = {"max_steps": 20} if entry.name == "counterfactual-rl" else {}
        yield registry.get(entry.name)(adapter, **options).fit(X).explain(X[:2])


def page():
    """The report on a model file and a workbook, from the command line."""
    import pandas as pd
    import skops.io
    from sklearn.linear_model import LinearRegression

    data = pd.DataFrame(rng.normal(size=(50, 3)), columns=["a", "b", "y"])
    skops.io.dump(LinearRegression().fit(data[["a", "b"]], data["y"]), "model.skops")
    data.to_excel("data.xlsx", index=False)
    subprocess.run([Path(sys.executable).with_name("pellucid"), "report", "model.skops", "data.xlsx", "-q"], check=True)
    return Path("report.html").read_text()


def try_report():
    assert "pellucid-shap, which is not installed" in page()
    return ()


def try_outsider():
    assert "How far does the prediction spread" in page()
    yield registry.get("spread")(lambda x: x[:, 0]).explain(rng.normal(size=(20, 2)))
    yield registry.get("misses")(lambda x: x[:, 0]).explain(rng.normal(size=(20, 2)), np.zeros(20))


def try_dive():
    from torch import nn

    from pellucid_dive import audit

    model, images = nn.Sequential(nn.Flatten(), nn.Linear(64, 1)), rng.normal(size=(40, 8, 8))
    nn.init.constant_(model[1].weight, 0.5)
    result = registry.get("dive")(pellucid.adapt(model, returns="logits"), epochs=3, masks="spectral")
    result = result.fit(images).explain(images)
    yield from (result, audit(result, {"brightness": lambda x: x.mean((1, 2))}))
    yield (
        registry.get("progressive-exaggeration")(pellucid.adapt(model, returns="logits"), epochs=1)
        .fit(images)
        .walk(images)
    )
    network = nn.Sequential(nn.Conv2d(1, 4, 3), nn.ReLU(), nn.Flatten(), nn.Linear(144, 2))
    yield registry.get("concepts")(pellucid.adapt(network, returns="logits")).explain(images[:, None])


def try_ig():
    from pellucid_ig import faithfulness

    result = registry.get("integrated-gradients")(Squares(None)).explain(rng.normal(size=(5, 3)))
    assert faithfulness(result, Squares(None)).deletion_gain.min() > 0
    yield result

    class Pixels(Squares):
        """Its one layer is the image itself."""

        def layers(self):
            return {"pixels": None}

        def call(self, batch):
            return (batch**2).sum(axis=(1, 2, 3))

        def pull_back(self, batch, cotangent):
            return 2 * batch * cotangent[..., None, None]

    yield registry.get("grad-cam")(Pixels(None), layer="pixels").explain(rng.normal(size=(2, 3, 8, 8)))


def try_shap():
    from pellucid.adapters import Tree, Trees

    class Stump(pellucid.Adapter):
        def call(self, batch):
            return batch[:, 0] > 0

        def trees(self, first=None):
            tree = Tree([1, -1, -1], [2, -1, -1], [0] * 3, [0] * 3, [0] * 3, [2, 1, 1], [0, 0, 1])
            return Trees.of([tree], 0, 2, None, self.call, link="identity")

    X = rng.normal(size=(20, 2))
    yield registry.get("tree-shap")(Stump(None)).explain(X)
    yield registry.get("kernel-shap")(Stump(None), background_size=3).fit(X).explain(X)
    yield registry.get("shap")(lambda texts: list(map(len, texts))).explain(["a good film"])
    yield registry.get("shap")(lambda x: x.sum(axis=(1, 2))).explain(rng.normal(size=(1, 8, 8)))
    yield registry.get("shap")(Stump(None)).explain(X)
    yield registry.get("shap")(lambda x: x.prod(axis=1)).fit(X).explain(X[:2])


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
