"""The section on what drives a model of tables: a ranking, and a panel for each of the strongest features."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from pellucid import Attribution, Importance
from pellucid.data import Column
from pellucid_report.analysis import drivers
from pellucid_report.analysis.disclosure import Disclosure
from pellucid_report.analysis.study import Study
from pellucid_report.pages import charts, wording
from pellucid_report.pages.page import Draft

if TYPE_CHECKING:  # Their plugins may not be installed.
    from pellucid import Effects

_FEATURES = 15  # In a ranking, and with a panel.
_OUTPUTS = 6


def add_drivers(
    draft: Draft, study: Study, attribution: Attribution | None, row_names: Sequence[str], id_columns: Sequence[Any]
) -> None:
    importance = study.importance()
    table = study.sample.table
    disclosure = draft.disclosure
    ranking = list(map(disclosure.column_name, table.names))
    if importance is not None:
        with draft.part("the ranking by importance"):
            ranking, chart = _ranked(importance)
            how = wording.of_importance(importance)
            draft.content["importance"] = {"chart": chart, "how": how, "result": importance}
    columns = {}
    if attribution is not None:
        with draft.part("the ranking by attribution"):
            explained = table.part(slice(len(attribution)))
            named = (disclosure.named(explained.column(position)) for position in range(len(table.names)))
            columns = {column.name: column for column in named}
            ranking = list(drivers.credit_of(attribution))
            draft.summary.append((drivers.in_words(attribution, list(columns.values()), disclosure), "drivers"))
            sizes = np.abs(attribution.values).mean(axis=0).sum(axis=1)
            shown = [sizes[(attribution.feature_names or ()).index(name)] for name in ranking[:_FEATURES]]
            chart = charts.bars(
                "What moves the prediction", ranking[:_FEATURES], {"": shown}, f"mean size, in {attribution.space}"
            )
            draft.content["attribution"] = {"chart": chart, "result": attribution}
    panels = []
    for name in ranking[:_FEATURES]:
        panel: dict[str, Any] = {"name": name, "charts": []}
        panels.append(panel)
        if name in id_columns:
            panel["text"] = "It looks like an ID, so it has no curve."
            continue
        if name in disclosure.flag_aliases.values():
            panel["text"] = "Its name is not given, since it may be that of a rare category."
            panel["is_withheld"] = True
            continue
        effects = study.effect(name) if name in table.names else None
        with draft.part(f"the charts of {name}", quietly=True):
            if effects is not None:
                _add_effect(panel, effects, table.column(table.position(name)), disclosure)
            if attribution is not None and name in columns:
                _add_attributions(panel, attribution, columns, row_names, disclosure)
    draft.content["panels"] = panels


def _ranked(importance: Importance) -> tuple[list[Any], charts.Chart]:
    order = np.argsort(-np.abs(importance.values - importance.neutral).sum(axis=1), kind="stable")
    names = [importance.feature_names[position] for position in order]
    shown = order[:_FEATURES]
    series = {name: importance.values[shown, output] for output, name in enumerate(importance.output_names[:3])}
    margins = (importance.interval[1] - importance.values)[shown, 0] if len(series) == 1 else None
    axis = str(importance.output_names[0]) if len(series) == 1 else ""
    return names, charts.bars("What the model relies on", names[:_FEATURES], series, axis, margins)


def _add_effect(panel: dict[str, Any], effects: "Effects", column: Column, disclosure: Disclosure) -> None:
    effect = disclosure.effect(effects.effects[0], column)
    if effect is None:
        panel["is_withheld"] = True
        return
    by_strength = np.argsort(-np.ptp(effect.values, axis=0), kind="stable")
    strongest = [output for output in by_strength if not disclosure.is_rare_class(effects.output_names[output])]
    if disclosure.aliases and len(strongest) < 2:
        panel["has_rare_class"] = True  # The curve of the only other class would be the rare one's, upside down.
        return
    outputs = {int(output): effects.output_names[output] for output in sorted(strongest[:_OUTPUTS])}
    panel["method"] = effects.info.method
    panel["charts"].append(charts.effect(effect, outputs, wording.scale_of(effects)))


def _add_attributions(
    panel: dict[str, Any],
    attribution: Attribution,
    columns: dict[Any, Column],
    row_names: Sequence[str],
    disclosure: Disclosure,
) -> None:
    name = panel["name"]
    position = (attribution.feature_names or ()).index(name)
    output = drivers.main_output(attribution, position)
    partner = attribution.strongest_interaction(name, attribution.output_names[output])
    interaction = "No interaction stands out." if partner is None else f"It interacts most with {partner}."
    panel["text"] = f"{name}: {drivers.direction(attribution, columns[name], disclosure)}. {interaction}"
    if disclosure.shows_rows:
        values = attribution.values[:, position, output]
        scale = attribution.scale(output)
        panel["charts"].append(charts.dependence(columns[name], values, columns.get(partner), row_names, scale))
