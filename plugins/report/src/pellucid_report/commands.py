"""`pellucid report`, `explain` and `show`. What is heavy is imported only once a command runs."""

import ast
import csv
import inspect
import os
import textwrap
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import attrs
import click

import pellucid
from pellucid import DataError, ModelError, OptionError, options, registry
from pellucid.toolkit import format_list

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_OUTPUT = click.Path(dir_okay=False, path_type=Path)


def _names(context: Any, parameter: Any, values: tuple[str, ...]) -> list[str]:
    """An option that may be repeated, or hold several names with commas between them."""
    return [name.strip() for line in csv.reader(values) for name in line]


def _numbers(context: Any, parameter: Any, values: tuple[str, ...]) -> list[int] | None:
    try:
        return [int(number) for number in _names(context, parameter, values)] or None
    except ValueError as error:
        raise click.BadParameter("give row numbers, such as 0,17,42") from error


def _settings(context: Any, parameter: Any, values: tuple[str, ...]) -> dict[str, Any]:
    settings = {}
    for name, equals, text in (pair.partition("=") for pair in values):
        if not equals:
            raise click.BadParameter(f"write NAME=VALUE, not {name!r}")
        try:
            settings[name.replace("-", "_")] = ast.literal_eval({"true": "True", "false": "False"}.get(text, text))
        except (ValueError, SyntaxError):
            settings[name.replace("-", "_")] = text
    return settings


def _inputs(command: Callable[..., Any]) -> Callable[..., Any]:
    """The arguments and options that say what to explain."""
    several: dict[str, Any] = {"multiple": True, "callback": _names, "metavar": "A,B"}
    for decorate in reversed(
        [
            click.argument("model", type=_FILE),
            click.argument("data", type=_FILE),
            click.option("--label", metavar="COLUMN", help="The column of true answers."),
            click.option("--id", "id_column", metavar="COLUMN", help="The column that names the rows."),
            click.option(
                "--rows", multiple=True, callback=_numbers, metavar="0,17", help="The rows to explain, counted from 0."
            ),
            click.option("--trust", is_flag=True, help="Open a model whose format can run code, such as a pickle."),
            click.option(
                "--returns",
                type=click.Choice(["values", "logits", "probabilities", "scores", "labels"]),
                help="What a network returns.",
            ),
            click.option("--classes", help="The classes, in the order of the model's outputs.", **several),
            click.option("--offset", help="The column of a booster's base_margin or init_score.", **several),
            click.option("--text", help="Columns to keep as text.", **several),
            click.option("--numbers", help="Columns of numbers that look like codes.", **several),
            click.option("--dates", help="Columns of ISO dates.", **several),
            click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark, where it is unclear."),
            click.option("--encoding", default="utf-8", metavar="NAME", help="Of a CSV file, such as cp1252."),
            click.option("--sheet", help="The sheet of a workbook."),
            click.option("--seed", default=0, type=click.IntRange(0), help="For all that is random."),
            click.option("--jobs", type=int, help="The number of workers; -1 for every core."),
            click.option("--quiet", "-q", is_flag=True, help="Show no progress."),
        ]
    ):
        command = decorate(command)
    return command


def _check_output(output: Path | None, *inputs: Path | None) -> None:
    os.environ["MPLBACKEND"] = "Agg"
    if output is not None and not output.parent.is_dir():
        raise OptionError(f"There is no folder {output.parent} to write to.")
    if output is not None and output.exists() and any(path and output.samefile(path) for path in inputs):
        raise OptionError(f"The output would replace the input {output}. Choose another name.")


def _open_inputs(model: Path, data: Path, flags: dict[str, Any]) -> tuple[Any, Callable[[Path], tuple[Any, Any]], Any]:
    """The adapter, a function that reads a file's rows and labels for it, and the IDs of the data's rows."""
    from pellucid_report import open_model

    adapter = pellucid.adapt(
        open_model(model, trust=flags["trust"]),
        returns=flags["returns"],
        classes=flags["classes"] or None,
        offset=flags["offset"] or None,
    )
    settings = {name: flags[name] for name in ("label", "text", "numbers", "dates", "decimal", "encoding", "sheet")}
    first = _read(data, adapter, settings | {"id_column": flags["id_column"]})
    # A model that knows no names was trained on an array, and gets one.
    bare = adapter.feature_names is None and all(dtype.kind in "biuf" for dtype in first[0].dtypes)
    named = pellucid.adapt(adapter, feature_names=first[0].columns) if bare else adapter

    def read(path: Path) -> tuple[Any, Any]:
        X, y = first if path == data else _read(path, named, settings)
        return X.to_numpy(float) if bare else X, y

    return named, read, first[0].index if flags["id_column"] else None


def _read(path: Path, adapter: Any, settings: dict[str, Any]) -> tuple[Any, Any]:
    """`read_table`, which says on standard error what the model never saw, even when all else is quiet."""
    from pellucid_report import UnseenDataWarning, read_table

    with warnings.catch_warnings(record=True, action="always", category=UnseenDataWarning) as caught:
        table = read_table(path, adapter, **settings)
    for warning in caught:
        if warning.category is UnseenDataWarning:
            click.echo(textwrap.indent(str(warning.message), "Warning: "), err=True)
    return table


def _check_model_takes(adapter: Any, X: Any) -> None:
    """If the model refuses the rows, its own message rarely names the column at fault."""
    try:
        adapter.predict(X[:100])
    except (DataError, ModelError) as error:
        kinds = [dtype.kind for dtype in getattr(X, "dtypes", ())]
        texts = [
            X.columns[place] for place, kind in enumerate(kinds) if kind == "O" and place not in adapter.categorical
        ]
        hint = (
            f" The columns {format_list(texts)} were read as text; see --numbers, --dates and --label." if texts else ""
        )
        advice = "It must take a table. Parquet keeps types that other files cannot."
        raise DataError(f"The model does not take this data.{hint} {advice}\n{error}") from error


@click.command()
@_inputs
@click.option("--frozen", multiple=True, callback=_names, metavar="A,B", help="Columns that recourse may not change.")
@click.option("--increase", multiple=True, callback=_names, metavar="A,B", help="Columns that it may only raise.")
@click.option("--decrease", multiple=True, callback=_names, metavar="A,B", help="Columns that it may only lower.")
@click.option("--output", "-o", type=_OUTPUT, default="report.html", show_default=True, help="The page to write.")
def report(model: Path, data: Path, output: Path, **flags: Any) -> None:
    """Explain a MODEL on its DATA, on one HTML page.

    \b
    pellucid report model.joblib data.csv --label income --trust -o out.html
    pellucid report booster.json data.parquet --label paid --classes no,yes --frozen age
    """
    from pellucid_report import page

    _check_output(output, model, data)
    adapter, read, _ = _open_inputs(model, data, flags)
    _check_model_takes(adapter, read(data)[0])
    report_options = {name: flags[name] for name in ("rows", "frozen", "increase", "decrease", "seed")}
    finished = page.report(
        adapter,
        *read(data),
        title=f"{model.name} on {data.name}",
        n_jobs=flags["jobs"],
        progress=not flags["quiet"],
        **report_options,
    )
    finished.save(output)
    for name, why in finished.problems:
        click.echo(f"Left out: {name}. {why}", err=True)
    if not flags["quiet"]:
        click.echo(f"Wrote {output}", err=True)


@click.command()
@click.argument("method")
@_inputs
@click.option(
    "--option", "settings", multiple=True, callback=_settings, metavar="NAME=VALUE", help="An option of the method."
)
@click.option(
    "--argument",
    "arguments",
    multiple=True,
    callback=_settings,
    metavar="NAME=VALUE",
    help="An argument of its explain.",
)
@click.option("--fit", type=_FILE, help="The data to fit the method on. By default DATA; for tree-shap, none.")
@click.option("--output", "-o", type=_OUTPUT, help="A .pellucid, .csv or .png file. Without it, the result is printed.")
def explain(
    method: str,
    model: Path,
    data: Path,
    output: Path | None,
    fit: Path | None,
    settings: dict[str, Any],
    arguments: dict[str, Any],
    **flags: Any,
) -> None:
    """Run one METHOD on a MODEL and its DATA.

    \b
    pellucid explain shap booster.json data.csv --id customer -o why.csv
    pellucid explain ale booster.txt data.xlsx --argument "features=['age']" -o age.png
    pellucid explain recourse model.joblib data.csv --trust --rows 3 --option frozen=sex
    """
    from pellucid.data import frames
    from pellucid_report import export

    _check_output(output, model, data, fit)
    if output is not None:
        export.check_ending(output)
    explainer_class = registry.get(method)
    spec = registry.spec(method)
    takes = sorted(spec.data)
    adapter, read, ids = _open_inputs(model, data, flags)
    X, y = read(data)
    training_data = read(fit or data)
    if "table" not in takes:
        if "text" not in takes or X.shape[1] != 1:
            raise OptionError(
                f"{method} takes {' or '.join(takes)}s. From a file, only a table or one column of text can be "
                "explained."
            )
        X = frames.by_position(X)[:, 0]
    else:
        _check_model_takes(adapter, X)
    if rows := flags["rows"]:
        for row in rows:
            options.whole(0, len(X) - 1).verify("each row", row)
        X = frames.by_position(X)[rows]
        y = None if y is None else frames.by_position(y)[rows]
    defaults = {"seed": flags["seed"], "n_jobs": flags["jobs"], "progress": False if flags["quiet"] else None}
    if fit is None and spec.fit:
        defaults |= spec.sample_options
    explainer = explainer_class(adapter, **defaults | settings)
    if fit or spec.fit:
        explainer.fit(*training_data)
    signature = inspect.signature(explainer.explain)
    if y is not None and explainer.takes_labels:
        if y.hasnans:
            click.echo(f"Leaving out {y.isna().sum()} rows without a label.", err=True)
            rows = [row for row, is_labelled in zip(rows or range(len(y)), y.notna(), strict=True) if is_labelled]
            X = X[y.notna().to_numpy()]
            y = y.dropna()
        arguments = {"y": y} | arguments
    classes_by_text = {str(label): label for label in adapter.classes or ()}
    if str(arguments.get("target")) in classes_by_text:
        arguments["target"] = classes_by_text[str(arguments["target"])]
    try:
        signature.bind(X, **arguments)
    except TypeError as error:
        raise OptionError(f"The explain of {method} {error}.") from error
    result = explainer.explain(X, **arguments)
    if isinstance(result, pellucid.ResultByRow):
        result = attrs.evolve(result, ids=None if ids is None else frames.row_ids(ids[rows or slice(None)].to_series()))
    if rows and result.by_row:
        result.info.details["data_rows"] = rows
    _deliver(result, output, flags["quiet"])


@click.command()
@click.argument("file", type=_FILE)
@click.option("--output", "-o", type=_OUTPUT, help="Write it as a .csv or .png file instead of printing it.")
def show(file: Path, output: Path | None) -> None:
    """Print the result in a .pellucid FILE.

    \b
    pellucid show why.pellucid
    pellucid show why.pellucid -o why.png
    """
    from pellucid_report import export

    _check_output(output, file)
    if output is not None:
        export.check_ending(output)
    _deliver(pellucid.load(file), output, False)


def _deliver(result: Any, output: Path | None, quiet: bool) -> None:
    from pellucid_report import export

    rows = result.info.details.get("data_rows")
    shows_data_rows = output is not None and output.suffix.lower() == ".csv"
    if rows and not (quiet or shows_data_rows):
        click.echo(f"The result's rows, from 0, are the data's rows {format_list(rows)}.", err=True)
    if output is None:
        return click.echo(result)
    export.write(result, output)
    if not quiet:
        click.echo(f"Wrote {output}", err=True)
