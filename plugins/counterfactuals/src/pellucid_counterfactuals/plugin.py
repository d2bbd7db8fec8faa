"""Describes the methods to the registry."""

from pellucid import ExplainerSpec, ReportUse, hookimpl

_METHODS = [
    ("counterfactual", "gradient.wachter:Wachter", "What is the nearest input with another outcome?", {"smooth"}),
    ("cem", "gradient.cem:PertinentNegative", "What, if added, would change the outcome?", {"smooth"}),
    (
        "pertinent-positive",
        "gradient.positives:PertinentPositive",
        "What is the least that keeps the class?",
        {"smooth", "classes"},
    ),
    (
        "counterfactual-proto",
        "gradient.prototypes:Prototypes",
        "Which change leads towards typical cases of another outcome?",
        set(),
    ),
    ("counterfactual-rl", "rl.explainer:Reinforced", "Which changes flip each of very many rows?", {"classes"}),
]


@hookimpl
def pellucid_explainers() -> list[ExplainerSpec]:
    question = "What is the smallest realistic change that gets the wanted outcome?"
    return [
        ExplainerSpec(
            "recourse",
            "pellucid_counterfactuals.recourse.explainer:Recourse",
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
