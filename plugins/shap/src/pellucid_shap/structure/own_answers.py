"""Compares a structure with the model's own answers, and asks the model itself where the structure will not do."""

from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np
from scipy import special

from pellucid import Adapter, ModelError
from pellucid.adapters import Trees, structure
from pellucid.data import Background, Table
from pellucid_shap.structure.plans import Plan
from pellucid_shap.structure.spaces import Space
from pellucid_shap.structure.terms import MisreadError

# Of the answers' size. The steps of an isotonic calibration magnify the rounding of a library that works in float32.
_DOUBLE_ROUNDING = 1e-9
_SINGLE_ROUNDING = 1e-5
_MAGNIFIED_ROUNDING = 1e-3
_MIXED_ROWS = 4096  # Of each kind.
_MIXED_FOR_A_ROW = 8

RawOutputs = Mapping[structure.Term, np.ndarray]


def answering_part(adapter: Adapter, space: Space) -> structure.Part | None:
    """The part whose outputs are the adapter's. None if a link that is not known lies before those."""
    part = space.whole
    while adapter.returns == "scores" and part.scale != "score" and isinstance(part, structure.Link):
        part = part.inner
    return None if isinstance(part, structure.Link) and part.function is None else part


def check(adapter: Adapter, space: Space, batch: Any, raw: RawOutputs) -> None:
    """Raise `MisreadError` unless the terms' raw outputs for these rows lead to the model's own answers."""
    if (part := answering_part(adapter, space)) and (gaps := _gaps(part, raw, adapter.outputs(batch))).any():
        raise MisreadError.of(
            f"The model's parts, as they were read, miss its own {adapter.output_space} by {gaps.max():.3g}",
            "It may predict otherwise than its library does. Use shap or kernel-shap, with a background.",
        )


def _gaps(part: structure.Part, raw: RawOutputs, answers: np.ndarray) -> np.ndarray:
    """(rows,): how far the part is from each answer, or zero where that is rounding."""
    rounding = _MAGNIFIED_ROUNDING if part.has_steps else _SINGLE_ROUNDING
    if part.is_linear and all(map(_is_double, part.terms)):
        rounding = _DOUBLE_ROUNDING
    size = 1 if part.scale == "probability" else np.abs(answers).max()
    gaps = np.abs(part.apply(raw) - answers).max(axis=1)
    return np.where(gaps > rounding * size, gaps, 0)


def _is_double(term: structure.Term) -> bool:
    """A linear model may have been fitted in float32, and CatBoost keeps its offsets so."""
    return isinstance(term.model, Trees) and term.model.precision == np.float64 and term.model.offset is None


def mixed_rows(table: Table, background: Background, rng: np.random.Generator) -> Table:
    """The background; mixes of it with the table's rows; and mixes of all their rare and extreme values."""
    others = background.like(table)
    both = table.stacked(others)
    count = _MIXED_ROWS + _MIXED_FOR_A_ROW * table.rows
    donors = table.rows + rng.choice(others.rows, (count, 1), p=background.weights)
    is_own = rng.random((count, len(table.names))) < rng.random((count, 1))  # As Shapley values weigh coalitions.
    typical = np.where(is_own, np.arange(count)[:, None] % table.rows, donors)

    def with_extremes(column: int) -> np.ndarray:
        """Half of the rows get the first or the last distinct value, since a rule is mostly about the ends."""
        examples = both.column(column).examples
        return examples.take((len(examples) * rng.uniform(-0.5, 1.5, _MIXED_ROWS)).astype(int), mode="clip")

    unusual = np.column_stack([with_extremes(column) for column in range(len(table.names))])
    whole = np.repeat(table.rows + np.arange(others.rows)[:, None], len(table.names), axis=1)
    return table.with_rows(both.gather(np.vstack([whole, typical, unusual])))


def on_scale(adapter: Adapter, plan: Plan, space: Space, *, is_misread: bool) -> Adapter:
    """The model as a black box, on the scale that its structure would have been explained on."""
    if answering_part(adapter, space) is space.part:
        return adapter
    return _OnScale(
        adapter.model, own=adapter.metered(), plan=plan, space=space, is_misread=is_misread, meter=adapter.meter
    )


@attrs.frozen(eq=False, repr=False, kw_only=True)
class _OnScale(Adapter):
    """Gives the library's own raw outputs. Where those do not lead to the model's answer, it undoes the link."""

    own: Adapter
    plan: Plan
    space: Space
    is_misread: bool

    def call(self, batch: Any) -> np.ndarray:
        raw = self.plan.raw_outputs(self.own, batch)
        values = np.array(self.space.part.apply(raw))
        if self.is_misread and (part := answering_part(self.own, self.space)):
            answers = self.own.outputs(batch)
            departs = _gaps(part, raw, answers) > 0
            values[departs] = _before_link(getattr(part, "function", None), answers[departs], values[departs])
        if not np.isfinite(values).all():
            own_space = "probability" if self.own.output_space == "probability" else "prediction"
            raise ModelError(
                "This model predicts otherwise than its library does, and some of its answers have no "
                f"{self.space.name}. Pass space={own_space!r}."
            )
        return values


def _before_link(function: Any, answers: np.ndarray, near: np.ndarray) -> np.ndarray:
    """The inputs that give these answers; NaN if unknown. A softmax leaves a shift open, which is that of `near`."""
    with np.errstate(all="ignore"):
        if isinstance(function, structure.Sigmoid):
            return special.logit(answers) / function.scale
        if isinstance(function, structure.Softmax):
            return (np.log(answers) + special.logsumexp(function.scale * near, axis=1, keepdims=True)) / function.scale
        return np.log(answers) if isinstance(function, structure.Exponential) else np.full_like(near, np.nan)
