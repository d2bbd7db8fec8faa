"""What both suites are made of."""

import pickle
import random
import sys
from collections.abc import Callable, Collection
from typing import Any

import joblib
import numpy as np

from pellucid.data import batches
from pellucid.errors import OptionError, PellucidError
from pellucid.toolkit.differences import first_difference
from pellucid.toolkit.messages import describe_error, suggestion


def run_all(subject: str, suite: Any, skip: Collection[str]) -> None:
    """Call each of the suite's `check_` methods, in the order of their definition."""
    checks = {name.removeprefix("check_"): name for name in vars(type(suite)) if name.startswith("check_")}
    if isinstance(skip, str):
        skip = [skip]
    for name in skip:
        if name not in checks:
            raise OptionError(f"There is no check {name!r} to skip. {suggestion(name, checks)}")
    failures = []
    cause = None
    for name in (name for name in checks if name not in skip):
        try:
            getattr(suite, checks[name])()
        except Exception as error:
            failures.append(f"- {name}: {error if isinstance(error, AssertionError) else describe_error(error)}")
            cause = cause or error
    if failures:
        raise AssertionError("\n".join([f"{subject} fails these checks:", *failures])) from cause


def expect(condition: Any, message: str) -> None:
    if not condition:
        raise AssertionError(message)


def expect_same(a: Any, b: Any, tolerance: float, message: str) -> None:
    place = first_difference(a, b, tolerance, "value")
    expect(place is None, f"{message} (at {place})")


def expect_refusal(action: Callable[[], Any], what: str) -> None:
    try:
        action()
    except PellucidError:
        return
    except Exception as error:
        raise AssertionError(f"{what} must raise a PellucidError, not {describe_error(error)}") from error
    raise AssertionError(f"{what} must be refused")


def random_state() -> bytes:
    """Of the global generators."""
    torch = sys.modules.get("torch")
    states = random.getstate(), np.random.get_state(), torch and torch.get_rng_state().tolist()  # noqa: NPY002
    return pickle.dumps(states)


def fingerprint(model: Any) -> str | None:
    """A hash of the model's whole state, if it has a steady one."""
    if batches.is_a(model, "keras", "Model"):  # Its pickle holds the time of day.
        model = model.get_weights()
    try:
        first = joblib.hash(model)
        second = joblib.hash(model)
    except Exception:  # Pickling fails in many ways, and a model need not support it.
        return None
    return first if first == second else None
