import os
import random
import sys
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from hypothesis import settings

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
matplotlib.use("Agg")
settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

DATA = Path(os.environ.get("PELLUCID_DATA", Path(__file__).parents[2] / "shared" / "data"))


@pytest.fixture(scope="session")
def real_data():
    """The path of a public data set that is not part of the repository."""

    def find(name):
        if not (DATA / name).exists():
            stop = pytest.fail if os.environ.get("CI") else pytest.skip
            stop(f"{name} is not in {DATA}; set PELLUCID_DATA to the folder that holds it")
        return DATA / name

    return find


@pytest.fixture(autouse=True)
def seeded(request):
    """A test draws the same numbers whichever tests ran before it."""
    random.seed(0)  # Keras takes its seeds from here.
    np.random.seed(0)  # noqa: NPY002 - and scikit-learn from here.
    if torch := sys.modules.get("torch"):
        torch.manual_seed(0)
    if rng := getattr(request.module, "rng", None):
        rng.bit_generator.state = np.random.default_rng(2).bit_generator.state


@pytest.fixture(autouse=True)
def close_figures():
    yield
    import matplotlib.pyplot as plt

    plt.close("all")
