"""One kind of change that flips a classifier for many images."""

from types import ModuleType
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

import pellucid
from pellucid import NetworkAdapter, OptionError, options
from pellucid.plots import draw

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class _Code(dict[str, Any]):
    """The model and the user's edit. A pickle leaves them out, as a file does."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _Code, ()


@attrs.frozen(eq=False, repr=False, kw_only=True)
class Direction:
    """One kind of change that flips the model for many images.

    The fields from `description` on belong to a change that was tested on held-out images, and are otherwise None.

    Attributes:
        share: The share of all audited images that it flips. For a tested change this is an estimate: `flip_rate`
            times the share of the images that do not have the target yet.
        rows: The images that it was seen to flip.
        vector: The change in the generator's latent space; empty without a generator.
        before: A few of those images.
        after: What the change makes of them.
        flips: For each of these, the model's class before and after.
        attributes: Those that the model leans on and that shift along it, the largest shift first.
        description: The change in words.
        kind: What sort of change it is, such as a patch or a colour.
        target: The class that it leads to.
        tested: The held-out images, to none of which the model gave the target before.
        flip_rate: The share of them that get the target.
        flip_interval: The interval of that share.
        control_rate: The same share, for changes of equal size that take nothing from the target class.
        control_interval: Its interval.
        area: The share of an image's pixels that change.
        size: The root mean square of the change, as a share of the value range.
        is_shortcut: Whether there is evidence that it is no part of the subject: it is small and foreign. False means
            only that there is no such evidence.
        trait: What `apply` and `carriers` work from, as plain values and arrays.
    """

    share: float
    rows: np.ndarray
    vector: np.ndarray
    before: np.ndarray
    after: np.ndarray
    flips: tuple[tuple[Any, Any], ...]
    attributes: tuple[str, ...]
    description: str | None = None
    kind: str | None = None
    target: Any = None
    tested: np.ndarray | None = None
    flip_rate: float | None = None
    flip_interval: tuple[float, float] | None = None
    control_rate: float | None = None
    control_interval: tuple[float, float] | None = None
    area: float | None = None
    size: float | None = None
    is_shortcut: bool | None = None
    trait: dict[str, Any] | None = None
    code: dict[str, Any] = attrs.field(init=False, factory=_Code)

    def apply(self, images: Any, *, seed: int = 0) -> Any:
        """A copy of the images with this change. Where it has variants, each image gets one at random.

        An array or a tensor comes back as such. A folder or a Dataset gives an array, as the model takes it.
        """
        options.whole(0).verify("seed", seed)
        saved, trait = self._trait("apply")
        if saved["change"] is None and "edit" not in self.code:
            raise OptionError(f"{self.description} is code, which a file does not keep. Call your function itself.")
        return trait.applied(saved, trait.Images.of(images, saved, self.code.get("model")), seed, self.code.get("edit"))

    def carriers(self, images: Any, model: Any = None) -> np.ndarray:
        """A score for each image: above 0, it looks more like images with this change than like those without it.

        Args:
            images: An array, a tensor, a Dataset or a folder, of any length.
            model: The audited model, if this direction was loaded without it.
        """
        saved, trait = self._trait("carriers")
        adapter = self._adapter(model)
        return trait.scores(saved, trait.Images.of(images, saved, adapter), adapter)

    def plot_carriers(self, images: Any, model: Any = None, *, count: int = 16, ax: Any = None) -> "Figure":
        """The likeliest carriers among the images, and the scores of all."""
        options.whole(1).verify("count", count)
        saved, trait = self._trait("plot_carriers")
        scores = self.carriers(images, model)
        likeliest = np.argsort(-scores, kind="stable")[:count]
        pictures = trait.Images.of(images, saved, self._adapter(model)).take(likeliest)
        return draw("pellucid_dive.results.audit_plots:plot_carriers", self, scores, likeliest, pictures, ax)

    def _trait(self, use: str) -> tuple[dict[str, Any], ModuleType]:
        if self.trait is None:
            raise OptionError(
                f"{use} needs a direction from dive.audit(images). This one summarises counterfactuals, or was saved "
                "before directions kept their change. Audit the images again."
            )
        from pellucid_dive.traits import trait  # Reading an audit needs no torch.

        return self.trait, trait

    def _adapter(self, model: Any) -> NetworkAdapter:
        if model is not None:
            return NetworkAdapter.of(pellucid.adapt(model))
        if "model" not in self.code:
            raise OptionError(
                "Carriers are told by the audited model's layers, and a file does not keep the model. Use "
                "pellucid.load(path, model), or carriers(images, model)."
            )
        return self.code["model"]

    def sentence(self) -> str:
        """The finding in words."""
        moved = f" It moves {', '.join(self.attributes)}." if self.attributes else ""
        verdict = " It looks like a shortcut: it is foreign, and leaves the subject be." if self.is_shortcut else ""
        if self.tested is None or self.flip_interval is None or self.area is None:
            return f"This change recurs in the counterfactuals of {self.share:.0%} of the images.{moved}"
        low, high = self.flip_interval
        area = f"{self.area:.0%}" if self.area >= 0.01 else "under 1%"
        target = repr(self.target) if isinstance(self.target, str) else f"class {self.target}"
        return (
            f"{self.description} makes the model say {target} for {self.flip_rate:.0%} ({low:.0%} to "
            f"{high:.0%}) of {len(self.tested)} other images; a control of equal size does so for "
            f"{self.control_rate:.0%}. It touches {area} of the image.{moved}{verdict}"
        )

    def __repr__(self) -> str:
        return self.sentence()
