"""DDPG and TD3, for a stack of agents that know their position and what it costs to change it.

An exposure runs from -1 to 1. The actor gives one for each position that it may be holding. The
critic gives V(s, k), the worth of having got to short, flat or long; between those, worth is
linear, and the cost of getting there is known and need not be learned:

    Q(s, position, exposure) = V(s, exposure) - cost * |exposure - position|

DDPG is TD3 without the twin critic, the noise on the target's action and the actor's delay.
"""

import torch
from torch import Tensor

from models.learners.learner import Progress
from models.learners.networks import Networks
from models.learners.replay import Batch, Replay
from models.recipe import Recipe

POSITIONS = torch.tensor([-1.0, 0.0, 1.0])
_TARGET_RATE = 0.05
_TARGET_NOISE, _TARGET_NOISE_LIMIT = 0.1, 0.25
_SATURATION_PENALTY = 1e-4  # a saturated tanh has no gradient, and could never change its mind


class ActorCritic:
    def __init__(self, recipe: Recipe, count: int, inputs: int, hidden: int = 32) -> None:
        self._discount = recipe.discount
        self._td3 = recipe.agent == "td3"
        self._twins = 2 if self._td3 else 1
        self.actor = Networks(count, (inputs, hidden, hidden, 3))
        self.critic = Networks(count * self._twins, (inputs, hidden, hidden, 3))

    def exposures(self, state: Tensor) -> Tensor:
        with torch.no_grad():
            return self.actor(state).tanh()

    def learn(
        self, replay: Replay, updates: int, batch_size: int, rate: float, progress: Progress
    ) -> None:
        """The rate falls to nothing, so that the last batches' luck is not left in the weights."""
        for done in range(updates):
            self.update(replay.sample(batch_size), rate * (1 - done / updates))
            if done % 50 == 0:
                progress(done, updates)

    def update(self, batch: Batch, rate: float) -> None:
        values = self.critic(self._for_each_twin(batch.state)).unflatten(0, (self._twins, -1))
        errors = (values - self.targets(batch)) * batch.known
        self.critic.descend(errors.square().sum() / errors.shape[2], rate)
        if self._td3 and self.critic.steps % 2:
            return
        drive = self.actor(batch.state)
        with torch.no_grad():
            exposure = drive.tanh()
            slope = _worth_slope(values[0], exposure, batch.cost)
            ascent = slope * (1 - exposure.square()) - 2 * _SATURATION_PENALTY * drive
        self.actor.descend((drive * ascent).sum() / -drive.shape[1], rate)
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
        worth = _worth(values.unflatten(0, (self._twins, -1)), exposure, batch.next_cost)
        return batch.payoff.add(worth.amin(0), alpha=self._discount)

    def tensors(self) -> dict[str, Tensor]:
        return self.actor.tensors("actor") | self.critic.tensors("critic")

    def _for_each_twin(self, state: Tensor) -> Tensor:
        return state.repeat(2, 1, 1) if self._td3 else state


def _worth(values: Tensor, exposure: Tensor, cost: Tensor) -> Tensor:
    """Q for each of the three positions held and the exposure chosen from it."""
    short, flat, long = values.split_with_sizes([1, 1, 1], -1)
    reached = torch.lerp(flat, torch.where(exposure > 0, long, short), exposure.abs())
    return reached - cost * (exposure - POSITIONS).abs()


def _worth_slope(values: Tensor, exposure: Tensor, cost: Tensor) -> Tensor:
    """The derivative of `_worth` by the exposure: the deterministic policy gradient follows it."""
    below, above = values.diff().split_with_sizes([1, 1], -1)
    return torch.where(exposure > 0, above, below) - cost * (exposure - POSITIONS).sign()
