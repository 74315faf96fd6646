"""DDPG and TD3, for a stack of agents that know their position and what it costs to change it.

An exposure runs from -1 to 1. The actor gives one for each position that it may be holding. The
critic gives V(s, k), the worth of having got to short, flat or long; between those, worth is
linear, and the cost of getting there is known and need not be learned:

    Q(s, position, exposure) = V(s, exposure) - cost * |exposure - position|

DDPG is TD3 without the twin critic, the noise on the target's action and the actor's delay.
"""

import torch
from torch import Tensor

from models.learners.agents import POSITIONS, Agents
from models.learners.graph import Graph
from models.learners.networks import Networks
from models.learners.replay import Batch
from models.recipe import Recipe

_TARGET_RATE = 0.05
_TARGET_NOISE, _TARGET_NOISE_LIMIT = 0.1, 0.25


class ActorCritic(Agents):
    def __init__(
        self, recipe: Recipe, count: int, inputs: int, hidden: int = 32, sees_position: bool = True
    ) -> None:
        self._held = POSITIONS if sees_position else torch.zeros(1)
        self._discount, self._count = recipe.discount, count
        self._td3 = recipe.agent == "td3"
        self._twins = 2 if self._td3 else 1
        self.actor = Networks(count, (inputs, hidden, hidden, len(self._held)))
        self.critic = Networks(count * self._twins, (inputs, hidden, hidden, 3))

    def exposures(self, state: Tensor) -> Tensor:
        return self.actor(state).tanh()

    def vote(self, state: Tensor, cost: Tensor) -> Tensor:
        return self.exposures(state).mean(0)

    def export(self, graph: Graph, state: str) -> str:
        drives = [self.actor.export(graph, state, member) for member in range(self._count)]
        return graph.add("Mean", *(graph.add("Tanh", drive) for drive in drives))

    @torch.inference_mode()
    def update(self, batch: Batch, rate: float) -> None:
        parts = batch.state, self.targets(batch), batch.known
        state, targets, known = (self._for_each_twin(part) for part in parts)
        values = self.critic.regress(state, targets, rate, known)[: self._count]
        if self._td3 and self.critic.steps % 2:
            return
        trace = self.actor.trace(batch.state)
        exposure = trace[-1].tanh()
        slope = _worth_slope(values, self._held, exposure, batch.cost)
        # Damped only towards the bound, or a saturated actor could never change its mind.
        self.actor.descend(trace, slope.abs().mul_(exposure).sub_(slope), rate)
        self.actor.update_target(_TARGET_RATE * self._twins)
        self.critic.update_target(_TARGET_RATE * self._twins)

    def targets(self, batch: Batch) -> Tensor:
        """Bellman's: each position's payoff, and the worth of what the actor does from there."""
        exposure = self.actor.target(batch.next_state).tanh_()
        if self._td3:
            noise = torch.randn_like(exposure).mul_(_TARGET_NOISE)
            exposure = exposure.add_(noise.clamp_(-_TARGET_NOISE_LIMIT, _TARGET_NOISE_LIMIT))
            exposure = exposure.clamp_(-1, 1)
        values = self.critic.target(self._for_each_twin(batch.next_state))
        worth = _worth(values, self._held, self._for_each_twin(exposure), batch.next_cost[:1])
        if self._td3:
            worth = torch.minimum(*worth.chunk(2))
        return batch.payoff.add(worth, alpha=self._discount)

    def tensors(self) -> dict[str, Tensor]:
        return self.actor.tensors("actor") | self.critic.tensors("critic")

    def _for_each_twin(self, part: Tensor) -> Tensor:
        return torch.cat([part, part]) if self._td3 else part


def _worth(values: Tensor, held: Tensor, exposure: Tensor, cost: Tensor) -> Tensor:
    """Q for each position held and the exposure chosen from it."""
    short, flat, long = values.split_with_sizes([1, 1, 1], -1)
    reached = torch.lerp(flat, torch.where(exposure > 0, long, short), exposure.abs())
    return reached.addcmul_(cost, (exposure - held).abs_(), value=-1)


def _worth_slope(values: Tensor, held: Tensor, exposure: Tensor, cost: Tensor) -> Tensor:
    """The derivative of `_worth` by the exposure: the deterministic policy gradient follows it."""
    below, above = values.diff().split_with_sizes([1, 1], -1)
    slope = torch.where(exposure > 0, above, below)
    return slope.addcmul_(cost, (exposure - held).sign_(), value=-1)
