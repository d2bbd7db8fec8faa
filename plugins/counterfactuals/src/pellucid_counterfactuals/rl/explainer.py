"""A trained policy that proposes counterfactuals for whole batches."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self

import attrs
import numpy as np
import torch
from torch import nn

from pellucid import Counterfactuals, DataError, ModelError, NotFittedError, OptionError, Run, options
from pellucid_counterfactuals import autoencoders
from pellucid_counterfactuals.autoencoders import Coder, Design
from pellucid_counterfactuals.constrained import Task
from pellucid_counterfactuals.goals import ClassGoal
from pellucid_counterfactuals.method import CounterfactualMethod
from pellucid_counterfactuals.problem import Answers, Problem
from pellucid_counterfactuals.rl.answering import Answering
from pellucid_counterfactuals.rl.ddpg import Learner
from pellucid_counterfactuals.rl.policy import Policy, narrowed
from pellucid_counterfactuals.rl.training import Exercise, Training

_HIDDEN = 256
_ROWS_A_ROUND, _CELLS_A_ROUND = 1024, 2**18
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
        postprocess: A function from proposed rows and their originals to new rows. The constraints still bind these.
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
        if self.autoencoder not in (None, True) and not (
            isinstance(self.autoencoder, tuple) and self.autoencoder[1] is not None
        ):
            raise OptionError("counterfactual-rl needs both halves: pass autoencoder=(encoder, decoder).")

    def fit(self, X: Any, y: Any = None, *, categorical: Any = None) -> Self:
        """Train until validity on held-out rows stops rising. If interrupted, the explainer keeps its best state."""
        super().fit(X, categorical=categorical)
        if len(points := self.fitted_points) < 10:
            raise DataError(f"counterfactual-rl learns from data, and {len(points)} rows are too few. Pass hundreds.")
        with (
            self.running(self.adapter if "images" in self.state else self.matched()) as run,
            torch.inference_mode(False),
            torch.enable_grad(),
        ):
            design = Design.of(self)
            if self.autoencoder in (None, True):
                self.state["autoencoder"] = autoencoders.trained(design, points, self.seed, run)
            codes = Coder.of(self.autoencoder, design, self.state.get("autoencoder")).codes(design, points)
            self.state["codes"] = codes.mean(axis=0), codes.std(axis=0).clip(0.1 * codes.std(axis=0).max() + 1e-12)
            self._train(run)
        return self

    def explain(self, X: Any, target: Any = None, *, categorical: Any = None, **request: Any) -> Counterfactuals:
        """Counterfactuals for each row or image, with the arguments that all counterfactual methods take."""
        if self.trained_labels:
            self._source(X)
            self._refuse_other_model()
        return super().explain(X, target, categorical=categorical, **request)

    def _refuse_other_model(self) -> None:
        assert self.known is not None and self.known.labels is not None
        changed = np.mean(self.known.labels != np.array(self.trained_labels, object))
        if changed > _MAX_CHANGED_LABELS:
            raise ModelError(
                f"The model has changed since fit: it now gives {changed:.0%} of the fitted rows another class. "
                "The policy was trained for the old one, so call fit again."
            )

    def _policy(self) -> Policy:
        design, (centre, spread) = Design.of(self), map(torch.tensor, self.state["codes"])
        coder = Coder.of(self.autoencoder, design, self.state.get("autoencoder"))
        return Policy(design, coder, centre, spread, self.state["classes"], self.postprocess)

    def _network(self, given: Callable[[int, int], nn.Module] | None, inputs: int, outputs: int) -> nn.Module:
        if given is None:
            return autoencoders.perceptron(
                [inputs, _HIDDEN, _HIDDEN, outputs], torch.Generator().manual_seed(self.seed)
            )
        with torch.random.fork_rng([]):
            torch.manual_seed(self.seed)
            return given(inputs, outputs)

    def _train(self, run: Run) -> None:
        rng, known, images = np.random.default_rng(self.seed), self.known, self.state.get("images")
        assert known is not None and known.labels is not None
        self.trained_labels[:] = known.labels.tolist()
        source = self.reference.coded(self.reference.background.table) if images is None else self._pixels(images)
        self.state["classes"] = classes = ClassGoal.of(run.adapter, None, known, None, 0, None).classes
        policy, own = self._policy(), np.array([classes.index(label) for label in known.labels.tolist()])
        size = int(np.clip(_CELLS_A_ROUND // self.fitted_points.shape[1], 16, _ROWS_A_ROUND))
        held, rest = np.split(rng.permutation(len(own)), [min(size, len(own) // 5)])

        def posed(rows: np.ndarray, explainer: Self, narrow: bool) -> Exercise:
            targets = (own[rows] + rng.integers(1, max(2, len(classes)), len(rows))) % len(classes)
            labels, part, said = [classes[i] for i in targets], source.take(rows), known.take(rows)
            goal = ClassGoal.of(
                attrs.evolve(run.adapter, classes=classes), labels, said, known, self.margin, self.probability
            )
            problem = explainer._problem(run.adapter, Task(part, goal, said, explainer._limits(part)))[0]
            problem = attrs.evolve(problem, space=narrowed(problem.space, rng)) if narrow else problem
            return Exercise(problem, policy.view(problem.space, own[rows], targets), np.array(labels))

        def exercise() -> Exercise:
            if self.conditions is None:
                return posed(rng.choice(rest, size), self, narrow=images is None)
            return posed(rng.choice(rest, size), self._requested(None, None, self.conditions(rng)), narrow=False)

        exam, latent = posed(held, self, narrow=False), len(policy.centre)
        actor, critic = (
            self._network(self.actor, policy.width, latent),
            self._network(self.critic, policy.width + latent, 1),
        )
        make = self.optimiser or (lambda parameters: torch.optim.Adam(parameters, 1e-3))
        sparsity = self.sparsity if isinstance(self.sparsity, tuple) else (self.sparsity, self.sparsity)
        learner = Learner(
            policy, actor, critic, (make(actor.parameters()), make(critic.parameters())), sparsity, self.consistency
        )
        training = Training(
            learner=learner,
            exercise=exercise,
            exam=exam,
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
        return Answering(problem, policy, actor, self.count, self.row_random).run(rows)
