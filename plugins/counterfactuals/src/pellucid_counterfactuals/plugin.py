"""Describes the methods to the registry."""

from pellucid import ExplainerSpec, ReportUse, hookimpl

_METHODS = [
    ("counterfactual", "methods.wachter:Wachter", "What is the nearest input with another outcome?", {"smooth"}),
    ("cem", "methods.cem:PertinentNegative", "What, if added, would change the outcome?", {"smooth"}),
    (
        "pertinent-positive",
        "methods.positives:PertinentPositive",
        "What is the least that keeps the class?",
        {"smooth", "classes"},
    ),
    (
        "counterfactual-proto",
        "methods.prototypes:Prototypes",
        "Which change leads towards typical cases of another outcome?",
        set(),
    ),
    ("counterfactual-rl", "methods.reinforced:Reinforced", "Which changes flip each of very many rows?", {"classes"}),
]


@hookimpl
def pellucid_explainers() -> list[ExplainerSpec]:
    question = "What is the smallest realistic change that gets the wanted outcome?"
    return [
        ExplainerSpec(
            "recourse",
            "pellucid_counterfactuals.methods.recourse:Recourse",
            question=question,
            report=ReportUse(section="advice", options={"count": 3}),
        ),
        *(
            ExplainerSpec(
                name,
                f"pellucid_counterfactuals.{path}",
                question=its_question,
                data={"table", "image"},
                needs=needs,
                report=None,
            )
            for name, path, its_question, needs in _METHODS
        ),
    ]


@hookimpl
def pellucid_results() -> list[str]:
    return [
        "pellucid_counterfactuals.results.essentials:Essentials",
        "pellucid_counterfactuals.results.summary:RecourseSummary",
    ]
