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

import click

import pellucid
from pellucid import DataError, ModelError, OptionError, options, registry
from pellucid.toolkit import format_list

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_OUTPUT = click.Path(dir_okay=False, path_type=Path)


def _names(context: Any, parameter: Any, given: tuple[str, ...]) -> list[str]:
    """An option that may be repeated, or hold several names with commas between them."""
    return [name.strip() for line in csv.reader(given) for name in line]


def _numbers(context: Any, parameter: Any, given: tuple[str, ...]) -> list[int] | None:
    try:
        return [int(number) for number in _names(context, parameter, given)] or None
    except ValueError as error:
        raise click.BadParameter("give row numbers, such as 0,17,42") from error


def _settings(context: Any, parameter: Any, given: tuple[str, ...]) -> dict[str, Any]:
    settings = {}
    for name, equals, text in (pair.partition("=") for pair in given):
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
    if output is not None and output.exists() and any(own and output.samefile(own) for own in inputs):
        raise OptionError(f"The output would replace the input {output}. Choose another name.")


def _opened(model: Path, data: Path, given: dict[str, Any]) -> tuple[Any, Callable[[Path], tuple[Any, Any]]]:
    """The adapter, and a function that reads a file's rows and labels for it."""
    from pellucid_report import open_model

    adapter = pellucid.adapt(
        open_model(model, trust=given["trust"]),
        returns=given["returns"],
        classes=given["classes"] or None,
        offset=given["offset"] or None,
    )
    settings = {name: given[name] for name in ("label", "text", "numbers", "dates", "decimal", "encoding", "sheet")}
    first = _read(data, adapter, settings)
    # A model that knows no names was trained on an array, and gets one.
    bare = adapter.feature_names is None and all(dtype.kind in "biuf" for dtype in first[0].dtypes)
    named = pellucid.adapt(adapter, feature_names=first[0].columns) if bare else adapter

    def read(path: Path) -> tuple[Any, Any]:
        X, y = first if path == data else _read(path, named, settings)
        return X.to_numpy(float) if bare else X, y

    return named, read


def _read(path: Path, adapter: Any, settings: dict[str, Any]) -> tuple[Any, Any]:
    """`read_table`, which says on standard error what the model never saw, even when all else is quiet."""
    from pellucid_report import UnseenDataWarning, read_table

    with warnings.catch_warnings(record=True, action="always", category=UnseenDataWarning) as caught:
        table = read_table(path, adapter, **settings)
    for warning in caught:
        if warning.category is UnseenDataWarning:
            click.echo(textwrap.indent(str(warning.message), "Warning: "), err=True)
    return table


def _try(adapter: Any, X: Any) -> None:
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
def report(model: Path, data: Path, output: Path, **given: Any) -> None:
    """Explain a MODEL on its DATA, on one HTML page.

    \b
    pellucid report model.joblib data.csv --label income --trust -o out.html
    pellucid report booster.json data.parquet --label paid --classes no,yes --frozen age
    """
    from pellucid_report import page

    _check_output(output, model, data)
    adapter, read = _opened(model, data, given)
    _try(adapter, read(data)[0])
    wishes = {name: given[name] for name in ("rows", "frozen", "increase", "decrease", "seed")}
    made = page.report(
        adapter,
        *read(data),
        title=f"{model.name} on {data.name}",
        n_jobs=given["jobs"],
        progress=not given["quiet"],
        **wishes,
    )
    made.save(output)
    for name, why in made.problems:
        click.echo(f"Left out: {name}. {why}", err=True)
    if not given["quiet"]:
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
    **given: Any,
) -> None:
    """Run one METHOD on a MODEL and its DATA.

    \b
    pellucid explain tree-shap booster.json data.csv -o why.csv
    pellucid explain ale booster.txt data.xlsx --argument "features=['age']" -o age.png
    pellucid explain recourse model.joblib data.csv --trust --rows 3 --option frozen=sex
    """
    from pellucid_report import exporting

    _check_output(output, model, data, fit)
    if output is not None:
        exporting.check_ending(output)
    kind, spec = registry.get(method), registry.spec(method)
    takes = sorted(spec.data)
    adapter, read = _opened(model, data, given)
    (X, y), known = read(data), read(fit or data)
    if "table" not in takes:
        if "text" not in takes or X.shape[1] != 1:
            raise OptionError(
                f"{method} takes {' or '.join(takes)}s. From a file, only a table or one column of text can be "
                "explained."
            )
        X = X.iloc[:, 0]
    else:
        _try(adapter, X)
    if rows := given["rows"]:
        for row in rows:
            options.whole(0, len(X) - 1).verify("each row", row)
        X, y = getattr(X, "iloc", X)[rows], None if y is None else y.iloc[rows]
    defaults = {"seed": given["seed"], "n_jobs": given["jobs"], "progress": False if given["quiet"] else None}
    if fit is None and spec.fit:
        defaults |= spec.sample_options
    explainer = kind(adapter, **defaults | settings)
    if fit or spec.fit:
        explainer.fit(*known)
    signature = inspect.signature(explainer.explain)
    if y is not None and explainer.takes_labels:
        if y.hasnans:
            click.echo(f"Leaving out {y.isna().sum()} rows without a label.", err=True)
            rows = [row for row, known in zip(rows or range(len(y)), y.notna(), strict=True) if known]
            X, y = X[y.notna().to_numpy()], y.dropna()
        arguments = {"y": y} | arguments
    if str(arguments.get("target")) in (classes := {str(label): label for label in adapter.classes or ()}):
        arguments["target"] = classes[str(arguments["target"])]
    try:
        signature.bind(X, **arguments)
    except TypeError as error:
        raise OptionError(f"The explain of {method} {error}.") from error
    result = explainer.explain(X, **arguments)
    if rows and result.by_row:
        result.info.details["data_rows"] = rows
    _deliver(result, output, given["quiet"])


@click.command()
@click.argument("file", type=_FILE)
@click.option("--output", "-o", type=_OUTPUT, help="Write it as a .csv or .png file instead of printing it.")
def show(file: Path, output: Path | None) -> None:
    """Print the result in a .pellucid FILE.

    \b
    pellucid show why.pellucid
    pellucid show why.pellucid -o why.png
    """
    from pellucid_report import exporting

    _check_output(output, file)
    if output is not None:
        exporting.check_ending(output)
    _deliver(pellucid.load(file), output, False)


def _deliver(result: Any, output: Path | None, quiet: bool) -> None:
    from pellucid_report import exporting

    if (rows := result.info.details.get("data_rows")) and not (quiet or (output and output.suffix.lower() == ".csv")):
        click.echo(f"The result's rows, from 0, are the data's rows {format_list(rows)}.", err=True)
    if output is None:
        return click.echo(result)
    exporting.write(result, output)
    if not quiet:
        click.echo(f"Wrote {output}", err=True)
