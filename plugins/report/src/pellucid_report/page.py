"""The report: from a model and its data to one HTML page."""

import base64
import functools
import html
import io
import os
import re
import sys
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import attrs
import jinja2
import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from markupsafe import Markup

from pellucid import Adapter, DataError, OptionError, __version__, adapt, options, plots, registry
from pellucid.data import Table, batches
from pellucid.toolkit import atomic_write, format_exact, format_list, format_value, html_table, suggestion
from pellucid_report import quality, wording
from pellucid_report.quality import Answers
from pellucid_report.study import Rows, Study

MAX_SCORED = 50_000  # Rows on which the model's quality is measured.
MAX_STUDIED = 5000  # Rows that the methods get.
MAX_ROWS = 50  # Rows that are explained one by one.


@attrs.frozen(repr=False)
class Report:
    """`html` is the whole page. `problems` names each method that was missing or failed, with the reason."""

    html: str
    problems: tuple[tuple[str, str], ...]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the page. A file that is there is replaced only once the new one is whole."""
        with atomic_write(path) as file:
            file.write(self.html.encode(errors="replace"))

    def _repr_html_(self) -> str:
        return f'<iframe sandbox srcdoc="{html.escape(self.html)}" style="width:100%;height:80vh;border:0"></iframe>'


def report(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    label: Any = None,
    rows: Sequence[int] | None = None,
    frozen: Sequence[Any] = (),
    increase: Sequence[Any] = (),
    decrease: Sequence[Any] = (),
    title: str = "Model report",
    seed: int = 0,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Report:
    """Explain a model of tables on one page.

    Args:
        model: A model or adapter.
        X: Rows that it takes, best ones that it was not trained on.
        y: Their true answers.
        label: Instead of `y`, the column of a frame that holds them.
        rows: The positions of the rows to explain one by one; by default a few telling ones.
        frozen: Columns that recourse may not change.
        increase: Columns that it may only raise.
        decrease: Columns that it may only lower.
        title: The page's heading.
        seed: For the samples, and for every method.
        n_jobs: For every method.
        progress: True names each step on standard error.
    """
    adapter = adapt(model)
    (options.workers | options.none).verify("n_jobs", n_jobs)
    options.whole(0).verify("seed", seed)
    if label is not None:
        X, y = _split_off_label(X, y, label)
    table = Table.of(X, adapter)
    constraints = {"frozen": frozen, "increase": increase, "decrease": decrease}
    constrained = {kind: [names] if isinstance(names, str) else names for kind, names in constraints.items()}
    table.positions([name for names in constrained.values() for name in names])  # Refuses an unknown name.
    truth = None if y is None else _true_answers(y, table.rows)
    if rows is not None:
        _check_rows(rows, table.rows)

    scored = np.random.default_rng(seed).permutation(table.rows)[:MAX_SCORED]
    studied = scored[:MAX_STUDIED]
    answers = _answers(adapter, table, truth, scored)
    if answers.truth is not None and not answers.known.any():
        raise DataError("The labels are all missing. Leave them out.")
    if rows is None:
        reasons = {int(scored[row]): why for row, why in quality.telling(answers).items()}
    else:
        reasons = dict.fromkeys(rows, "")
    chosen = np.array(list(reasons))
    few = _answers(adapter, table, truth, chosen)
    study = Study(
        adapter,
        Rows(table.take(studied), None if truth is None else truth[studied]),
        Rows(table.take(chosen), few.truth),
        {"seed": seed, "n_jobs": n_jobs, "progress": progress and None},
        lambda step: print(f"report: {step}", file=sys.stderr, flush=True) if progress else None,
    )
    importance = study.importance()
    effects = study.effects(importance)
    attribution = study.attribution()
    anchors = study.rule()
    recourse = study.advice(_targets(answers, few), constraints)
    others = study.others()
    cells = table.take(chosen).plain().tolist()
    study.tell("drawing")
    page = _template().render(
        title=title,
        version=__version__,
        adapter=adapter,
        model=_name(adapter),
        table=table,
        scored=len(scored),
        studied=len(studied),
        unseen=_unseen(adapter, table.take(scored)),
        answers=answers,
        scores=None if truth is None else quality.scores(answers, adapter),
        by_class=quality.by_class(answers) if truth is not None and answers.classifier else None,
        importance=importance,
        effects=effects,
        attribution=attribution,
        anchors=anchors,
        recourse=recourse,
        constraints={kind: names for kind, names in constrained.items() if len(names)},
        others=others,
        reasons=reasons,
        row_name=functools.partial(_row_name, X),
        few=few,
        cells=cells,
        problems=study.problems,
        wording=wording,
        spec=registry.spec,
        alone=_alone,
        draw=functools.partial(_drawn, study),
        output=functools.partial(_output, few),
    )
    return Report(page, tuple(study.problems))


def _split_off_label(X: Any, y: Any, label: Any) -> tuple[Any, Any]:
    if y is not None or not batches.is_frame(X) or label not in X.columns:
        hint = suggestion(label, getattr(X, "columns", ()))
        raise OptionError(f"label must name a column of X, in place of y. {hint}")
    features = [position for position, name in enumerate(X.columns) if name != label]
    return batches.select(X, features), X[label]


def _row_name(X: Any, row: int) -> str:
    """Its position, and its ID if the data has a named index."""
    name = X.index.name if isinstance(X, pd.DataFrame) else None
    return f"Row {row}" if name is None else f"Row {row}, {name} {X.index[row]}"


def _true_answers(y: Any, row_count: int) -> np.ndarray:
    truth = batches.as_array(y)
    if truth.shape[1:] == (1,):
        truth = truth[:, 0]
    if truth.shape != (row_count,):
        raise DataError(f"y must hold one answer for each of the {row_count} rows, not shape {truth.shape}.")
    return truth


def _check_rows(rows: Sequence[int], row_count: int) -> None:
    is_short_list = options.Check(
        lambda value: np.ndim(value) == 1 and 0 < len(value) <= MAX_ROWS, f"a list of 1 to {MAX_ROWS} row numbers"
    )
    is_short_list.verify("rows", rows)
    for row in rows:
        options.whole(0, row_count - 1).verify("each row", row)


def _answers(adapter: Adapter, table: Table, truth: np.ndarray | None, rows: np.ndarray) -> Answers:
    labels = None if truth is None else truth[rows]
    is_labelled = np.zeros(len(rows), bool) if labels is None else pd.notna(labels)
    return Answers.of(adapter, table.mix(rows, 1), labels, is_labelled)


def _targets(answers: Answers, few: Answers) -> Any:
    """For advice: any other class; or for a regression, the other side of the median prediction."""
    if answers.classifier:
        return None
    median = float(np.median(answers.predictions))
    return [(None, median) if prediction > median else (median, None) for prediction in few.predictions]


def _name(adapter: Adapter) -> str:
    return getattr(adapter.model, "__name__", type(adapter.model).__name__)


def _unseen(adapter: Adapter, table: Table) -> list[str]:
    """Categories that the model was not trained on. It may treat them as it likes, without a word."""
    notes = []
    for position, vocabulary in adapter.vocabularies().items():
        column = table.column(table.model_positions[position])
        trained_on = set(vocabulary.levels or ())
        if trained_on and (unseen := [level for level in column.levels.tolist() if level not in trained_on]):
            notes.append(f"{column.name}: {format_list(unseen, 5)}")
    return notes


def _output(few: Answers, result: Any, row: int) -> Any:
    """The output to draw for a row: that of its predicted class, if it has one of its own."""
    label = few.predictions.tolist()[row]
    return label if few.classifier and label in result.output_names else None


def _alone(result: Any, row: int) -> Any:
    """One row's attribution, whose plot then shows no row number."""
    return attrs.evolve(result[row], ids=None)


def _drawn(study: Study, result: Any, *arguments: Any, heading: Any = None, **keywords: Any) -> str:
    """A result's plot as the address of an image, or nothing if it cannot be drawn."""
    picture = io.StringIO()
    try:
        # The browser sets the text, and has fonts for scripts that matplotlib's lack.
        with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "pellucid"}), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
            figure = result.plot(*arguments, **keywords)
            if heading is not None:
                figure.suptitle(plots.label(heading), fontweight="bold")
            figure.savefig(picture, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
            plt.close(figure)
    except Exception as error:  # The result may be a stranger's.
        study.failed(f"the plot of {result.info.method}", error)
        return ""
    valid = re.sub(r"[\x00-\x08\x0b\x0c\x0e-\x1f]", " ", picture.getvalue())
    return "data:image/svg+xml;base64," + base64.b64encode(valid.encode(errors="replace")).decode()


@functools.cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    filters: dict[str, Callable[..., Any]] = {
        "cell": format_value,
        "exact": format_exact,
        "table": lambda columns: Markup(html_table(columns, 30)),
    }
    environment.filters.update(filters)
    return environment.from_string(Path(__file__).with_name("page.html").read_text(encoding="utf-8"))
