"""The finished page, and how a template is made into one."""

import base64
import contextlib
import functools
import hashlib
import html
import io
import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs
import jinja2
import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import plotly.offline
from jinja2.utils import htmlsafe_json_dumps
from markupsafe import Markup
from plotly.utils import PlotlyJSONEncoder

from pellucid import Adapter, PellucidError, __version__, registry, toolkit
from pellucid.toolkit import atomic_write, describe_error, format_exact, format_value, html_table
from pellucid_report.analysis.disclosure import Disclosure
from pellucid_report.analysis.findings import Finding
from pellucid_report.analysis.quality import Answers
from pellucid_report.pages.charts import Chart

_TEMPLATES = Path(__file__).parents[1] / "templates"
_CHART = Markup(
    '<div class="chart" role="img" aria-label="{}" data-chart="{}" data-name="{}" style="height:{}px"></div>'
)


@attrs.frozen(repr=False)
class Report:
    """One page that works offline.

    Attributes:
        html: The whole page.
        problems: Each part that is missing or failed, with the reason.
        summary: The sentences at the top of the page.
        findings: What the summary says deserves a look. Each has a `kind`, a `text` and a `section`.
    """

    html: str
    problems: tuple[tuple[str, str], ...]
    summary: tuple[str, ...] = ()
    findings: tuple[Finding, ...] = ()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the page. A file that is there is replaced only once the new one is whole."""
        with atomic_write(path) as file:
            file.write(self.html.encode())

    def __repr__(self) -> str:
        return "\n".join([*self.summary, *(f"- {finding.text}" for finding in self.findings)])

    def _repr_html_(self) -> str:
        style = "width:100%;height:80vh;border:0"
        return f'<iframe sandbox="allow-scripts" srcdoc="{html.escape(self.html)}" style="{style}"></iframe>'


@attrs.define
class Draft:
    """A page in the making. `content` is what its template shows; a part that is absent there is left out."""

    title: str
    progress: bool | None
    disclosure: Disclosure
    shared_options: Mapping[str, Any]  # For every method.
    content: dict[str, Any] = attrs.Factory(dict)
    data: dict[str, Any] = attrs.Factory(dict)  # For the page's script.
    summary: list[tuple[str, str]] = attrs.Factory(list)  # Each sentence with its section.
    findings: list[Finding] = attrs.Factory(list)
    problems: list[tuple[str, str]] = attrs.Factory(list)

    def sampled(self, count: int, most: int) -> np.ndarray:
        """Some of `count` rows, shuffled."""
        return np.random.default_rng(self.shared_options["seed"]).permutation(count)[:most]

    def explainer(self, method: str, adapter: Adapter, **options: Any) -> Any:
        return registry.get(method)(adapter, **self.shared_options, **options)

    def disclosed(self, answers: Answers) -> Answers:
        """The answers as the page may show them. They settle which classes it names."""
        answers = attrs.evolve(answers, truth=self.disclosure.known_truth(answers.truth))
        self.disclosure = self.disclosure.with_aliases(answers)
        return self.disclosure.renamed(answers)

    def too_few(self, rows: int) -> Report | None:
        """The whole page, if there are so few rows that any figure would give them away."""
        if rows >= self.disclosure.min_rows:
            return None
        self.summary.append((f"A page without rows needs at least {self.disclosure.min_rows} to sum up.", "summary"))
        return self.finished("base.html")

    def tell(self, step: str) -> None:
        if self.progress:
            print(f"report: {step}", file=sys.stderr, flush=True)

    def failed(self, name: str, error: BaseException) -> None:
        problem = name, str(error) if isinstance(error, PellucidError) else describe_error(error)
        if problem not in self.problems:
            self.problems.append(problem)

    @contextlib.contextmanager
    def part(self, name: str, quietly: bool = False) -> Iterator[None]:
        """Whatever goes wrong in a part is named on the page, and costs the others nothing."""
        if not quietly:
            self.tell(name)
        try:
            yield
        except (Exception, SystemExit) as error:  # The method may be a stranger's.
            self.failed(name, error)

    def picture(self, result: Any, form: str = "svg") -> str:
        """A result's own plot as the address of an image; empty if it cannot be drawn."""
        picture = io.BytesIO()
        try:
            # The browser sets the text, and has fonts for scripts that matplotlib's lack.
            with (
                matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "pellucid"}),
                toolkit.quietly(UserWarning),
            ):
                figure = result.plot()
                undated = dict.fromkeys(["Creator", "Date", "Format", "Type"]) if form == "svg" else None
                figure.savefig(picture, format=form, metadata=undated, dpi=90)
                plt.close(figure)
        except Exception as error:
            self.failed(f"the plot of {result.info.method}", error)
            return ""
        content = picture.getvalue()
        if form == "svg":
            content = re.sub(rb"[\x00-\x08\x0b\x0c\x0e-\x1f]", b" ", content)
            form = "svg+xml"
        return f"data:image/{form};base64,{base64.b64encode(content).decode()}"

    def finished(self, template: str) -> Report:
        self.tell("drawing")
        charts: list[Chart] = []

        def place(chart: Chart, name: str = "") -> Markup:
            charts.append(chart)
            label = html.unescape(chart["layout"]["title"]["text"].replace("<br>", " "))
            return _CHART.format(label, len(charts) - 1, name, chart["layout"].get("height", 340))

        def as_json() -> Markup:
            return htmlsafe_json_dumps(self.data | {"charts": charts}, cls=PlotlyJSONEncoder, separators=(",", ":"))

        helpers = {"chart": place, "as_json": as_json, "scripts": _scripts(), "version": __version__}
        content = self.content | helpers | {"draft": self, "include_rows": self.disclosure.shows_rows}
        page = _environment().get_template(template).render(content)
        summary = tuple(sentence for sentence, _ in self.summary)
        return Report(page.encode(errors="replace").decode(), tuple(self.problems), summary, tuple(self.findings))


@functools.cache
def _scripts() -> Sequence[tuple[Markup, str]]:
    """Each script with its hash. The page's policy lets no other run, whatever a user's text may hold."""
    codes = plotly.offline.get_plotlyjs(), (_TEMPLATES / "page.js").read_text(encoding="utf-8")
    return [(Markup(code), base64.b64encode(hashlib.sha256(code.encode()).digest()).decode()) for code in codes]


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {
        "cell": format_value,
        "exact": format_exact,
        "count": "{:,}".format,
        "table": lambda columns: Markup('<div class="scroll" tabindex="0">{}</div>').format(
            Markup(html_table(columns, 30))
        ),
    }
    return environment
