"""What each part of the default recipe earns, and what the articles' further ideas would.

python -m benchmarks.ablations

Each figure is a mean over the tuning rules and three seeds, as a share of the hidden rule's gain at
the usual spread.
"""

from dataclasses import replace
from itertools import product

import numpy as np
import torch
from torch.nn.functional import layer_norm

from benchmarks.known_answers import LATER_BARS, TRAINING_BARS, row
from models.learners.actor_critic import ActorCritic, _worth
from models.learners.agents import POSITIONS
from models.learners.default.learner import DefaultLearner
from models.learners.networks import Networks
from models.learners.replay import Replay
from models.recipe import Recipe
from models.reward import positions, transitions
from models.state import features
from models.training import seeded
from tests.known_answers import TUNING_RULES, generate

SEEDS, STACKED, WIDE_SPREAD = 3, 2, 4
ALONE_UPDATES, ALONE_BATCH, ALONE_RATE = 1000, 256, 2e-3


class Prioritized(ActorCritic):
    """Schaul's proportional replay: exponent 0.6, and a correction that grows from 0.4 to 1."""

    def learn(self, replay, updates, batch_size, rate, progress=None):
        priority = torch.ones(len(replay))
        for done in range(updates):
            rows = torch.multinomial(priority, batch_size, replacement=True)
            batch, weight = replay.rows(rows), priority[rows, None] ** -(0.4 + 0.6 * done / updates)
            batch = batch._replace(known=batch.known * weight / weight.max())
            self.update(batch, rate * (1 - done / updates))
            errors = self.critic(batch.state) - self.targets(batch)
            priority[rows] = (errors.abs().mean((0, 2)) + 1e-3) ** 0.6


class ThreeSteps(ActorCritic):
    """Two more bars are played by the target actor before the target critic is asked."""

    def learn(self, replay, updates, batch_size, rate, progress=None):
        for done in range(updates):
            rows = torch.randint(len(replay) - 2, (batch_size,))
            self._later = [replay.rows(rows + ahead) for ahead in (1, 2)]
            self.update(replay.rows(rows), rate * (1 - done / updates))

    def targets(self, batch):
        values = super().targets(self._later[1])
        for step in (self._later[0], batch):
            exposure = self.actor.target(step.next_state).tanh()
            values = step.payoff + self._discount * _worth(
                values, POSITIONS, exposure, step.next_cost
            )
        return values


class OtherCritic(Networks):
    """A critic of another build, left to autograd."""

    def __init__(self, inputs, normalised=False, duelling=False):
        super().__init__(STACKED, (inputs, 32, 32, 3 + duelling))
        self._normalised, self._duelling = normalised, duelling

    def _forward(self, inputs, layers):
        flow = inputs
        for layer, (weight, bias) in enumerate(layers):
            if layer:
                flow = (layer_norm(flow, flow.shape[-1:]) if self._normalised else flow).relu()
            flow = torch.baddbmm(bias, flow, weight)
        if self._duelling:
            flow = flow[..., :1] + flow[..., 1:] - flow[..., 1:].mean(2, keepdim=True)
        return [inputs, flow]

    def _backpropagate(self, trace, slope):
        with torch.inference_mode(False), torch.enable_grad():
            weights = self.weights.clone().requires_grad_()
            outputs = self._forward(trace[0].clone(), self._split(weights))[-1]
            self.gradient.copy_(torch.autograd.grad(outputs, weights, slope.clone())[0])


def with_critic(**build):
    def make(recipe, count, inputs):
        agents = ActorCritic(recipe, count, inputs)
        agents.critic = OtherCritic(inputs, **build)
        return agents

    return make


def excursions(history):
    """Transitions whose move is a long's favourable excursion less its adverse one."""
    bars = history[features.WINDOW - 1 :]
    decided = np.flatnonzero(bars.tradable)
    held = bars[1 : decided[-1] + 1]
    high = np.maximum.reduceat(held.high, decided[:-1])
    low = np.minimum.reduceat(held.low, decided[:-1])
    move = (high + low - 2 * held.open[decided[:-1]]) / features.volatility(history)[decided[:-1]]
    return replace(transitions(history), move=move.astype(np.float32))


VARIANTS = {
    "DDPG as shipped": (ActorCritic, transitions),
    "with prioritized replay": (Prioritized, transitions),
    "with 3-step returns": (ThreeSteps, transitions),
    "with layer normalisation": (with_critic(normalised=True), transitions),
    "with duelling heads": (with_critic(duelling=True), transitions),
    "with the excursion reward": (ActorCritic, excursions),
}


def in_recipe(make, steps, states):
    learner = DefaultLearner(Recipe())
    learner.agents = make(Recipe(), STACKED, 2)
    learner.fit(steps, lambda done, total: None)
    return learner.decide(states)[0]


def without_forecaster(make, steps, states):
    """The agent reads the indicators themselves, and is paid the real moves."""
    columns = [*range(features.STOCHASTICS.stop), features.COST]
    agents, state = make(Recipe(), STACKED, len(columns)), torch.from_numpy(steps.state[:, columns])
    payoff = torch.from_numpy(steps.payoff(steps.move)) - Recipe().hurdle * POSITIONS.abs()
    replay = Replay(state.expand(STACKED, -1, -1), payoff, torch.from_numpy(steps.cost))
    agents.learn(replay, ALONE_UPDATES, ALONE_BATCH, ALONE_RATE)
    return (agents.exposures(states[:, columns].expand(STACKED, -1, -1)).mean(0) + 1) / 2


def without_agent(multiple):
    """Enter when the forecast exceeds so many times the cost, and stay while it is favourable."""

    def learn(make, steps, states):
        forecaster = DefaultLearner(Recipe()).forecaster
        forecaster.fit(steps)
        move, cost = forecaster(states), states[:, features.COST, None]
        return (move.sign() * ((move.abs() > multiple * cost) | (move * POSITIONS > 0)) + 1) / 2

    return learn


def later_positions(history, seed, learn, make=ActorCritic, steps_of=transitions):
    states = torch.from_numpy(features.states(history[TRAINING_BARS - features.WINDOW + 1 :]))
    with seeded(seed):
        actions = learn(make, steps_of(history[:TRAINING_BARS]), states)
    return positions(actions.numpy(), history.tradable[TRAINING_BARS:])


def mean_share(markets, learn, make=None, steps_of=transitions, spread=1):
    shares = []
    for seed, usual in enumerate(markets):
        history = replace(usual.history, cost=usual.history.cost * spread)
        taken = later_positions(history, seed, learn, make, steps_of)
        gain = replace(usual, history=history).gain(taken, TRAINING_BARS)
        shares.append(gain / usual.gain(np.sign(usual.drift[TRAINING_BARS:]), TRAINING_BARS))
    return f"{np.mean(shares):.3f}"


def exposure_on_noise():
    held = []
    for seed in range(5):
        history = generate(None, TRAINING_BARS + LATER_BARS, seed).history
        held.append(np.abs(later_positions(history, seed, without_forecaster)).mean())
    return np.mean(held)


def main():
    drawn = enumerate(product(TUNING_RULES.values(), range(SEEDS)))
    markets = [generate(rule, TRAINING_BARS + LATER_BARS, seed) for seed, (rule, _) in drawn]
    spreads = (1, WIDE_SPREAD)
    row("agent", "in the recipe", f"at {WIDE_SPREAD} times the spread", "without the forecaster")
    for name, variant in VARIANTS.items():
        within = [mean_share(markets, in_recipe, *variant, spread) for spread in spreads]
        row(name, *within, mean_share(markets, without_forecaster, *variant))
    for multiple in (0, 0.25, 1):
        shares = (mean_share(markets, without_agent(multiple), spread=each) for each in spreads)
        row(f"none: enter at {multiple} times the cost", *shares, "")
    print(f"Without the forecaster it holds a position on {exposure_on_noise():.0%} of noise bars.")


if __name__ == "__main__":
    main()
