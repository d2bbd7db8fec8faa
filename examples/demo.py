"""Explains a forest on a table and a network on images, with data that ships inside scikit-learn."""

from pathlib import Path

import torch
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import train_test_split
from torch import nn

import pellucid
from pellucid import registry
from pellucid_report import report

OUTPUT = Path("output")


def show(result, name):
    result.plot().savefig(OUTPUT / f"{name}.png", dpi=90)
    print(f"\n{result}\nPicture: {OUTPUT / name}.png")


def table():
    tumours = load_breast_cancer(as_frame=True)
    X, X_test, y, y_test = train_test_split(tumours.data, tumours.target_names[tumours.target], random_state=0)
    adapter = pellucid.adapt(RandomForestClassifier(random_state=0).fit(X, y))
    print(registry.list(adapter))

    importance = registry.get("permutation-importance")(adapter).explain(X_test, y_test)
    show(importance, "importance")
    strongest = sorted(X.columns, key=lambda name: -importance[name][0])[:3]
    show(registry.get("ale")(adapter).explain(X, strongest), "ale")
    show(registry.get("tree-shap")(adapter).explain(X_test), "tree-shap")
    show(registry.get("anchor-tabular")(adapter).fit(X).explain(X_test[:2]), "anchors")
    show(registry.get("recourse")(adapter, count=2).fit(X).explain(X_test[:2]), "recourse")
    report(adapter, X_test, y_test, title="Breast cancer, by a random forest").save(OUTPUT / "report.html")
    print(f"\nAll of it on one page: {OUTPUT / 'report.html'}")


def images():
    digits = load_digits()
    X, X_test, y, _ = train_test_split(digits.images[:, None].astype("float32") / 16, digits.target, random_state=0)
    torch.manual_seed(0)
    model = nn.Sequential(
        nn.Conv2d(1, 16, 3), nn.ReLU(), nn.Conv2d(16, 16, 3), nn.ReLU(), nn.Flatten(), nn.Linear(256, 10)
    )
    optimiser = torch.optim.Adam(model.parameters(), 3e-3)
    for batch in torch.randint(len(X), (500, 64)).numpy():
        optimiser.zero_grad()
        nn.functional.cross_entropy(model(torch.tensor(X[batch])), torch.tensor(y[batch])).backward()
        optimiser.step()

    adapter = pellucid.adapt(model, returns="logits")
    show(registry.get("dive")(adapter).fit(X).explain(X_test[:6]), "dive")


if __name__ == "__main__":
    OUTPUT.mkdir(exist_ok=True)
    table()
    images()
