import pytest
import torch

from models.learners.actor_critic import ActorCritic
from models.learners.networks import Networks
from models.learners.replay import Replay
from models.recipe import Recipe
from models.training import seeded


def unchanging(drifts, cost):
    """For each agent, a market with one state and a drift of its own."""
    payoff = torch.tensor(drifts)[:, None, None] * torch.tensor([[-1.0, 0.0, 1.0]] * 9)
    return Replay(torch.zeros(len(drifts), 9, 1), payoff, torch.full((9,), cost))


@pytest.mark.parametrize(("name", "function"), [("Relu", torch.relu), ("Sigmoid", torch.sigmoid)])
def test_backpropagation_is_autograds_and_adams_first_step_is_the_rate(name, function):
    with seeded(0):
        networks = Networks(2, (3, 5, 1), name)
        inputs, wanted = torch.randn(2, 7, 3), torch.randn(2, 7, 1)
    weights = networks.weights.clone().requires_grad_()
    w1, b1, w2, b2 = weights.split([30, 10, 10, 2])
    hidden = function(inputs @ w1.view(2, 3, 5) + b1.view(2, 1, 5))
    ((hidden @ w2.view(2, 5, 1) + b2.view(2, 1, 1) - wanted).square().sum() / 2).backward()
    networks.regress(inputs, wanted, 0.01)
    torch.testing.assert_close(networks.gradient, weights.grad)
    torch.testing.assert_close(networks.weights, weights.detach() - 0.01 * weights.grad.sign())


@pytest.mark.parametrize("agent", ["ddpg", "td3"])
def test_each_of_a_stack_moves_only_when_its_own_drift_repays_the_cost(agent):
    with seeded(0):
        stack = ActorCritic(Recipe(agent=agent, discount=0.5), 3, inputs=1)
        stack.learn(unchanging([0.4, -0.4, 0.05], cost=0.3), 600, 8, 5e-3)
    state = torch.zeros(3, 1, 1)
    assert stack.exposures(state)[:, 0].round().tolist() == [[1, 1, 1], [-1, -1, -1], [-1, 0, 1]]
    values = stack.critic(state.repeat(2 if agent == "td3" else 1, 1, 1))
    # Bellman's values of short, flat and long, when the next step is always to go long.
    assert values[0, 0].tolist() == pytest.approx([-0.3, 0.25, 0.8], abs=0.05)


def test_an_agent_changes_its_mind_when_the_drift_turns():
    with seeded(0):
        agent = ActorCritic(Recipe(discount=0.5), 1, inputs=1)
        for drift in (0.4, -0.4):
            agent.learn(unchanging([drift], cost=0.05), 300, 8, 5e-3)
            assert (agent.exposures(torch.zeros(1, 1, 1)).round() * drift > 0).all()


def test_targets_trail_their_networks_and_td3_delays_its_actor():
    with seeded(0):
        agent, replay = ActorCritic(Recipe(agent="td3"), 1, inputs=1), unchanging([0.1], 0.0)
        before = {each: each.weights.clone() for each in (agent.actor, agent.critic)}
        agent.learn(replay, 2, 8, 1e-2)
    assert (agent.actor.steps, agent.critic.steps) == (1, 2)
    for network, start in before.items():
        assert not torch.equal(network.weights, start)
        torch.testing.assert_close(network.target_weights, start.lerp(network.weights, 0.1))
