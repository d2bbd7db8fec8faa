"""An image or a text with some of its parts hidden, as Shapley values, anchors and deletion tests ask about it."""

from typing import Any

import attrs
import numpy as np

from pellucid.data import texts
from pellucid.data.images import segments
from pellucid.data.images.layout import ImageLayout


@attrs.frozen(eq=False)
class Picture:
    """An image that is cut into parts.

    Attributes:
        image: One image, in the model's layout.
        layout: Its size, and where its channels are.
        backdrop: What hidden parts show: a batch of one image, or of one for each copy.
        numbers: (height, width): each pixel's part, counted from 0. Without them each pixel is a part.
    """

    image: np.ndarray
    layout: ImageLayout
    backdrop: np.ndarray
    numbers: np.ndarray | None = None

    @property
    def count(self) -> int:
        """The number of parts."""
        return self.layout.height * self.layout.width if self.numbers is None else int(self.numbers.max()) + 1

    @property
    def size(self) -> int:
        """How many numbers a copy has."""
        return self.image.size

    def showing(self, shown: np.ndarray) -> np.ndarray:
        """A copy for each row of the (copies, parts) flags of what is not hidden."""
        if self.numbers is not None:
            return segments.showing(self.image, self.layout, self.numbers, shown, self.backdrop)
        masks = shown.reshape(len(shown), 1, self.layout.height, self.layout.width)
        return np.where(self.layout.from_first(masks), self.image, self.backdrop)


@attrs.frozen(eq=False)
class Passage:
    """A text that is cut into parts.

    Attributes:
        text: The whole of it.
        spans: (parts, 2): the start and the end of each, in order.
        placeholder: What stands for a hidden part. With an empty one, the part is left out.
    """

    text: str
    spans: Any
    placeholder: str = ""

    @property
    def count(self) -> int:
        """The number of parts."""
        return len(self.spans)

    @property
    def size(self) -> int:
        """How many characters a copy has, about."""
        return len(self.text)

    def showing(self, shown: np.ndarray) -> list[str]:
        """A copy for each row of the (copies, parts) flags of what is not hidden."""
        spans = np.asarray(self.spans).tolist()
        hidden = (np.flatnonzero(~flags).tolist() for flags in shown)
        return [texts.spliced(self.text, spans, dict.fromkeys(parts, self.placeholder)) for parts in hidden]
