"""The three kinds of part that a model's structure is made of: terms, sums and links."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol, Self

import attrs
import numpy as np

from pellucid.adapters.structure.links import Curve, Exponential, LinkFunction, Sigmoid, Softmax
from pellucid.adapters.trees.ensemble import Trees

# For each term, its raw outputs along the last axis.
RawOutputs = Mapping["Term", np.ndarray]
# For each term, (..., its raw outputs, the part's outputs). Slopes that are the same everywhere have just two axes.
Slopes = dict["Term", np.ndarray]


@attrs.frozen
class Origin:
    """What a feature inside a model is made of.

    Attributes:
        columns: The positions of the model's input columns that it depends on.
        name: The name of that one column, or the feature's own name if it is made of several.
        values: For a feature that is made of several, its values in the rows that were traced.
    """

    columns: frozenset[int]
    name: Any
    values: np.ndarray | None = attrs.field(default=None, eq=False)


# Finds the origins of an unknown transformer's outputs by trying it: from it, its inputs' origins, and some rows.
Probe = Callable[[Any, Sequence[Origin], Any], list[Origin]]


class Step(Protocol):
    """A transformer between a model's input and one of its terms."""

    @property
    def needs_rows(self) -> bool:
        """Whether `trace` must try it on some rows."""

    def transform(self, batch: Any) -> Any: ...

    def trace(self, origins: Sequence[Origin], batch: Any, probe: Probe) -> list[Origin]:
        """The origins of its output columns, from those of its input."""


@attrs.frozen(eq=False)
class Linear:
    """A linear model, whose raw output is its features times `weights` (features, outputs), plus `base`."""

    weights: np.ndarray
    base: np.ndarray
    raw_output: Callable[[Any], Any]  # The same raw output, from the library itself.


@attrs.frozen(eq=False)
class Term:
    """Trees or a linear model, behind the `steps` that make its features. `scale` names its raw output."""

    model: Trees | Linear
    scale: str
    steps: tuple[Step, ...] = ()

    @property
    def outputs(self) -> int:
        return len(self.model.base)

    @property
    def terms(self) -> list["Term"]:
        return [self]

    @property
    def is_linear(self) -> bool:
        """Whether the part is a weighted sum of its terms."""
        return True

    @property
    def has_steps(self) -> bool:
        """Whether it holds a curve that may rise in steep steps."""
        return False

    def behind(self, steps: Sequence[Step]) -> Self:
        """The same part, for inputs that first go through these steps."""
        return attrs.evolve(self, steps=(*steps, *self.steps))

    def apply(self, raw: RawOutputs) -> np.ndarray:
        """The part's outputs."""
        return raw[self]

    def slopes(self, a: RawOutputs, b: RawOutputs) -> Slopes:
        """By the chain rule, how much of each term's change from `b` to `a` reaches the part's outputs."""
        return {self: np.eye(self.outputs)}


@attrs.frozen(eq=False)
class Sum:
    """Each member's outputs times its matrix of `weights`, added to `base`. `scale` names the sum."""

    members: Sequence["Part"]
    weights: Sequence[np.ndarray]
    base: np.ndarray
    scale: str

    @classmethod
    def mean(cls, members: Sequence["Part"], scale: str, weights: Any = None) -> Self:
        """The weighted mean of members with the same outputs."""
        shares = np.ones(len(members)) if weights is None else np.asarray(weights, float)
        outputs = members[0].outputs
        return cls(members, [share * np.eye(outputs) for share in shares / shares.sum()], np.zeros(outputs), scale)

    @classmethod
    def stacked(cls, members: Sequence["Part"], weights: np.ndarray, base: Any, scale: str) -> Self:
        """The members' outputs side by side, times one matrix."""
        ends = np.cumsum([member.outputs for member in members])
        return cls(members, np.split(weights, ends[:-1]), np.zeros(weights.shape[1]) + base, scale)

    @property
    def outputs(self) -> int:
        return len(self.base)

    @property
    def terms(self) -> list[Term]:
        return [term for member in self.members for term in member.terms]

    @property
    def is_linear(self) -> bool:
        return all(member.is_linear for member in self.members)

    @property
    def has_steps(self) -> bool:
        return any(member.has_steps for member in self.members)

    def behind(self, steps: Sequence[Step]) -> Self:
        return attrs.evolve(self, members=[member.behind(steps) for member in self.members])

    def apply(self, raw: RawOutputs) -> np.ndarray:
        weighted = zip(self.members, self.weights, strict=True)
        return self.base + sum(member.apply(raw) @ weights for member, weights in weighted)

    def slopes(self, a: RawOutputs, b: RawOutputs) -> Slopes:
        weighted = zip(self.members, self.weights, strict=True)
        return {term: slope @ weights for member, weights in weighted for term, slope in member.slopes(a, b).items()}


@attrs.frozen(eq=False)
class Link:
    """A function of another part, with as many outputs.

    Attributes:
        inner: That part.
        function: The function, or None where the library's is not known.
        scale: The name of its outputs.
        shows_inner: Whether the inner part is the same answer on another scale, as log-odds are for a probability. A
            score that a calibration has yet to correct is not.
    """

    inner: "Part"
    function: LinkFunction | None
    scale: str
    shows_inner: bool = True

    @property
    def outputs(self) -> int:
        return self.inner.outputs

    @property
    def terms(self) -> list[Term]:
        return self.inner.terms

    @property
    def is_linear(self) -> bool:
        return False

    @property
    def has_steps(self) -> bool:
        return isinstance(self.function, Curve) or self.inner.has_steps

    def behind(self, steps: Sequence[Step]) -> Self:
        return attrs.evolve(self, inner=self.inner.behind(steps))

    def apply(self, raw: RawOutputs) -> np.ndarray:
        assert self.function is not None
        return self.function(self.inner.apply(raw))

    def slopes(self, a: RawOutputs, b: RawOutputs) -> Slopes:
        assert self.function is not None
        outer = self.function.slopes(self.inner.apply(a), self.inner.apply(b))
        return {term: slope @ outer for term, slope in self.inner.slopes(a, b).items()}


Part = Term | Sum | Link


def of_trees(trees: Trees, classes: Sequence[Any] | None = None) -> Part:
    """One ensemble, behind its own link. Two classes have one output, also where the trees keep a sum for each."""
    if classes is not None and len(classes) == len(trees.base) == 2 and trees.link in ("softmax", "sigmoid"):
        weights = np.array([[-1 if trees.link == "softmax" else 0], [1]])
        log_odds = Sum.stacked([Term(trees, "margin")], trees.slope * weights, 0, "log-odds")
        return Link(log_odds, Sigmoid(), "probability")
    match trees.link:
        case "identity":
            return Term(trees, "prediction")
        case "share":
            return Term(trees, "probability")
        case "exp":
            return Link(Term(trees, "log of the prediction"), Exponential(), "prediction")
        case "sigmoid":
            return Link(Term(trees, "log-odds" if trees.slope == 1 else "margin"), Sigmoid(trees.slope), "probability")
        case "softmax":
            return Link(Term(trees, "margin"), Softmax(trees.slope), "probability")
    return Link(Term(trees, "margin"), None, "prediction")
