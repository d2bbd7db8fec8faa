"""Attributions to the pixels or segments of images, and heat maps."""

from typing import Any, ClassVar

import attrs
import numpy as np

from pellucid.data import maps
from pellucid.data.images.layout import ImageLayout, value_range_of
from pellucid.results.attribution.result import Attribution
from pellucid.storage.records import record
from pellucid.toolkit.formatting import format_value
from pellucid.toolkit.messages import require


@record
@attrs.frozen(eq=False, repr=False, kw_only=True)
class ImageAttribution(Attribution):
    """The `Attribution` of images.

    Attributes:
        layout: Their size, and where their channels are.
        segments: (rows, height, width): where the features are an image's segments, the number of each pixel's.
        adds_up: False for a heat map, which only ranks places, and has no base value.
    """

    shown_by: ClassVar[str] = "layout"
    by_row: ClassVar[tuple[str, ...]] = (*Attribution.by_row, "segments")

    layout: ImageLayout
    segments: np.ndarray | None = None
    adds_up: bool = True

    def pixel_values(self, output: int = -1) -> np.ndarray:
        """(rows, height, width) maps. A segment's or a cell's value is spread over its pixels."""
        layout = self.layout
        values = self.values[..., output]
        if self.segments is not None:
            rows = zip(values, self.segments, strict=True)
            return np.array([row[segments] / np.bincount(segments.ravel())[segments] for row, segments in rows])
        if not self.adds_up:
            return values
        if self.info.details.get("layer") is None or values.shape[1:] == layout.shape:
            return layout.to_first(values).sum(axis=1)
        by_channel = maps.as_maps(values, layout)
        assert by_channel is not None  # Otherwise the result has no layout.
        cells = by_channel.sum(axis=1)
        return maps.enlarged(cells, layout) * cells[0].size / (layout.height * layout.width)

    def names(self, row: int) -> list[Any]:
        if self.segments is None:
            return super().names(row)
        return [f"segment {number}" for number in range(self.segments[row].max() + 1)]

    @property
    def has_names(self) -> bool:
        return self.segments is not None

    @property
    def has_features_by_row(self) -> bool:
        return self.segments is not None

    def to_shap(self) -> Any:
        """shap draws a value for each pixel and channel, over an image from 0 to 1 with its channels last."""
        if self.segments is None and self.adds_up:
            return super().to_shap()
        assert self.data is not None
        low, high = value_range_of(self.data, self.layout)
        images = np.moveaxis(self.layout.to_first(self.data), 1, -1)
        by_channel = self.pixel_values()[..., None] / images.shape[-1]
        return require("shap", "to_shap").Explanation(
            values=np.broadcast_to(by_channel, images.shape).copy(),
            base_values=self.base_values[:, 0],
            data=((images - low) / np.where(high > low, high - low, 1)).clip(0, 1),
        )

    def _change(self, row: int, output: int) -> str:
        return super()._change(row, output) if self.adds_up else format_value(self.predictions[row, output].item())

    @property
    def _failure(self) -> tuple[str, str]:
        return super()._failure if self.adds_up else ("no better than chance", "no better than chance")

    def printed_columns(self) -> dict[str, list[Any]]:
        """A heat map has a line for each image, with the outcome of its deletion test."""
        if self.adds_up:
            return super().printed_columns()
        columns = {
            "row": list(range(len(self))),
            "output": [self.output_of(row, 0) for row in range(len(self))],
            "prediction": self.predictions[:, 0].tolist(),
        }
        if "deletion_gain" in self.info:
            columns["deletion gain"] = self.info["deletion_gain"].tolist()
        if self.converged is not None:
            columns[""] = ["" if passed else "NO BETTER THAN CHANCE" for passed in self.converged]
        return columns
