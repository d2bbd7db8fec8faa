"""The data, the models and the timing of the survey, for us and for the peers.

The tables are Fashion-MNIST's pictures, averaged down to 16 or 196 numbers. No method was tuned to them.
"""

import functools
import time
import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.support import perceptrons
from benchmarks.support.files import data, kept
from benchmarks.support.timing import timed

WIDTHS = {"narrow": 4, "wide": 14}  # The side of the averaged picture.
SIZES = (1, 100, 10_000)
TRAINING_ROWS = 2000
BACKGROUND_ROWS = 20  # For Kernel SHAP.
CURVES = 8  # Partial dependence is drawn for so many features.
_TOPS = (0, 2, 4, 6)  # The classes of shirts, pullovers and coats.
_LADDER = (1, 10, 100, 1000, 10_000)
_PATIENCE = 1.5  # Seconds. Work that would take much longer is not run, but scaled up.


class Case(NamedTuple):
    width: str
    interface: str


def tables(*interfaces):
    return [Case(width, interface) for width in WIDTHS for interface in interfaces]


@functools.cache
def pictures():
    """The training pictures and their labels, and then the others."""
    with np.load(data("fashion-mnist-12k.npz")) as file:
        images = np.concatenate([file["x_test"], file["x_train"]]).astype(np.float32) / 255
        labels = np.isin(np.concatenate([file["y_test"], file["y_train"]]), _TOPS).astype(int)
    return images[:TRAINING_ROWS], labels[:TRAINING_ROWS], images[TRAINING_ROWS:], labels[TRAINING_ROWS:]


def rows(case):
    """As `pictures`, in the form of the case's interface."""

    def averaged(images):
        side = WIDTHS[case.width]
        array = images.reshape(len(images), side, 28 // side, side, 28 // side).mean(axis=(2, 4))
        array = array.reshape(len(images), -1)
        names = [f"c{column}" for column in range(array.shape[1])]
        if case.interface == "polars":
            import polars

            return polars.DataFrame(array, names)
        return array if case.interface == "array" else pd.DataFrame(array, columns=names)

    train, y, test, y_test = pictures()
    return averaged(train), y, averaged(test), y_test


def booster(case):
    """A default LightGBM, which a pipeline puts behind a scaler."""

    def train():
        import lightgbm
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import StandardScaler

        model = lightgbm.LGBMClassifier(n_jobs=1, verbose=-1, random_state=0)
        model = make_pipeline(StandardScaler(), model) if case.interface == "pipeline" else model
        return model.fit(*rows(case)[:2])

    return kept(f"survey booster {case.width} {case.interface}", train)


def perceptron(width):
    """Its weights, for any framework."""

    def train():
        return perceptrons.trained_weights(*rows(Case(width, "array"))[:2], epochs=60)

    return kept(f"survey perceptron {width}", train)


def torch_perceptron(width):
    return perceptrons.in_torch(perceptron(width))


def convolutional():
    def train():
        from benchmarks.support.images.image_sets import classifier

        images, labels, _, _ = pictures()
        return classifier(padded(images), labels, seed=0, epochs=3).model

    return kept("survey network", train)


def padded(images):
    return np.pad(images, [(0, 0), (2, 2), (2, 2)])[:, None]


def picture_model():
    """A function from (pictures, 28, 28, 3) to probabilities, which needs no framework."""
    from sklearn.linear_model import LogisticRegression

    images, labels, _, _ = pictures()
    model = kept("survey pixels", lambda: LogisticRegression().fit(images.reshape(len(images), -1), labels))
    return lambda batch: model.predict_proba(np.asarray(batch)[..., 0].reshape(len(batch), -1))


def coloured_pictures():
    return pictures()[2][..., None].repeat(3, axis=3)


def reviews():
    """A model of words, and some texts."""
    from sklearn.feature_extraction.text import CountVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline

    frame = pd.read_csv(data("rt-polarity.tsv"), sep="\t").sample(frac=1, random_state=0)
    untrained = make_pipeline(CountVectorizer(), LogisticRegression())
    return kept("survey words", lambda: untrained.fit(frame["text"], frame["label"])), frame["text"].tolist()


def by_size(explain, fewest, is_peer):
    """For each size, the seconds of `explain(rows)` for a slice of that many, and whether they are scaled up."""
    measured = {}
    for size in (size for size in _LADDER if size >= fewest):
        started = time.perf_counter()
        runs = []
        while len(runs) < 5 and time.perf_counter() - started < _PATIENCE / 3:
            first = len(runs) if size == 1 else 0
            runs.append(timed(functools.partial(explain, slice(first, first + size)))[0])
        measured[size] = float(np.median(runs))
        has_slope = size == 1 or len(measured) > 1
        if has_slope and measured[size] > _PATIENCE / (1 if size == 1 else 3):
            break
    (smaller, less), (larger, more) = [(0, 0), *measured.items()][-2:]
    slope = max(0, more - less) / (larger - smaller) if is_peer else more / larger
    return {
        size: (measured.get(size, more + slope * (size - larger)), size not in measured)
        for size in SIZES
        if size >= fewest
    }


def timings(prepare, cases, fewest, *, first_call_only, is_peer):
    """Lines of width, interface, rows, seconds, and whether these are scaled up.

    `prepare` gives a case's `explain`, which takes `fewest` rows or more. In scaling a time up, only a peer is granted
    fixed costs, so that the doubt goes against us.
    """
    warnings.simplefilter("ignore")
    lines = []
    for case in cases:
        explain = prepare(case)
        explain(slice(0, fewest))
        if not lines:
            lines.append([case.width, "first call", fewest, time.process_time(), False])
            if first_call_only:
                break
            if not is_peer:
                by_size(explain, fewest, is_peer)  # More rows may load more compiled code.
        lines += [[*case, size, *figures] for size, figures in by_size(explain, fewest, is_peer).items()]
    return lines
