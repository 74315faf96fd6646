"""Deep Q-learning, for a stack of agents that choose between short, flat and long.

The network gives V(s, k), the worth of having got to position k. What getting there costs is known:

    Q(s, position, k) = V(s, k) - cost * |k - position|
"""

from torch import Tensor

from models.action import BAND
from models.learners.agents import POSITIONS, Agents
from models.learners.graph import Graph
from models.learners.networks import Networks
from models.learners.replay import Batch
from models.recipe import Recipe
from models.state.features import COST

_DISTANCES = (POSITIONS[:, None] - POSITIONS).abs()  # (held, chosen)
_FULL_LEAD = 0.04  # in deviations of one bar: a position this far ahead is taken at full strength
_SLOPE = (1 - 2 * BAND) / _FULL_LEAD


class DeepQ(Agents):
    def __init__(
        self,
        recipe: Recipe,
        count: int,
        inputs: int,
        hidden: tuple[int, ...] = (32, 32),
        copy_every: int = 20,
        double: bool = True,
    ) -> None:
        self._discount, self._count = recipe.discount, count
        self._copy_every, self._double = copy_every, double
        self.critic = Networks(count, (inputs, *hidden, 3))

    def update(self, batch: Batch, rate: float) -> None:
        self.critic.regress(batch.state, self.targets(batch), rate, batch.known)
        if self.critic.steps % self._copy_every == 0:
            self.critic.update_target(1)

    def targets(self, batch: Batch) -> Tensor:
        """Bellman's: each position's payoff, and the worth of the best choice from there.

        In double Q-learning the online network makes that choice and the target network values
        it, so that the luckiest of three errors is not taken for worth.
        """
        worth = ranked = q_values(self.critic.target(batch.next_state), batch.next_cost)
        if self._double:
            ranked = q_values(self.critic(batch.next_state), batch.next_cost)
        best = worth.gather(-1, ranked.argmax(-1, keepdim=True))[..., 0]
        return batch.payoff.add(best, alpha=self._discount)

    def vote(self, state: Tensor, cost: Tensor) -> Tensor:
        return greedy(self.critic(state).mean(0), cost)

    def export(self, graph: Graph, state: str) -> str:
        values = (self.critic.export(graph, state, member) for member in range(self._count))
        return export_greedy(graph, graph.add("Mean", *values))

    def tensors(self) -> dict[str, Tensor]:
        return self.critic.tensors("critic")


def q_values(values: Tensor, cost: Tensor) -> Tensor:
    """(..., held, chosen) from values (..., 3) and costs (..., 1)."""
    return values[..., None, :] - cost[..., None] * _DISTANCES


def greedy(values: Tensor, cost: Tensor) -> Tensor:
    """The exposure from each position: past the flat band just when a side's Q is the highest.

    It is a ramp and no argmax, so that rounding cannot make PyTorch and ONNX Runtime disagree.
    Where long and short all but tie, it stays flat.
    """
    short, flat, long = q_values(values, cost).unbind(-1)
    buy, sell = (
        ((side - flat.maximum(other)) * _SLOPE + 2 * BAND).clamp(0, 1)
        for side, other in ((long, short), (short, long))
    )
    return buy - sell


def export_greedy(graph: Graph, values: str) -> str:
    cost = graph.add("Gather", graph.states, [COST], axis=1)
    short, flat, long = (
        graph.add("Gemm", cost, -_DISTANCES[None, k], graph.add("Gather", values, [k], axis=1))
        for k in range(3)
    )
    leads = (
        graph.add("Sub", side, graph.add("Max", flat, other))
        for side, other in ((long, short), (short, long))
    )
    ramps = (graph.add("HardSigmoid", lead, alpha=_SLOPE, beta=2 * BAND) for lead in leads)
    return graph.add("Sub", *ramps)
