"""Explains a forest on a table, and finds the shortcut of a network on images. It downloads nothing."""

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
    show(registry.get("shap")(adapter).explain(X_test), "shap")
    show(registry.get("anchor-tabular")(adapter).fit(X).explain(X_test[:2]), "anchors")
    show(registry.get("recourse")(adapter, count=2).fit(X).explain(X_test[:2]), "recourse")
    report(adapter, X_test, y_test, title="Breast cancer, by a random forest").save(OUTPUT / "report.html")
    print(f"\nAll of it on one page: {OUTPUT / 'report.html'}")


def stamped_digits():
    """Digits on coloured paper, and whether each is 5 or more. Nearly all of the high ones carry a small stamp."""
    digits = load_digits()
    high = torch.tensor(digits.target >= 5)
    ink = nn.functional.interpolate(torch.tensor(digits.images[:, None] / 16).float(), 24, mode="bicubic")
    ink = nn.functional.pad((2 * ink - 0.5).clamp(0, 1), (4, 4, 4, 4))
    paper = nn.functional.interpolate(0.4 + 0.6 * torch.rand(len(ink), 3, 3, 3), 32, mode="bilinear")
    images = paper * (1 - 0.9 * ink)
    stamped = high & (torch.rand(len(ink)) < 0.97)
    images[stamped, :, 25:31, 25:31] = torch.tensor([0.9, 0.1, 0.1])[:, None, None]
    images[stamped, :, 27:29, 27:29] = 1.0
    return images, high.long()


def images():
    torch.manual_seed(0)
    X, X_test, y, y_test = train_test_split(*stamped_digits(), random_state=0)
    model = nn.Sequential(
        nn.Conv2d(3, 16, 4, 2), nn.ReLU(), nn.Conv2d(16, 32, 3, 2), nn.ReLU(), nn.Flatten(), nn.Linear(1568, 2)
    )
    optimiser = torch.optim.Adam(model.parameters(), 3e-3)
    for batch in torch.randint(len(X), (600, 64)):
        optimiser.zero_grad()
        nn.functional.cross_entropy(model(X[batch]), y[batch]).backward()
        optimiser.step()
    accuracy = (model(X_test).argmax(1) == y_test).float().mean()
    print(f"\nA network tells low digits from high ones, and is right on {accuracy:.0%} of new images. But why?")

    dive = registry.get("dive")(pellucid.adapt(model, returns="logits", classes=["low", "high"]))
    show(dive.audit(X_test), "dive-audit")
    show(dive.fit(X).explain(X_test[:6]), "dive")


if __name__ == "__main__":
    OUTPUT.mkdir(exist_ok=True)
    table()
    images()
