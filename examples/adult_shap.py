"""What raises the odds of a high income? python examples/adult_shap.py adult.csv.gz"""

import sys
from pathlib import Path

import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from pellucid import registry

if len(sys.argv) != 2:
    sys.exit(__doc__)
people = pd.read_csv(sys.argv[1])
X, y = people.drop(columns=["income", "split", "fnlwgt"]), people["income"]
hot = OneHotEncoder(sparse_output=False), make_column_selector(dtype_exclude="number")
model = make_pipeline(
    make_column_transformer(hot, remainder="passthrough"), HistGradientBoostingClassifier(random_state=0)
).fit(X, y)

exact = registry.get("tree-shap")(model, interactions=True).explain(X[:2000])
sampled = registry.get("kernel-shap")(model, background_size=30, budget=256).fit(X).explain(X[:2])
print(exact, sampled, sep="\n")
Path("output").mkdir(exist_ok=True)
for kind in ("beeswarm", "importance", "interactions"):
    exact.plot(kind=kind).savefig(f"output/shap-{kind}.png", dpi=90)
exact.plot(kind="dependence", feature="age").savefig("output/shap-dependence.png", dpi=90)
sampled.plot().savefig("output/shap-waterfall.png", dpi=90)
