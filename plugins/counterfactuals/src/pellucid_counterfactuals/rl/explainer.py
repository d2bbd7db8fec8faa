"""A trained policy that proposes counterfactuals for whole batches."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self

import attrs
import numpy as np
import torch
from torch import nn

from pellucid import DataError, NotFittedError, OptionError, Run, options
from pellucid.data import Table, batches
from pellucid.data.reference import Coded
from pellucid_counterfactuals import autoencoders, finishing
from pellucid_counterfactuals.autoencoders import Coder, Design
from pellucid_counterfactuals.goals import ClassGoal, Said
from pellucid_counterfactuals.method import CounterfactualMethod, Task, function_or_none
from pellucid_counterfactuals.problem import REFUSED, Answers, Problem, Step
from pellucid_counterfactuals.rl.policy import Policy, narrowed
from pellucid_counterfactuals.rl.training import Learner
from pellucid_counterfactuals.spaces import Pixels, Space, differ

_HIDDEN, _BATCH = 256, 128
_TRIES_AT_ONCE, _STEPS_A_ROUND, _STEPS_A_CHECK = 1024, 10, 200
_WARM_UP = 200  # Steps in which only the critic learns, from wide tries.
_HELD_OUT, _MOST_CELLS = 1000, 2**22
_DRAWS = 1, 8, 32, 128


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
        actor, critic: Functions from the numbers of inputs and outputs to a torch module.
        optimiser: A function from parameters to a torch optimiser.
        conditions: A function from a NumPy generator to a dict of constraints for one round of training. By default
            each row gets random ones.
        postprocess: A function from proposed rows and their originals to new rows. The constraints still bind these.
        callback: Called at each check with a dict of the step, the validity and the losses.
    """

    rows_at_once: ClassVar[int] = 1000
    rounded: ClassVar[bool] = True

    autoencoder: Any = attrs.field(default=None, validator=autoencoders.choice)
    sparsity: Any = attrs.field(
        default=0.5,
        validator=options.number(0) | options.Check(lambda v: isinstance(v, tuple) and len(v) == 2, "a pair of them"),
    )
    consistency: float = attrs.field(default=0.1, validator=options.number(0))
    max_steps: int = attrs.field(default=12_000, validator=options.whole(1))
    patience: int = attrs.field(default=6, validator=options.whole(1))
    reward: Callable[..., Any] | None = attrs.field(default=None, validator=function_or_none)
    actor: Callable[[int, int], nn.Module] | None = attrs.field(default=None, validator=function_or_none)
    critic: Callable[[int, int], nn.Module] | None = attrs.field(default=None, validator=function_or_none)
    optimiser: Callable[..., Any] | None = attrs.field(default=None, validator=function_or_none)
    conditions: Callable[..., Any] | None = attrs.field(default=None, validator=function_or_none)
    postprocess: Callable[..., Any] | None = attrs.field(default=None, validator=function_or_none)
    callback: Callable[..., Any] | None = attrs.field(default=None, validator=function_or_none)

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

    def _policy(self) -> Policy:
        design = Design.of(self)
        coder = Coder.of(self.autoencoder, design, self.state.get("autoencoder"))
        return Policy(design, coder, *map(torch.tensor, self.state["codes"]))

    def _network(self, given: Callable[[int, int], nn.Module] | None, inputs: int, outputs: int) -> nn.Module:
        if given is None:
            return autoencoders.perceptron(
                [inputs, _HIDDEN, _HIDDEN, outputs], torch.Generator().manual_seed(self.seed)
            )
        with torch.random.fork_rng([]):
            torch.manual_seed(self.seed)
            return given(inputs, outputs)

    def _train(self, run: Run) -> None:
        rng, policy, known = np.random.default_rng(self.seed), self._policy(), self.known
        assert known is not None and known.labels is not None
        source = (
            self._pixels(self.state["images"])
            if "images" in self.state
            else self.reference.coded(self.reference.background.table)
        )
        self.state["classes"] = classes = ClassGoal.of(run.adapter, None, known, None, 0, None).classes
        own, order = (
            np.array([classes.index(label) for label in known.labels.tolist()]),
            rng.permutation(len(known.labels)),
        )
        tries = int(np.clip(_MOST_CELLS // self.fitted_points.shape[1] // 16, 16, _TRIES_AT_ONCE))
        held, rest = np.split(order, [min(tries, _HELD_OUT, len(order) // 5)])

        def posed(rows: np.ndarray, explainer: Self) -> tuple[Problem, np.ndarray]:
            """These rows, each with another class as its target."""
            targets = (own[rows] + rng.integers(1, max(2, len(classes)), len(rows))) % len(classes)
            goal = ClassGoal.of(
                attrs.evolve(run.adapter, classes=classes),
                [classes[i] for i in targets],
                known.taken(rows),
                known,
                self.margin,
                self.probability,
            )
            part = source.taken(rows)
            return explainer._problem(run.adapter, Task(part, goal, known.taken(rows), explainer._limits(part)))[
                0
            ], targets

        exam, exam_targets = posed(held, self)
        exam_view = policy.view(exam.space, own[held], exam_targets, len(classes))
        width, latent = exam_view.state.shape[1], exam_view.codes.shape[1]
        actor, critic = self._network(self.actor, width, latent), self._network(self.critic, width + latent, 1)
        make = self.optimiser or (lambda parameters: torch.optim.Adam(parameters, 1e-3))
        sparsity = self.sparsity if isinstance(self.sparsity, tuple) else (self.sparsity, self.sparsity)
        learner = Learner(
            policy, actor, critic, (make(actor.parameters()), make(critic.parameters())), sparsity, self.consistency
        )
        self.state.update(actor=autoencoders.weights_of(actor), history=[])
        best, stale = -1.0, 0
        with run.progress(self.max_steps, "training") as bar:
            for step in range(1, self.max_steps + 1):
                if step % _STEPS_A_ROUND == 1:
                    rows = rng.choice(rest, tries)
                    problem, targets = posed(
                        rows, self._requested(None, None, self.conditions(rng)) if self.conditions else self
                    )
                    if isinstance(source, Coded) and not self.conditions:
                        problem = attrs.evolve(problem, space=narrowed(problem.space, rng))
                    view = policy.view(problem.space, own[rows], targets, len(classes))

                    def judge(
                        actions: torch.Tensor, problem: Problem = problem, view: Any = view, targets: Any = targets
                    ) -> tuple[np.ndarray, np.ndarray]:
                        everyone = np.arange(len(actions))
                        points = self._processed(
                            problem, problem.space, policy.points(problem.space, view, actions), everyone
                        )
                        return points, self._rewards(problem, points, [classes[i] for i in targets])

                    learner.explore(view, 0.3 if step < _WARM_UP else 0.1, judge, rng)
                losses = learner.step(_BATCH, rng, acting=step > min(_WARM_UP, self.max_steps // 4))
                bar.update()
                if (step % _STEPS_A_CHECK == 0 and step > _WARM_UP) or step == self.max_steps:
                    with torch.no_grad():
                        points = policy.points(exam.space, exam_view, policy.act(actor, exam_view.state))
                    everyone = np.arange(len(points))
                    validity = float(
                        (exam.margins(self._processed(exam, exam.space, points, everyone), everyone) >= 0).mean()
                    )
                    stale = 0 if validity > best + 0.002 else stale + 1
                    if validity >= best:
                        best, self.state["actor"] = validity, autoencoders.weights_of(actor)
                    self.state["history"].append(record := {"step": step, "validity": validity} | losses)
                    bar.set_postfix(validity=f"{best:.1%}", refresh=False)
                    if self.callback:
                        self.callback(record)
                    if stale >= self.patience:
                        break

    def _rewards(self, problem: Problem, points: np.ndarray, targets: list[Any]) -> np.ndarray:
        rows = np.arange(len(points))
        if self.reward is not None:
            rewards = batches.as_array(self.reward(problem.source.decode(points, rows), np.array(targets))).astype(
                float
            )
            if rewards.shape != (len(points),):
                raise OptionError(f"reward must return one number for each of {len(points)} rows, not {rewards.shape}.")
            return rewards
        margins = problem.margins(points, rows)
        # Half for reaching the target, and half for being near it, which shows the way long before.
        return ((margins >= 0) + (margins != REFUSED) * (1 + np.tanh(margins / 2)) / 2) / 2

    def _processed(self, problem: Problem, space: Space, points: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The points after the user's post-processing. `space` has a row for each."""
        if self.postprocess is None:
            return points
        source = problem.source
        new = self.postprocess(source.decode(points, rows), source.decode(space.origin, rows))
        if isinstance(source, Pixels):
            return space.snapped(batches.as_array(new).reshape(points.shape).astype(float))
        new = self.reference.encode(
            Table.of(new, problem.adapter).with_categorical(
                {source.table.names[p]: own for p, own in source.table.categorical.items()}
            )
        )
        new = np.where(np.isnan(new), space.home, new)
        for column, levels in space.allowed.items():
            chosen = np.nan_to_num(new[:, column], nan=levels.shape[1]).astype(int)
            allowed = np.pad(levels, ((0, 0), (0, 1)))[np.arange(len(new)), chosen]
            new[:, column] = np.where(allowed, chosen, space.home[:, column])
        return space.snapped(new)

    def _solve(self, problem: Problem, rows: list[int]) -> Mapping[int, Answers]:
        if "actor" not in self.state:
            raise NotFittedError("counterfactual-rl was interrupted before it learnt anything. Call fit again.")
        policy, classes, goal = self._policy(), self.state["classes"], problem.goal
        assert isinstance(goal, ClassGoal)
        said = Said.of(problem.adapter, problem.source.decode(problem.space.home, np.arange(len(goal.wanted))))
        own = np.array([classes.index(label) if label in classes else 0 for label in goal.predictions(said).tolist()])
        scores, choices = goal.scores_in(said), {}
        for row in rows:  # The likeliest class that will do is tried first.
            wanted = [goal.classes[i] for i in np.argsort(-scores[row], kind="stable") if goal.wanted[row, i]]
            choices[row] = [classes.index(label) for label in wanted if label in classes]
        found: dict[int, dict[bytes, np.ndarray]] = {row: {} for row in rows}
        actor, dice, refused = None, {}, set()
        for number, draws in enumerate(_DRAWS):
            waiting = [row for row in rows if len(found[row]) < self.count and choices[row]]
            for part in batches.slices(len(waiting), max(1, _MOST_CELLS // 4 // (draws * problem.space.home.shape[1]))):
                owners = np.repeat(waiting[part], draws)
                space = problem.space[owners]
                if number:
                    dice |= {
                        row: self.row_random(problem.space.origin[row]) for row in waiting[part] if row not in dice
                    }
                    space = self._varied(space, draws, [dice[row] for row in waiting[part]])
                targets = np.concatenate([np.resize(choices[row], draws) for row in waiting[part]])
                view = policy.view(space, own[owners], targets, len(classes))
                if actor is None:
                    actor = self._network(self.actor, view.state.shape[1], view.codes.shape[1]).eval()
                    autoencoders.load_weights(actor, self.state["actor"])
                with torch.no_grad():
                    actions = policy.act(actor, view.state)
                if number:
                    shape = draws, actions.shape[1]
                    noise = [
                        dice[row].standard_normal(shape) * dice[row].exponential(0.05 * number, (draws, 1))
                        for row in waiting[part]
                    ]
                    actions = (actions + torch.from_numpy(np.concatenate(noise)).float()).clamp(-1, 1)
                points = self._processed(problem, space, policy.points(space, view, actions), owners)
                margins = problem.margins(points, owners)
                refused |= set(owners[margins == REFUSED].tolist())
                valid = {
                    row: points[i * draws : (i + 1) * draws][margins[i * draws : (i + 1) * draws] >= 0]
                    for i, row in enumerate(waiting[part])
                }
                problem.run(
                    {row: self._gather(problem.space[row], own, found[row]) for row, own in valid.items() if len(own)}
                )
        return {
            row: self._nearest(problem.space[row], np.array(list(found[row].values())))
            if found[row]
            else "The rule rejected every proposal that reached the target."
            if row in refused
            else "None of the policy's proposals reached the target within the constraints."
            for row in rows
        }

    def _nearest(self, space: Space, points: np.ndarray) -> np.ndarray:
        return finishing.distinct(space, points, space.distances(points), self.count)

    def _varied(self, space: Space, draws: int, dice: list[np.random.Generator]) -> Space:
        """Half of each row's draws get further constraints, so that other columns have to change."""
        if "images" in self.state:
            return space
        varied = attrs.evolve(
            space,
            low=space.low.copy(),
            high=space.high.copy(),
            allowed={c: own.copy() for c, own in space.allowed.items()},
        )
        for number, rng in enumerate(dice):
            part = slice(number * draws + draws // 2, (number + 1) * draws)
            own = narrowed(space[part], rng)
            varied.low[part], varied.high[part] = own.low, own.high
            for column, levels in own.allowed.items():
                varied.allowed[column][part] = levels
        return varied

    def _gather(self, space: Space, points: np.ndarray, found: dict[bytes, np.ndarray]) -> Step[None]:
        """Add the nearest valid proposals to a row's answers, without their needless changes."""
        for point in points[np.argsort(space.distances(points), kind="stable")][: 3 * self.count]:
            if self.postprocess is None:  # Undoing a change could undo what the user's function has set right.
                point = yield from finishing.undone(space, point)
            found.setdefault(differ(point, space.origin).tobytes(), point)
            if len(found) >= self.count:
                return
