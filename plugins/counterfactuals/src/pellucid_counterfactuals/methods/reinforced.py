"""A trained policy that proposes counterfactuals for whole batches."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import attrs
import numpy as np
import torch
from torch import nn

from pellucid import DataError, ModelError, NotFittedError, OptionError, Run, options
from pellucid_counterfactuals.fitting.records import Fitted, FittedRows, TrainedActor
from pellucid_counterfactuals.methods import shared_options
from pellucid_counterfactuals.methods.other_outcome import CounterfactualMethod
from pellucid_counterfactuals.search import autoencoders, solving
from pellucid_counterfactuals.search.autoencoders import Autoencoder, Encoding
from pellucid_counterfactuals.search.goals import ClassGoal
from pellucid_counterfactuals.search.problem import Answers, Problem
from pellucid_counterfactuals.search.rl.ddpg import Learner
from pellucid_counterfactuals.search.rl.policy import Policy
from pellucid_counterfactuals.search.rl.proposals import Proposer
from pellucid_counterfactuals.search.rl.rounds import Episodes, Rounds
from pellucid_counterfactuals.search.rl.training import Training
from pellucid_counterfactuals.search.solving import Solver

_HIDDEN = 256  # Units in each of the two hidden layers, as in the paper.
_LEARNING_RATE = 1e-3
_MIN_ROWS = 10  # Of the fitted data, of which a fifth is held out.
_MIN_CODE_SPREAD = 0.1  # Of the widest code's deviation, so that an unused code is not blown up.
_MAX_CHANGED_LABELS = 0.01  # Rounding may tip a few.


@attrs.frozen(eq=False, kw_only=True)
class Reinforced(CounterfactualMethod):
    """Learns in `fit` which step in an autoencoder's space reaches a class, under any constraints.

    It trains until validity on held-out rows stops rising. If interrupted, the explainer keeps its best state.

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

    autoencoder: Any = attrs.field(default=None, validator=shared_options.autoencoder_choice)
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
    prove: float = shared_options.prove()

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        has_decoder = isinstance(self.autoencoder, tuple) and self.autoencoder[1] is not None
        if self.autoencoder not in (None, True) and not has_decoder:
            raise OptionError("counterfactual-rl needs both halves: pass autoencoder=(encoder, decoder).")

    def dump(self) -> dict[str, Any]:
        history = {"history": self.state["history"]} if "history" in self.state else {}
        return super().dump() | history

    def restore(self, saved: dict[str, Any]) -> None:
        super().restore({key: value for key, value in saved.items() if key != "history"})
        if "history" in saved:
            self.state["history"] = saved["history"]

    def _train(self, fitted: Fitted) -> None:
        points = fitted.data.points
        if len(points) < _MIN_ROWS:
            raise DataError(f"counterfactual-rl learns from data, and {len(points)} rows are too few. Pass hundreds.")
        with self.running(self.matched()) as run, torch.inference_mode(False), torch.enable_grad():
            if self.autoencoder in (None, True):
                fitted.autoencoder = autoencoders.train_small(fitted.data, self.seed, run)
            codes = Autoencoder.of(fitted, self.autoencoder).codes(Encoding.of(fitted.data), points)
            deviations = codes.std(axis=0)
            deviations = deviations.clip(_MIN_CODE_SPREAD * deviations.max() + 1e-12)
            self._train_actor(fitted, (codes.mean(axis=0), deviations), run)

    def _train_actor(self, fitted: Fitted, codes: tuple[np.ndarray, np.ndarray], run: Run) -> None:
        rng = np.random.default_rng(self.seed)
        predictions = self._fitted_predictions
        assert predictions is not None
        data = fitted.data
        source = data.encoded(data.table) if isinstance(data, FittedRows) else self._pixels(data.images)
        classes = ClassGoal.of(run.adapter, None, predictions, None, 0, None).classes
        policy = self._policy(fitted, codes, classes)
        rounds = Rounds(run.adapter, source, predictions, policy, self.margin, self.probability, rng)
        setting = self._setting()

        def next_round() -> Episodes:
            rows = rounds.draw()
            if self.conditions is None:
                return rounds.episodes(rows, setting, narrow=isinstance(data, FittedRows))
            return rounds.episodes(rows, self._for_call(None, None, self.conditions(rng))._setting())

        validation = rounds.episodes(rounds.held_out, setting)
        learner = self._learner(policy)
        training = Training(
            learner=learner,
            next_round=next_round,
            validation=validation,
            reward=self.reward,
            max_steps=self.max_steps,
            patience=self.patience,
        )
        fitted.actor = TrainedActor(autoencoders.weights_of(learner.actor), codes, classes, predictions.labels)
        history = self.state["history"] = []
        for record, best in training.checks(run, rng):
            history.append(record)
            if best:
                fitted.actor = fitted.actor._replace(weights=autoencoders.weights_of(learner.actor))
            if self.callback:
                self.callback(record)

    def _learner(self, policy: Policy) -> Learner:
        latent = len(policy.centre)
        actor = self._network(self.actor, policy.width, latent)
        critic = self._network(self.critic, policy.width + latent, 1)
        make_optimiser = self.optimiser or (lambda parameters: torch.optim.Adam(parameters, _LEARNING_RATE))
        return Learner(
            policy=policy,
            actor=actor,
            critic=critic,
            actor_optimiser=make_optimiser(actor.parameters()),
            critic_optimiser=make_optimiser(critic.parameters()),
            sparsity=self.sparsity if isinstance(self.sparsity, tuple) else (self.sparsity, self.sparsity),
            consistency=self.consistency,
        )

    def _policy(self, fitted: Fitted, codes: tuple[np.ndarray, np.ndarray], classes: tuple[Any, ...]) -> Policy:
        centre, deviations = map(torch.tensor, codes)
        autoencoder = Autoencoder.of(fitted, self.autoencoder)
        return Policy(Encoding.of(fitted.data), autoencoder, centre, deviations, classes, self.postprocess)

    def _network(self, factory: Callable[[int, int], nn.Module] | None, inputs: int, outputs: int) -> nn.Module:
        if factory is None:
            random = torch.Generator().manual_seed(self.seed)
            return autoencoders.perceptron([inputs, _HIDDEN, _HIDDEN, outputs], random)
        with torch.random.fork_rng([]):
            torch.manual_seed(self.seed)
            return factory(inputs, outputs)

    def _solver(self) -> Solver:
        assert self.fitted is not None and self._fitted_predictions is not None
        trained = self.fitted.actor
        if trained is None:
            raise NotFittedError("counterfactual-rl was interrupted before it learnt anything. Call fit again.")
        if trained.trained_labels is not None:
            changed = np.mean(self._fitted_predictions.labels != trained.trained_labels.astype(object))
            if changed > _MAX_CHANGED_LABELS:
                raise ModelError(
                    f"The model has changed since fit: it now gives {changed:.0%} of the fitted rows another class. "
                    "The policy was trained for the old one, so call fit again."
                )
        return Solver(functools.partial(self._solve, self.fitted, trained), may_round=self.postprocess is None)

    def _solve(self, fitted: Fitted, trained: TrainedActor, problem: Problem, rows: list[int]) -> Mapping[int, Answers]:
        policy = self._policy(fitted, trained.codes, trained.classes)
        actor = self._network(self.actor, policy.width, len(policy.centre)).eval()
        autoencoders.load_weights(actor, trained.weights)
        answers = Proposer(problem, policy, actor, self.row_random).run(rows)
        failed = [row for row in rows if isinstance(answers[row], str) and self.postprocess is None]
        return answers | solving.from_real_rows(problem, failed)
