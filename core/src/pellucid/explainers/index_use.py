"""Methods give a model rows that are mixed from several, and those have no ID. So it must not read a frame's index."""

from typing import Any

import numpy as np

from pellucid.adapters.base import Adapter
from pellucid.data.tables import frames
from pellucid.errors import ModelError, PellucidError
from pellucid.toolkit.differences import first_difference
from pellucid.toolkit.model_cache import evenly_spaced_rows

_TRIED_ROWS = 16
_ROUNDING = 1e-6


def refuse_use_of_index(adapter: Adapter, X: Any) -> None:
    """Compares the answers for some rows under their own index, and under a fresh one."""
    if not (frames.is_pandas(X) and len(X)):
        return
    if not adapter.may_read_index(is_default=np.array_equal(X.index, np.arange(len(X)))):
        return
    rows = X.iloc[evenly_spaced_rows(len(X), _TRIED_ROWS)[::-1]]
    renumbered = rows.reset_index(drop=True)
    if rows.index.equals(renumbered.index):
        return
    uncounted = adapter.metered()
    try:
        answers = uncounted.predict(rows.copy())
    except PellucidError:
        return  # The method's own first call says what is wrong.
    try:
        if not first_difference(answers, uncounted.predict(renumbered), _ROUNDING):
            return
    except PellucidError:
        pass
    if not first_difference(answers, uncounted.predict(rows.copy()), _ROUNDING):  # Otherwise it is random.
        raise ModelError(
            "The model's answer depends on the frame's index, as it does when a transformer looks something up by ID. "
            "Rows that are mixed from several have no ID. Join such data to the table first, as columns."
        )
