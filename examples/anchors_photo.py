"""Which regions are enough for ResNet-50? python examples/anchors_photo.py [PHOTO]"""

import sys
from pathlib import Path

import resnet
from pellucid import registry

photo = resnet.prepared(sys.argv[1] if len(sys.argv) > 1 else None, 160)
# The photo is standardised, so 0 is grey. ResNet still sees much in the segments' own mean colours.
print(result := registry.get("anchor-image")(resnet.load(), background=0, max_seconds=400).explain(photo))
Path("output").mkdir(exist_ok=True)
result.plot().savefig("output/anchor-image.png", dpi=90)
