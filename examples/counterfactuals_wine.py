"""The same questions to a PyTorch and a Keras network: python examples/counterfactuals_wine.py winequality-red.csv"""

import wine_models
from pellucid import registry
from usage import argument

X, X_test, y, _ = wine_models.load(argument(__doc__))
for train in (wine_models.torch_network, wine_models.keras_network):
    network = train(X, y)
    for name in ("counterfactual", "cem", "counterfactual-proto", "pertinent-positive"):
        print(f"\n{train.__name__}", registry.get(name)(network).fit(X).explain(X_test[:3]), sep="\n")
