"""A trained policy that proposes counterfactuals for whole batches."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self

import attrs
import numpy as np
import torch
from torch import nn

from pellucid import Counterfactuals, DataError, ModelError, NotFittedError, OptionError, Run, explains_rows, options
from pellucid_counterfactuals.methods.base import Task
from pellucid_counterfactuals.methods.outcome import CounterfactualMethod
from pellucid_counterfactuals.search import autoencoders, solving
from pellucid_counterfactuals.search.autoencoders import Autoencoder, Encoding
from pellucid_counterfactuals.search.goals import ClassGoal
from pellucid_counterfactuals.search.problem import Answers, Problem
from pellucid_counterfactuals.search.rl.ddpg import Learner
from pellucid_counterfactuals.search.rl.policy import Policy, narrowed
from pellucid_counterfactuals.search.rl.proposals import Proposer
from pellucid_counterfactuals.search.rl.training import Episodes, Training

_HIDDEN = 256  # Units in each of the two hidden layers, as in the paper.
_LEARNING_RATE = 1e-3
_MIN_ROWS = 10  # Of the fitted data, of which a fifth is held out.
# A round of exploring takes as many rows as these allow.
_MIN_ROUND_ROWS = 16
_MAX_ROUND_ROWS = 1024
_MAX_ROUND_CELLS = 2**18
_MIN_CODE_SPREAD = 0.1  # Of the widest code's deviation, so that an unused code is not blown up.
_MAX_CHANGED_LABELS = 0.01  # Rounding may tip a few.


@attrs.frozen(eq=False, kw_only=True)
class Reinforced(CounterfactualMethod):
    """Learns in `fit` which step in an autoencoder's space reaches a class, under any constraints.

    Args:
        autoencoder: Your own (encoder, decoder). By default `fit` trains a small one.
        sparsity: The weight of changes in the actor's loss: a number, or one for numbers and one for categories.
        consistency: The weight of the gap between an action's code and that of the row that it became.
        max_steps: The most steps of training.
        patience: Training stops after this many checks, 200 steps apart, in which validity did not rise.
        reward: A function from new rows and their target classes to numbers from 0 to 1.
        actor: A function from the numbers of inputs and outputs to the torch module that proposes steps.
        critic: The same, for the module that learns what a step is worth.
        optimiser: A function from parameters to a torch optimiser.
        conditions: A function from a NumPy generator to a dict of constraints for one round of training. By default
            each row gets random ones.
        postprocess: A function from proposed rows and their originals to new rows. The constraints still bind these,
            and their changes are not undone.
        callback: Called at each check with a dict of the step, the validity and the losses.

    Example:
        ```python
        from sklearn.datasets import load_iris
        from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

        from pellucid_counterfactuals import Reinforced

        X, y = load_iris(return_X_y=True, as_frame=True)
        model = LinearDiscriminantAnalysis().fit(X, y)
        explainer = Reinforced(model, max_steps=200).fit(X)
        print(explainer.explain(X[:5], target=1))
        ```
    """

    rows_at_once: ClassVar[int] = 1000
    cells_at_once: ClassVar[int] = 2**17
    rounded: ClassVar[bool] = True

    autoencoder: Any = attrs.field(default=None, validator=autoencoders.choice)
    sparsity: Any = attrs.field(
        default=0.5,
        validator=options.number(0) | options.Check(lambda v: isinstance(v, tuple) and len(v) == 2, "a pair of them"),
    )
    consistency: float = attrs.field(default=0.1, validator=options.number(0))
    max_steps: int = attrs.field(default=12_000, validator=options.whole(1))
    patience: int = attrs.field(default=6, validator=options.whole(1))
    reward: Callable[..., Any] | None = attrs.field(default=None, validator=options.function | options.none)
    actor: Callable[[int, int], nn.Module] | None = attrs.field(default=None, validator=options.function | options.none)
    critic: Callable[[int, int], nn.Module] | None = attrs.field(
        default=None, validator=options.function | options.none
    )
    optimiser: Callable[..., Any] | None = attrs.field(default=None, validator=options.function | options.none)
    conditions: Callable[..., Any] | None = attrs.field(default=None, validator=options.function | options.none)
    postprocess: Callable[..., Any] | None = attrs.field(default=None, validator=options.function | options.none)
    callback: Callable[..., Any] | None = attrs.field(default=None, validator=options.function | options.none)
    # The model's labels for the fitted rows during training. A file does not keep them, as it may serve another model.
    trained_labels: list[Any] = attrs.field(init=False, factory=list, repr=False)

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        has_decoder = isinstance(self.autoencoder, tuple) and self.autoencoder[1] is not None
        if self.autoencoder not in (None, True) and not has_decoder:
            raise OptionError("counterfactual-rl needs both halves: pass autoencoder=(encoder, decoder).")

    def fit(self, X: Any, y: Any = None, *, sample_weight: Any = None, categorical: Any = None) -> Self:
        """Train until validity on held-out rows stops rising. If interrupted, the explainer keeps its best state.

        Args:
            y: The labels that the model was trained on. With them it is trained again, to measure `stability`.
            sample_weight: The weights that it was trained with, if any.
            categorical: More columns to treat as categories, or a dict from each to names for its codes.
        """
        super().fit(X, y, sample_weight=sample_weight, categorical=categorical)
        points = self.fitted_data.points
        if len(points) < _MIN_ROWS:
            raise DataError(f"counterfactual-rl learns from data, and {len(points)} rows are too few. Pass hundreds.")
        with (
            self.running(self.adapter if "images" in self.state else self.matched()) as run,
            torch.inference_mode(False),
            torch.enable_grad(),
        ):
            if self.autoencoder in (None, True):
                autoencoders.train_small(self, run)
            codes = Autoencoder.of(self, self.autoencoder).codes(Encoding.of(self.fitted_data), points)
            deviations = codes.std(axis=0)
            self.state["codes"] = codes.mean(axis=0), deviations.clip(_MIN_CODE_SPREAD * deviations.max() + 1e-12)
            self._train(run)
        return self

    @explains_rows
    def explain(self, X: Any, target: Any = None, *, categorical: Any = None, **request: Any) -> Counterfactuals:
        """Counterfactuals for each row or image, with the arguments that all counterfactual methods take.

        Args:
            categorical: More columns to treat as categories, or a dict from each to names for its codes.
        """
        if self.trained_labels:
            self._source(X)
            self._refuse_other_model()
        return super().explain(X, target, categorical=categorical, **request)

    def _refuse_other_model(self) -> None:
        assert self.fitted_predictions is not None and self.fitted_predictions.labels is not None
        changed = np.mean(self.fitted_predictions.labels != np.array(self.trained_labels, object))
        if changed > _MAX_CHANGED_LABELS:
            raise ModelError(
                f"The model has changed since fit: it now gives {changed:.0%} of the fitted rows another class. "
                "The policy was trained for the old one, so call fit again."
            )

    @property
    def _may_round(self) -> bool:
        return self.postprocess is None

    def _policy(self) -> Policy:
        centre, deviations = map(torch.tensor, self.state["codes"])
        autoencoder = Autoencoder.of(self, self.autoencoder)
        return Policy(
            Encoding.of(self.fitted_data), autoencoder, centre, deviations, self.state["classes"], self.postprocess
        )

    def _network(self, factory: Callable[[int, int], nn.Module] | None, inputs: int, outputs: int) -> nn.Module:
        if factory is None:
            return autoencoders.perceptron(
                [inputs, _HIDDEN, _HIDDEN, outputs], torch.Generator().manual_seed(self.seed)
            )
        with torch.random.fork_rng([]):
            torch.manual_seed(self.seed)
            return factory(inputs, outputs)

    def _train(self, run: Run) -> None:
        rng = np.random.default_rng(self.seed)
        fitted = self.fitted_predictions
        images = self.state.get("images")
        assert fitted is not None and fitted.labels is not None
        self.trained_labels[:] = fitted.labels.tolist()
        source = self.reference.coded(self.reference.background.table) if images is None else self._pixels(images)
        self.state["classes"] = classes = ClassGoal.of(run.adapter, None, fitted, None, 0, None).classes
        policy = self._policy()
        row_classes = np.array([classes.index(label) for label in fitted.labels.tolist()])
        width = self.fitted_data.points.shape[1]
        round_rows = int(np.clip(_MAX_ROUND_CELLS // width, _MIN_ROUND_ROWS, _MAX_ROUND_ROWS))
        held_out_count = min(round_rows, len(row_classes) // 5)
        held_out, training_rows = np.split(rng.permutation(len(row_classes)), [held_out_count])

        def with_random_targets(rows: np.ndarray, explainer: Self, narrow: bool) -> Episodes:
            targets = (row_classes[rows] + rng.integers(1, max(2, len(classes)), len(rows))) % len(classes)
            labels = [classes[target] for target in targets]
            part = source.take(rows)
            predicted = fitted.take(rows)
            adapter = attrs.evolve(run.adapter, classes=classes)
            goal = ClassGoal.of(adapter, labels, predicted, fitted, self.margin, self.probability)
            problem, _ = explainer._problem(run.adapter, Task(part, goal, predicted, explainer._limits(part)))
            problem = problem.with_safety(1)
            if narrow:
                problem = attrs.evolve(problem, unfolded_space=narrowed(problem.unfolded_space, rng))
            return Episodes(problem, policy.view(problem.unfolded_space, row_classes[rows], targets), np.array(labels))

        def next_round() -> Episodes:
            rows = rng.choice(training_rows, round_rows)
            if self.conditions is None:
                return with_random_targets(rows, self, narrow=images is None)
            return with_random_targets(rows, self._for_call(None, None, self.conditions(rng)), narrow=False)

        validation = with_random_targets(held_out, self, narrow=False)
        latent = len(policy.centre)
        actor = self._network(self.actor, policy.width, latent)
        critic = self._network(self.critic, policy.width + latent, 1)
        make_optimiser = self.optimiser or (lambda parameters: torch.optim.Adam(parameters, _LEARNING_RATE))
        learner = Learner(
            policy=policy,
            actor=actor,
            critic=critic,
            actor_optimiser=make_optimiser(actor.parameters()),
            critic_optimiser=make_optimiser(critic.parameters()),
            sparsity=self.sparsity if isinstance(self.sparsity, tuple) else (self.sparsity, self.sparsity),
            consistency=self.consistency,
        )
        training = Training(
            learner=learner,
            next_round=next_round,
            validation=validation,
            reward=self.reward,
            max_steps=self.max_steps,
            patience=self.patience,
        )
        self.state.update(actor=autoencoders.weights_of(actor), history=[])
        for record, best in training.checks(run, rng):
            self.state["history"].append(record)
            if best:
                self.state["actor"] = autoencoders.weights_of(actor)
            if self.callback:
                self.callback(record)

    def _solve(self, problem: Problem, rows: list[int]) -> Mapping[int, Answers]:
        if "actor" not in self.state:
            raise NotFittedError("counterfactual-rl was interrupted before it learnt anything. Call fit again.")
        policy = self._policy()
        actor = self._network(self.actor, policy.width, len(policy.centre)).eval()
        autoencoders.load_weights(actor, self.state["actor"])
        answers = Proposer(problem, policy, actor, self.count, self.row_random).run(rows)
        failed = [row for row in rows if isinstance(answers[row], str) and self.postprocess is None]
        return answers | solving.from_real_rows(problem, failed)
