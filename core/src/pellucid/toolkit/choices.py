"""The rows and outputs that a user chooses from a result."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pellucid import options
from pellucid.errors import OptionError
from pellucid.toolkit.messages import suggestion

Rows = int | Sequence[int]  # How many, or which.


def chosen_rows(rows: Rows, count: int) -> list[int]:
    """The rows to draw, given how many or which."""
    chosen = list(range(count)[:rows] if isinstance(rows, int | np.integer) else rows)
    for row in chosen:
        options.whole(-count, count - 1).verify("each row", row)
    return [int(row) for row in chosen]


def output_positions(wanted: Sequence[Any] | None, names: Sequence[Any]) -> list[int]:
    """Where the wanted outputs stand; by default all."""
    if wanted is None:
        wanted = list(names)
    chosen = [wanted] if isinstance(wanted, str | int | np.integer) else list(wanted)
    for name in chosen:
        if name not in names:
            raise OptionError(f"The result has no output {name!r}. {suggestion(name, names)}")
    return [names.index(name) for name in chosen]
