"""The `default` recipe: a forecaster looks for a rule, and an agent learns when it pays to act."""

import math

import numpy as np
import torch
from torch import Tensor

from models.learners.actor_critic import ActorCritic
from models.learners.agents import POSITIONS, Agents
from models.learners.default.forecaster import Forecaster, describe
from models.learners.dqn import DeepQ
from models.learners.graph import Graph
from models.learners.learner import FINE_TUNE_SHARE, Findings, Progress
from models.learners.replay import Replay
from models.recipe import Recipe
from models.reward import Transitions
from models.state.features import COST

NOTHING = "Found nothing worth trading"
_SEEDS = 2  # agents, whose actions are averaged
_BATCH = 128
_STATE_SCALE, _STATE_LIMIT = 10.0, 10.0
_CHANCE_SLOPE = 1.6  # the logistic curve closest to the normal distribution's


class DefaultLearner:
    def __init__(self, recipe: Recipe) -> None:
        self._recipe = recipe
        self.forecaster = Forecaster()
        algorithm = DeepQ if recipe.agent == "dqn" else ActorCritic
        self.agents: Agents = algorithm(recipe, _SEEDS, inputs=2)
        self._trades = torch.zeros((), dtype=torch.bool)

    def fit(self, steps: Transitions, progress: Progress) -> Findings:
        belief = self.forecaster.fit(steps)
        details = {"log_odds": round(belief.log_odds, 2), "memory_bars": belief.bars}
        self._trades.fill_(belief.log_odds > math.log(max(self._recipe.min_odds, 1e-30)))
        if not self._trades:
            return Findings(False, f"{NOTHING}: no rule stands out from noise.", details)

        steps = steps[-max(belief.bars, 2) :]
        share = FINE_TUNE_SHARE if self.agents.critic.steps else 1
        updates = max(round(self._recipe.updates * share), 1)
        rate = self._recipe.learning_rate * share**0.5
        self.agents.learn(self.replay(steps), updates, _BATCH, rate, progress)

        actions, _ = self.decide(torch.from_numpy(steps.state))
        rewards = steps.rewards(actions.numpy())
        self._trades.fill_(bool(rewards.sum() > 2 * np.linalg.norm(rewards)))
        if not self._trades:
            summary = f"{NOTHING}: costs outweigh the best rule, which is to {describe(belief)}."
            summary += " If your broker charges less, state that under [costs]."
            return Findings(False, summary, details)
        return Findings(True, f"Learned to {describe(belief)}.", details)

    def replay(self, steps: Transitions) -> Replay:
        """Every action from every bar, paid the expected move: the real one only adds noise."""
        states = torch.from_numpy(steps.state)
        move = self.forecaster(states)
        payoff = torch.from_numpy(steps.payoff(move[:, 0].numpy()))
        hurdle = self._recipe.hurdle * POSITIONS.abs()
        return Replay(_agent_state(move, states), payoff - hurdle, torch.from_numpy(steps.cost))

    def tensors(self) -> dict[str, Tensor]:
        return self.forecaster.tensors() | self.agents.tensors() | {"trades": self._trades}

    def decide(self, states: Tensor) -> tuple[Tensor, Tensor]:
        move = self.forecaster(states)
        exposure = (
            self.agents.vote(_agent_state(move, states), states[:, COST, None]) * self._trades
        )
        return (exposure + 1) / 2, (move[:, 0] * _CHANCE_SLOPE).sigmoid()

    def export(self, graph: Graph) -> tuple[str, str]:
        move = self.forecaster.export(graph)
        chance = graph.add("Sigmoid", graph.add("Mul", move, _CHANCE_SLOPE))
        forecast = graph.add("Reshape", chance, [-1])
        if not self._trades:
            return graph.add("Gemm", move, torch.zeros(1, 3), torch.full((3,), 0.5)), forecast
        state = graph.add("Concat", move, graph.add("Gather", graph.states, [COST], axis=1), axis=1)
        state = graph.add("Mul", state, _STATE_SCALE)
        state = graph.add("Clip", state, -_STATE_LIMIT, _STATE_LIMIT)
        exposure = self.agents.export(graph, state)
        return graph.add("HardSigmoid", exposure, alpha=0.5, beta=0.5), forecast


def _agent_state(move: Tensor, states: Tensor) -> Tensor:
    state = torch.cat([move, states[:, COST, None]], 1) * _STATE_SCALE
    return state.clamp(-_STATE_LIMIT, _STATE_LIMIT).expand(_SEEDS, -1, -1)
