"""Part 41's system: a deep Q-network on nine trend states supplies a parent perceptron's loss.

The parent, which reads the last two price changes, is what trades. docs/articles.md lists what
differs from the published listing.
"""

import math

import numpy as np
import torch
from torch import Tensor

from models.learners.agents import POSITIONS
from models.learners.default.learner import NOTHING
from models.learners.dqn import DeepQ, export_greedy, greedy
from models.learners.graph import Graph
from models.learners.learner import FINE_TUNE_SHARE, Findings, Progress
from models.learners.networks import Networks
from models.learners.replay import Replay
from models.recipe import Recipe
from models.reward import Transitions, positions
from models.state.features import COST, FEATURE_NAMES

COPY_EVERY = 65
_SHORT_AND_LONG = [FEATURE_NAMES.index(name) for name in ("slope_1", "slope_5")]
_FLAT = 0.43  # deviations: a third of a random walk's moves are smaller, so all nine states occur
_ONE_AND_TWO_BARS = [FEATURE_NAMES.index(name) for name in ("slope_1", "slope_2")]
_TO_CHANGES = torch.tensor([[1.0, -1.0], [0.0, 2**0.5]])  # a slope is a change over root period
_MAX_CHANGE = 4.0
_TO_CHANCE = torch.tensor([-0.8, 0.0, 0.8])  # long less short is twice the expected move
_BATCH = 256
_UPDATES_MULTIPLE = 3  # worth travels back one bar for each copy of the target, and those are rare


def trend_states(states: Tensor) -> Tensor:
    """(n, 2): the moves over one bar and over five, each -1 for down, 0 for flat or 1 for up."""
    moves = states[:, _SHORT_AND_LONG]
    return moves.sign() * (moves.abs() > _FLAT)


class ArticleDqnLearner:
    def __init__(self, recipe: Recipe) -> None:
        self._recipe = recipe
        self.dqn = DeepQ(recipe, 1, inputs=2, hidden=(6,), copy_every=COPY_EVERY, double=False)
        self._parent = Networks(1, (2, 8, 3))

    def fit(self, steps: Transitions, progress: Progress) -> Findings:
        states = torch.from_numpy(steps.state)
        share = FINE_TUNE_SHARE if self._parent.steps else 1
        updates = math.ceil(self._recipe.updates * _UPDATES_MULTIPLE * share)
        rate = self._recipe.learning_rate * share**0.5
        # The market upside down as well, or a year's drift would teach it to hold one side.
        trends, changes = (
            torch.cat([each, -each], 1) for each in (trend_states(states)[None], _changes(states))
        )
        payoff = torch.from_numpy(np.concatenate([steps.payoff(m * steps.move) for m in (1, -1)]))
        payoff -= self._recipe.hurdle * POSITIONS.abs()
        cost = torch.from_numpy(steps.cost).repeat(2)
        self.dqn.learn(Replay(trends, payoff, cost), updates, _BATCH, rate, progress)

        values = self.dqn.critic(trends)
        values -= values.mean(2, keepdim=True)  # only their differences decide
        for done in range(updates):
            rows = torch.randint(len(cost), (_BATCH,))
            self._parent.regress(changes[:, rows], values[:, rows], rate * (1 - done / updates))

        taken = positions(self.decide(states)[0].numpy(), np.ones(len(steps), bool))
        if not taken.any():
            return Findings(False, f"{NOTHING}: it stays flat on all its training bars.", {})
        summary = (
            f"Of {len(taken):,} training bars it is long on {(taken > 0).sum():,} "
            f"and short on {(taken < 0).sum():,}."
        )
        return Findings(True, summary, {})

    def tensors(self) -> dict[str, Tensor]:
        return self.dqn.tensors() | self._parent.tensors("parent")

    def decide(self, states: Tensor) -> tuple[Tensor, Tensor]:
        values = self._parent(_changes(states))[0]
        return (greedy(values, states[:, COST, None]) + 1) / 2, (values @ _TO_CHANCE).sigmoid()

    def export(self, graph: Graph) -> tuple[str, str]:
        slopes = graph.add("Gather", graph.states, _ONE_AND_TWO_BARS, axis=1)
        changes = graph.add("MatMul", slopes, _TO_CHANGES)
        values = self._parent.export(graph, graph.add("Clip", changes, -_MAX_CHANGE, _MAX_CHANGE))
        action = graph.add("HardSigmoid", export_greedy(graph, values), alpha=0.5, beta=0.5)
        return action, graph.add("Sigmoid", graph.add("MatMul", values, _TO_CHANCE))


def _changes(states: Tensor) -> Tensor:
    """(1, n, 2): the last bar's change and the one before, in deviations."""
    return (states[None, :, _ONE_AND_TWO_BARS] @ _TO_CHANGES).clamp(-_MAX_CHANGE, _MAX_CHANGE)
