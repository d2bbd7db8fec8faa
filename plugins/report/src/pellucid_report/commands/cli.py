"""`pellucid report`, `explain` and `show`. What is heavy is imported only once a command runs."""

import ast
import csv
import inspect
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import attrs
import click

import pellucid
from pellucid import OptionError, options, registry
from pellucid.toolkit import format_list

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_OUTPUT = click.Path(dir_okay=False, path_type=Path)


def _names(context: Any, parameter: Any, values: tuple[str, ...]) -> list[str]:
    """An option that may be repeated, or hold several names with commas between them."""
    return [name.strip() for line in csv.reader(values) for name in line]


_SEVERAL: dict[str, Any] = {"multiple": True, "callback": _names, "metavar": "A,B"}  # For an option of names.


def _model(context: Any, parameter: Any, path: Path | None) -> Path | None:
    from pellucid_report.readers.models.opening import is_of_hugging_face

    if path is not None and not (path.exists() or is_of_hugging_face(path)):
        raise click.BadParameter(f"the file {path} does not exist.")
    return path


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
    for decorate in reversed(
        [
            click.argument("model", type=click.Path(path_type=Path), callback=_model),
            click.argument("data", type=click.Path(exists=True, path_type=Path)),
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
            click.option("--classes", help="The classes, in the order of the model's outputs.", **_SEVERAL),
            click.option("--offset", help="The column of a booster's base_margin or init_score.", **_SEVERAL),
            click.option(
                "--text", help="Columns to keep as text; for a model of texts, the one that it reads.", **_SEVERAL
            ),
            click.option("--numbers", help="Columns of numbers that look like codes.", **_SEVERAL),
            click.option("--dates", help="Columns of ISO dates.", **_SEVERAL),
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
    if output is None:
        return
    if not output.parent.is_dir():
        raise OptionError(f"There is no folder {output.parent} to write to.")
    if output.exists() and any(path and path.exists() and output.samefile(path) for path in inputs):
        raise OptionError(f"The output would replace the input {output}. Choose another name.")


@click.command()
@_inputs
@click.option("--title", help="The page's heading.")
@click.option("--by", metavar="COLUMN", help="Compare the cohorts of this column.")
@click.option(
    "--against", type=click.Path(path_type=Path), callback=_model, metavar="MODEL", help="Compare with a challenger."
)
@click.option("--baseline", type=_FILE, metavar="DATA", help="Compare with the data of an earlier period.")
@click.option("--frozen", help="Columns that advice may not change.", **_SEVERAL)
@click.option("--increase", help="Columns that it may only raise.", **_SEVERAL)
@click.option("--decrease", help="Columns that it may only lower.", **_SEVERAL)
@click.option("--may-change", help="Protected columns that it may change.", **_SEVERAL)
@click.option("--no-rows", is_flag=True, help="Show nothing that fewer than five rows share, for sharing.")
@click.option("--audit", is_flag=True, help="For images: also look for shortcuts with DiVE.")
@click.option("--output", "-o", type=_OUTPUT, default="report.html", show_default=True, help="The page to write.")
def report(model: Path, data: Path, output: Path, against: Path | None, baseline: Path | None, **flags: Any) -> None:
    """Explain a MODEL on its DATA, on one HTML page.

    MODEL is a file, or the name or folder of a Hugging Face model. DATA is a table, or a folder with a folder of photos
    for each class.

    \b
    pellucid report model.joblib data.csv --label income --trust -o out.html
    pellucid report booster.json data.parquet --label paid --classes no,yes --by region
    pellucid report microsoft/resnet-50 photos/
    """
    from pellucid_report import reporting
    from pellucid_report.commands.inputs import Inputs, adapted

    _check_output(output, model, data, against, baseline)
    inputs = Inputs.of(model, data, flags, keep=[flags["by"]] if flags["by"] else [])
    texts = inputs.as_texts()
    if texts is None and not data.is_dir():
        inputs.check_model_takes_them()
    inputs = texts or inputs
    passed_on = "title", "rows", "frozen", "increase", "decrease", "may_change", "audit", "seed"
    finished = reporting.report(
        inputs.adapter,
        data if data.is_dir() else inputs.X,
        inputs.y,
        ids=None if data.is_dir() else inputs.ids,
        by=flags["by"] and inputs.column(flags["by"]),
        against=against and adapted(against, flags),
        baseline=baseline and inputs.read_like(baseline, needs_label=False),
        include_rows=not flags["no_rows"],
        n_jobs=flags["jobs"],
        progress=not flags["quiet"],
        **{name: flags[name] for name in passed_on},
    )
    finished.save(output)
    for name, why in finished.problems:
        click.echo(f"Left out: {name}. {why}", err=True)
    if not flags["quiet"]:
        click.echo(f"{finished}\nWrote {output}", err=True)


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
    from pellucid_report.commands import export
    from pellucid_report.commands.inputs import Inputs

    _check_output(output, model, data, fit)
    export.check_ending(output)
    explainer_class = registry.get(method)
    spec = registry.spec(method)
    inputs = Inputs.of(model, data, flags)
    if inputs.notice:
        click.echo(f"Warning: {inputs.notice}", err=True)
    texts = inputs.as_texts() if "text" in spec.data else None
    kind = "image" if data.is_dir() else "table" if texts is None else "text"
    if kind not in spec.data:
        raise OptionError(
            f"{method} takes {' or '.join(sorted(spec.data))}s. A file gives a table or one column of text, and a "
            "folder images."
        )
    if kind == "table":
        inputs.check_model_takes_them()
    inputs = texts or inputs
    adapter, X, y, ids = inputs.adapter, inputs.X, inputs.y, inputs.ids
    training_data = (X, y) if fit is None else inputs.read_like(fit)
    if rows := flags["rows"]:
        for row in rows:
            options.whole(0, len(X) - 1).verify("each row", row)
        X = [X[row] for row in rows] if kind == "image" else frames.by_position(X)[rows]
        y = None if y is None else frames.by_position(y)[rows]
    defaults = {"seed": flags["seed"], "n_jobs": flags["jobs"], "progress": False if flags["quiet"] else None}
    # A whole folder of photos is too much to read for a method that can do without.
    is_fitted_on_data = fit is None and spec.fit and (kind != "image" or "table" not in spec.data)
    if is_fitted_on_data:
        defaults |= spec.sample_options
    explainer = explainer_class(adapter, **defaults | settings)
    if fit or is_fitted_on_data:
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
    from pellucid_report.commands import export

    _check_output(output, file)
    export.check_ending(output)
    _deliver(pellucid.load(file), output, False)


def _deliver(result: Any, output: Path | None, quiet: bool) -> None:
    from pellucid_report.commands import export

    rows = result.info.details.get("data_rows")
    shows_data_rows = output is not None and output.suffix.lower() == ".csv"
    if rows and not (quiet or shows_data_rows):
        click.echo(f"The result's rows, from 0, are the data's rows {format_list(rows)}.", err=True)
    if output is None:
        return click.echo(result)
    export.write(result, output)
    if not quiet:
        click.echo(f"Wrote {output}", err=True)
