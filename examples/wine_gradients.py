"""Why is this wine good, and which wines is it like? python examples/wine_gradients.py winequality-red.csv"""

from pathlib import Path

import wine_models
from pellucid import registry
from usage import argument

X, X_test, y, _ = wine_models.load(argument(__doc__))
Path("output").mkdir(exist_ok=True)
for train in (wine_models.torch_network, wine_models.keras_network):
    adapter = train(X, y)
    # A wine of all zeros does not exist, so the paths start at the average one.
    attribution = registry.get("integrated-gradients")(adapter).explain(X_test[:2], baseline=X.mean(), target="good")
    neighbours = registry.get("similarity")(adapter, count=3).fit(X, y).explain(X_test[:2])
    print(f"\n{train.__name__}", attribution, neighbours, sep="\n")
    attribution.plot().savefig(f"output/wine-ig-{train.__name__}.png", dpi=90)
    neighbours.plot().savefig(f"output/wine-similar-{train.__name__}.png", dpi=90)
