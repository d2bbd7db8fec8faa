"""Red wine, by every method that takes a table: python examples/wine_study.py winequality-red.csv"""

from pathlib import Path

import wine_models
from pellucid import registry
from usage import argument

FEATURES = ["alcohol", "sulphates", "volatile acidity"]


def study(path, training_steps=12_000):
    X, X_test, y, y_test = wine_models.load(path)
    forest, network, wines = wine_models.forest(X, y), wine_models.torch_network(X, y), X_test[:2]

    def run(name, adapter, *arguments, options=(), labels=None, **keywords):
        return name, registry.get(name)(adapter, **dict(options)).fit(X, labels).explain(*arguments, **keywords)

    # What do the models go by?
    yield run("permutation-importance", forest, X_test, y_test)
    yield run("pd-variance", forest, X)
    yield run("ale", forest, X, FEATURES)
    yield run("partial-dependence", forest, X, FEATURES)

    # Why this wine?
    yield run("tree-shap", forest, X_test)
    yield run("shap", forest, wines[:1])
    yield run("kernel-shap", forest, wines[:1], options={"background_size": 50, "budget": 256})
    yield run("integrated-gradients", network, wines, baseline=X.mean(), target="good")
    yield run("anchor-tabular", forest, wines)
    yield run("pertinent-positive", network, X_test[:5])
    yield run("similarity", network, wines, labels=y)

    # What would change the verdict?
    yield run("recourse", forest, wines, count=3)
    yield run("counterfactual-rl", forest, wines, count=2, options={"max_steps": training_steps})
    for name in ("counterfactual", "cem", "counterfactual-proto"):
        yield run(name, network, wines, probability=0.7)


if __name__ == "__main__":
    Path("output").mkdir(exist_ok=True)
    for name, result in study(argument(__doc__)):
        print(f"\n{result}")
        figure = result.plot(individual=30) if name == "partial-dependence" else result.plot()
        figure.savefig(f"output/{name}.png", dpi=80)
