"""Which words decide a film review, for two models? python examples/anchors_text.py rt-polarity.tsv"""

from pathlib import Path

import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from transformers import pipeline

from pellucid import registry
from usage import argument

known = pd.read_csv(argument(__doc__), sep="\t")  # Pang and Lee (2005)
counts = make_pipeline(TfidfVectorizer(), LogisticRegression())
counts.fit(known["text"], known["label"].map({0: "negative", 1: "positive"}))
bert = pipeline("text-classification", "distilbert-base-uncased-finetuned-sst-2-english")
reviews = ["A warm, funny and beautifully acted film.", "The plot isn't bad, but the dialogue is painfully dull."]

print(registry.get("anchor-text")(counts).explain(reviews))
print(registry.get("anchor-text")(counts, replace="language-model").explain(reviews[:1]))
print(result := registry.get("anchor-text")(bert).explain(reviews))
Path("output").mkdir(exist_ok=True)
result.plot().savefig("output/anchor-text.png", dpi=90)
