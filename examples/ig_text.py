"""Which words make DistilBERT like a film? python examples/ig_text.py [REVIEW ...]"""

import sys
from pathlib import Path

from transformers import pipeline

import pellucid
from pellucid import registry
from pellucid_ig import faithfulness

reviews = sys.argv[1:] or [
    "A warm, funny and beautifully acted film.",
    "The plot isn't bad, but the dialogue is painfully dull.",
]
adapter = pellucid.adapt(pipeline("text-classification", "distilbert-base-uncased-finetuned-sst-2-english"))
result = registry.get("integrated-gradients")(adapter).explain(reviews, target="POSITIVE")
print(result, faithfulness(result, adapter), sep="\n")
Path("output").mkdir(exist_ok=True)
result.plot().savefig("output/ig-text.png", dpi=90)
