"""What a network uses for each class."""

import collections
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from pellucid import OptionError, Result, options
from pellucid.data import ImageLayout
from pellucid.plots import draw
from pellucid.toolkit import format_list, to_columns

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PLOTS = "pellucid_dive.results.concept_plots"


@attrs.frozen(eq=False, repr=False, kw_only=True)
class Concept:
    """A pattern of activations that recurs in the images of one class, and speaks for it.

    To *remove* it from an image is to paint its `places` over with the result's `colour`. Where fewer than four
    held-out images have it, it is not tested, and the fields from `effect` on are None.

    Attributes:
        target: The class.
        name: The one of the user's words that clearly fits its crops, or None.
        share: Its part of all that the class's patterns add to its log-odds, beyond their strength in other classes.
        rows: The images of the class in which it occurs, the strongest first.
        places: (rows, height, width): for each of them, a coarse grid over the image that is True in and around the
            places where it has half of its greatest strength there. They cover at most half of the image.
        crops: Parts of the first few of them, around the strongest place, as the model takes images.
        example: The first of them, whole.
        tested: Those among `rows` from which it was removed. They had no part in finding it.
        effect: By how much the class's log-odds falls, on average, when it is removed.
        interval: The 95% interval of that mean.
        control: The same mean, when the places are first shifted together to where they overlap themselves least.
        confirmed: Whether the effect is above both zero and the control by more than chance would explain.
    """

    target: Any
    name: str | None = None
    share: float
    rows: np.ndarray
    places: np.ndarray
    crops: np.ndarray
    example: np.ndarray
    tested: np.ndarray
    effect: float | None = None
    interval: tuple[float, float] | None = None
    control: float | None = None
    confirmed: bool | None = None

    @property
    def area(self) -> float:
        """The share of an image that its places cover, on average."""
        return float(self.places.mean())

    def sentence(self) -> str:
        """The finding in words."""
        subject = "This concept" if self.name is None else f"The concept {self.name!r}"
        target = repr(self.target) if isinstance(self.target, str) else f"class {self.target}"
        found = f"{subject} has {self.share:.0%} of the score of {target}, and occurs in {len(self.rows)} images."
        if self.interval is None:
            return f"{found} Too few held-out images have it to test it."
        low, high = self.interval
        return (
            f"{found} Painting it over in {len(self.tested)} held-out images lowers the log-odds by {self.effect:.2f} "
            f"({low:.2f} to {high:.2f}), and as much paint elsewhere by {self.control:.2f}, so it is "
            f"{'confirmed' if self.confirmed else 'not confirmed'}."
        )

    def __repr__(self) -> str:
        return self.sentence()


@attrs.frozen(eq=False, repr=False, kw_only=True)
class Concepts(Result):
    """The concepts of all classes. `result[label]` gives those of one class, the largest share first.

    Attributes:
        concepts: All of them, class by class.
        classes: The model's classes.
        counts: For each class, to how many of the images that were read the model gives it.
        too_rare: The classes that had too few images to be studied.
        images: How many images were given. If `counts` adds up to less, a random sample was read.
        colour: (channels,): the median colour of the images, with which concepts were painted over.
        layout: The size of the images, and where their channels are.
        value_range: The values drawn as black and white, or one pair for each channel.
    """

    concepts: tuple[Concept, ...]
    classes: tuple[Any, ...]
    counts: tuple[int, ...]
    too_rare: tuple[Any, ...]
    images: int
    colour: np.ndarray
    layout: ImageLayout
    value_range: tuple[Any, Any]

    def __iter__(self) -> Iterator[Concept]:
        return iter(self.concepts)

    def __getitem__(self, label: Any) -> tuple[Concept, ...]:
        if label not in self.classes:
            raise OptionError(f"The model has no class {label!r}. Choose one of {format_list(self.classes)}.")
        return tuple(concept for concept in self if concept.target == label)

    def plot(self, count: int = 4, *, classes: Any = None, ax: Any = None) -> "Figure":
        """A row for each class, with its first `count` concepts. `classes` chooses some of the classes."""
        options.whole(1).verify("count", count)
        if classes is None:
            classes = list(dict.fromkeys(concept.target for concept in self))
        chosen = {label: self[label][:count] for label in (classes if np.ndim(classes) else [classes])}
        return draw(f"{_PLOTS}:plot_concepts", self, chosen, ax)

    def headline(self) -> str:
        read = sum(self.counts)
        source = f"{read:,} images" if read == self.images else f"a random {read:,} of {self.images:,} images"
        confirmed = sum(bool(concept.confirmed) for concept in self)
        outcome = f"painting them over confirms {confirmed or 'none'} of {len(self.concepts)}"
        sentences = [f"Concepts at {self.info['layer']!r}, from {source}: {outcome if self.concepts else 'none'}."]
        if self.too_rare:
            sentences.append(f"Left out, as the model gives them to too few images: {format_list(self.too_rare, 3)}.")
        accounted_for = {*self.too_rare, *(concept.target for concept in self)}
        if without := [label for label in self.classes if label not in accounted_for]:
            sentences.append(f"No concept was found for {format_list(without)}.")
        return " ".join(sentences)

    def frame_columns(self) -> dict[str, list[Any]]:
        names = ["class", "concept", "name", "share", "images", "area", "tested", "effect", "low", "high", "control"]
        lines = []
        for number, concept in self._numbered():
            found = concept.target, number, concept.name, concept.share, len(concept.rows), concept.area
            test = len(concept.tested), concept.effect, *(concept.interval or (None, None)), concept.control
            lines.append((*found, *test, concept.confirmed))
        return to_columns([*names, "confirmed"], lines)

    def printed_columns(self) -> dict[str, list[Any]]:
        lines = []
        for number, concept in self._numbered():
            title = number if concept.name is None else f"{number} {concept.name}"
            found = concept.target, title, f"{concept.share:.0%}", len(concept.rows), f"{concept.area:.0%}"
            test = "", "", "not tested"
            if concept.interval is not None:
                low, high = concept.interval
                effect = f"{concept.effect:.2f} ({low:.2f} to {high:.2f})"
                test = effect, f"{concept.control:.2f}", "yes" if concept.confirmed else "no"
            lines.append((*found, *test))
        names = ["class", "concept", "share", "images", "area", "fall in log-odds", "control", "confirmed"]
        return to_columns(names, lines)

    def _numbered(self) -> Iterator[tuple[int, Concept]]:
        """Each with its position in its class."""
        earlier: collections.Counter[Any] = collections.Counter()
        for concept in self:
            yield earlier[concept.target], concept
            earlier[concept.target] += 1
