"""Writes a result as a `.pellucid` file, a table or a picture."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from pellucid import OptionError, Result
from pellucid.toolkit import atomic_write, format_list

ENDINGS = ".pellucid", ".csv", ".png"
# What a spreadsheet would take for a formula, a number, a date or a truth value.
_RETYPED = re.compile(r"[\t\r].*|\s*(?:[=+\-@].*|[.,]?\d[-\d.,/:%eE ]*|true|false)", re.IGNORECASE | re.DOTALL)


def check_ending(path: Path | None) -> None:
    if path and path.suffix.lower() not in ENDINGS:
        raise OptionError(f"The output's name must end in one of {format_list(ENDINGS)}, and {path.name} does not.")


def write(result: Result, path: Path) -> None:
    """In the form that the path's ending names."""
    if path.suffix.lower() == ".pellucid":
        return result.save(path)
    with atomic_write(path) as file:
        if path.suffix.lower() == ".png":
            result.plot().savefig(file, format="png", dpi=120)
        else:
            frame = result.to_frame().astype(object)
            if "feature_value" in frame:  # The frame has made text of numbers that stand among categories.
                frame["feature_value"] = np.fromiter(result.frame_columns()["feature_value"], object)
            frame = frame.map(_as_text).rename(columns=_as_text)
            if (rows := result.info.details.get("data_rows")) and "row" in frame:
                frame["row"] = [rows[row] for row in frame["row"]]
            text = frame.to_csv(index=False, lineterminator="\r\n")
            file.write(text.encode("ascii" if text.isascii() else "utf-8-sig"))  # Excel needs the mark for UTF-8.


def _as_text(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and _RETYPED.fullmatch(value) else value
