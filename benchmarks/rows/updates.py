"""Gradient updates of DDPG with 2 x 64 units and batches of 64, on one thread.

An update on either side draws its batch, steps the critic and the actor, and moves both targets.
Ten of our agents train as one stack; ten of the peer's would take turns.
"""

from dataclasses import replace

import torch
from stable_baselines3 import DDPG

from benchmarks.baselines import Market
from benchmarks.workload import least_seconds, print_row
from models.learners.actor_critic import ActorCritic
from models.learners.replay import Replay
from models.recipe import Recipe
from models.reward import transitions
from models.state.features import COST
from tests.known_answers import generate

UNITS, BATCH, RATE, UPDATES = 64, 64, 1e-3, 200


def our_updates(steps, count):
    """Each agent of the stack has its own weights, optimiser and targets."""
    state, cost = torch.from_numpy(steps.state), torch.from_numpy(steps.cost)
    replay = Replay(state.expand(count, -1, -1), torch.from_numpy(steps.payoff(steps.move)), cost)
    agents = ActorCritic(Recipe(agent="ddpg"), count, state.shape[1], hidden=UNITS)
    return lambda: agents.learn(replay, UPDATES, BATCH, RATE)


def their_updates(steps):
    agent = DDPG(
        "MlpPolicy",
        Market(steps, steps.state, discrete=False),
        learning_rate=RATE,
        buffer_size=len(steps),
        learning_starts=len(steps),
        policy_kwargs={"net_arch": [UNITS, UNITS]},
        seed=0,
        device="cpu",
    )
    agent.learn(len(steps))  # only fills the replay
    return lambda: agent.train(UPDATES, BATCH)


def compare(steps, inputs, targets):
    seconds = least_seconds(our_updates(steps, 1), our_updates(steps, 10), their_updates(steps))
    one, stack, theirs = (UPDATES / each for each in seconds)
    for agents, ours, target in zip(("one agent", "ten"), (one, 10 * stack), targets, strict=True):
        work = f"Gradient updates, {agents}, {steps.state.shape[1]} inputs"
        print_row(work, ours, theirs, "Stable-Baselines3 DDPG", "updates/s", target, inputs)


def main():
    torch.set_num_threads(1)
    torch.manual_seed(0)
    steps = transitions(generate(None, 5_000, seed=1003).history)
    narrow = replace(steps, state=steps.state[:, [0, COST]])
    compare(narrow, "as in the product, whose agents read a forecast and the cost", (2.5, 10))
    compare(steps, "every feature, which no agent of ours reads", (None, None))


if __name__ == "__main__":
    main()
