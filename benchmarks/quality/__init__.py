"""Each module here is a benchmark of how right or how useful the answers are."""

import sys

from benchmarks.support.files import ROOT

sys.path.append(str(ROOT / "tests"))  # Some run the generators and judges of tests/claims at length.
