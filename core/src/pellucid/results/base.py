"""What all results share: their record, files, frames and printed forms."""

import html
import os
from collections.abc import Iterator, KeysView
from typing import TYPE_CHECKING, Any, ClassVar, Self

import attrs

from pellucid import options
from pellucid.data.tables import frames
from pellucid.storage import archive
from pellucid.storage.records import record
from pellucid.toolkit.formatting import html_table, text_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PRINTED_ROWS = 30


@record
@attrs.frozen(eq=False, kw_only=True)
class Info:
    """How a result was made. Fields and details can also be read as `info["rows"]`.

    Attributes:
        method: The method's name.
        options: The explainer's options. One that is code, or bulky, is given by the name of its type.
        seed: The seed among them.
        versions: Those of Pellucid and of the libraries that were used.
        rows: How many rows were sent to the model.
        seconds: How long the call took.
        details: The method's own notes.
    """

    method: str
    options: dict[str, Any]
    seed: int
    versions: dict[str, str]
    rows: int
    seconds: float
    details: dict[str, Any] = attrs.Factory(dict)

    def __getitem__(self, name: str) -> Any:
        return self._entries()[name]

    def __contains__(self, name: object) -> bool:
        return name in self._entries()

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries())

    def keys(self) -> KeysView[str]:
        """The names of the fields and details."""
        return self._entries().keys()

    def get(self, name: str, default: Any = None) -> Any:
        """A field or detail, or `default` if the method has none of that name."""
        return self._entries().get(name, default)

    def _entries(self) -> dict[str, Any]:
        return self.details | attrs.asdict(self, recurse=False)


@attrs.frozen(eq=False, repr=False, kw_only=True)
class Result:
    """The answer to one question.

    A subclass is declared with `@attrs.frozen(eq=False, repr=False, kw_only=True)`, and holds plain values and arrays.
    It defines `headline`, `frame_columns` and `plot`. To be saved, it is named in its plugin's `pellucid_results` hook.

    Attributes:
        info: How the result was made. Pass `run.info()`.
        by_row: The names of the fields with an entry for each explained row. A result on the whole model has none.
    """

    by_row: ClassVar[tuple[str, ...]] = ()

    info: Info

    def plot(self) -> "Figure":
        """Draw the result, and return the matplotlib figure."""
        raise NotImplementedError(f"{type(self).__name__} must define plot")

    def to_frame(self, library: str = "pandas") -> Any:
        """The result as a "pandas" or "polars" DataFrame."""
        return self._frame(self.frame_columns(), library)

    @property
    def is_rescaled(self) -> bool:
        """Whether it rests on attributions that only add up to the prediction, and stand in for Shapley values."""
        return self.info.details.get("shapley") is False

    def _frame(self, columns: dict[Any, list[Any]], library: str) -> Any:
        if self.is_rescaled:
            name = "is_rescaled" if "rescaled" in columns else "rescaled"
            columns = columns | {name: [True] * len(next(iter(columns.values())))}
        options.one_of("pandas", "polars").verify("library", library)
        return frames.from_columns(columns, library)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a `.pellucid` file, which `pellucid.load` opens."""
        archive.write_file(path, "result", self)

    def with_model(self, model: Any) -> Self:
        """What `pellucid.load(path, model)` returns. Override it if a result can ask the model further questions."""
        return self

    def to_json(self) -> str:
        """The whole result as JSON, which `pellucid.from_json` reads."""
        return archive.to_json("result", self)

    def headline(self) -> str:
        """One line that says what the result is. It is printed first."""
        raise NotImplementedError(f"{type(self).__name__} must define headline")

    def frame_columns(self) -> dict[str, list[Any]]:
        """The content of `to_frame`: for each column's name, a list of its plain values."""
        raise NotImplementedError(f"{type(self).__name__} must define frame_columns")

    def printed_columns(self) -> dict[str, list[Any]]:
        """The table that is printed, in the same form. By default it is that of `to_frame`."""
        return self.frame_columns()

    def _printed(self) -> dict[str, list[Any]]:
        return self.printed_columns()

    def _cost(self) -> str:
        return f"{self.info.method}: {self.info.rows:,} rows sent to the model, {self.info.seconds:.3g} s"

    def __repr__(self) -> str:
        return f"{self.headline()}\n{text_table(self._printed(), _PRINTED_ROWS)}\n({self._cost()})"

    def _repr_html_(self) -> str:
        head = html.escape(self.headline())
        foot = html.escape(self._cost())
        table = html_table(self._printed(), _PRINTED_ROWS)
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{head}</b></p>{table}<p><small>{foot}</small></p></div>'
        )
