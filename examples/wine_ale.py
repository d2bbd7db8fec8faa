"""What makes a red wine good, to a forest and to two networks? python examples/wine_ale.py winequality-red.csv"""

import sys
from pathlib import Path

import wine_models
from pellucid import registry

FEATURES = ["alcohol", "sulphates", "volatile acidity"]


def study(path):
    X, _, y, _ = wine_models.load(path)
    trainers = wine_models.forest, wine_models.torch_network, wine_models.keras_network
    return {train.__name__: registry.get("ale")(train(X, y)).explain(X, FEATURES) for train in trainers}


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    Path("output").mkdir(exist_ok=True)
    for name, result in study(sys.argv[1]).items():
        figure = result.plot()
        figure.suptitle(f"Accumulated local effects: {name.replace('_', ' ')}")
        figure.savefig(f"output/wine-ale-{name}.png", dpi=90)
        print(f"\n{name}\n{result}\nPicture: output/wine-ale-{name}.png")
