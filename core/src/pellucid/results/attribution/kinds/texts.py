"""Attributions to the words of texts."""

import html
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import attrs
import numpy as np

from pellucid.data.texts import MARK
from pellucid.results.attribution.result import Attribution
from pellucid.storage.records import record
from pellucid.toolkit.messages import require

_SHOWN_TEXTS = 30


@record
@attrs.frozen(eq=False, repr=False, kw_only=True)
class TextAttribution(Attribution):
    """The `Attribution` of texts, which `data` holds.

    Attributes:
        spans: For each text, the (start, end) of its words.
    """

    shown_by: ClassVar[str] = "spans"
    also_by_row: ClassVar[tuple[str, ...]] = ("data", "spans")

    data: np.ndarray
    spans: tuple[np.ndarray, ...]

    def names(self, row: int) -> list[Any]:
        return [self.data[row][start:end] for start, end in self.spans[row]]

    @property
    def has_names(self) -> bool:
        return True

    @property
    def has_features_by_row(self) -> bool:
        return True

    def with_gaps(self, reasons: Mapping[int, str], texts: Sequence[str]) -> Self:
        assert self.targets is not None and self.converged is not None
        is_gap = np.isin(np.arange(len(self)), list(reasons))
        numbers = {name: getattr(self, name) for name in ("values", "stderr", "base_values", "predictions")}
        blanked: dict[str, Any] = {
            name: np.where(is_gap, np.nan, array.T).T for name, array in numbers.items() if array is not None
        }
        gaps = np.array([reasons.get(row, "") for row in range(len(self))], object)
        details = self.info.details | {"gaps": gaps}
        if "subjects" in details:
            details["subjects"] = np.where(is_gap, "", details["subjects"])
        return attrs.evolve(
            self,
            **blanked,
            info=attrs.evolve(self.info, details=details),
            data=np.array(texts, object),
            spans=tuple(spans[:0] if gap else spans for spans, gap in zip(self.spans, is_gap, strict=True)),
            targets=np.where(is_gap, np.array(None), self.targets),
            converged=self.converged & ~is_gap,
        )

    def to_shap(self) -> Any:
        """shap joins the pieces to the text, so each keeps what stands before the next word."""
        pieces = []
        for text, spans in zip(self.data, self.spans, strict=True):
            starts = [0, *spans[1:, 0], len(text)]
            pieces.append(
                np.array([text[starts[i] : starts[i + 1]].replace(MARK, " ") for i in range(len(spans))], object)
            )
        values = [row[: len(words), 0] for row, words in zip(self.values, pieces, strict=True)]
        is_even = len(set(map(len, values))) == 1
        return require("shap", "to_shap").Explanation(
            values=np.array(values, None if is_even else object),
            base_values=self.base_values[:, 0],
            data=tuple(pieces),
            feature_names=[list(words) for words in pieces],
        )

    def _repr_html_(self) -> str:
        paragraphs = []
        for row, text in enumerate(self.data[:_SHOWN_TEXTS]):
            values = self.values[row, : len(self.spans[row]), -1]
            shades = values / (np.abs(values).max(initial=0) or 1)
            pieces = []
            end = 0
            for (start, stop), shade in zip(self.spans[row], shades, strict=False):
                red_or_blue = "214,39,40" if shade > 0 else "31,119,180"
                word = html.escape(text[max(start, end) : stop])
                pieces.append(html.escape(text[end:start]))
                pieces.append(f'<span style="background:rgba({red_or_blue},{0.6 * abs(shade):.2f})">{word}</span>')
                end = stop
            caption = html.escape(self.caption(row, -1))
            marked = "".join(pieces) + html.escape(text[end:])
            paragraphs.append(f"<p><small>{caption}</small><br>{marked}</p>")
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(paragraphs)}</div>'
