"""The default recipe's forecaster: the next bar's expected move, from the rules it believes in."""

import math

import numpy as np
import torch
from torch import Tensor

from models.learners.default.regimes import current_belief
from models.learners.default.rule_search import ALONE, KEPT, Belief
from models.learners.default.rules import signals
from models.learners.graph import DOUBLE, FLOAT, Graph
from models.reward import Transitions
from models.state.features import FEATURE_NAMES

_MAX_MOVE = 4.0  # deviations: one wild bar must not pass for a rule


class Forecaster:
    """The sum over rules of signal * (own weight + a further weight if its partner speaks too)."""

    def __init__(self) -> None:
        # In double precision, so that rounding cannot put a line on either side of its threshold.
        self._lines = torch.zeros(len(FEATURE_NAMES), 2 * KEPT, dtype=torch.float64)
        self._thresholds = torch.zeros(2 * KEPT, dtype=torch.float64)
        self._own = torch.zeros(2 * KEPT)
        self._joint = torch.zeros(2 * KEPT, 2 * KEPT)

    def fit(self, steps: Transitions) -> Belief:
        moves = torch.from_numpy(np.clip(steps.move / np.sqrt(steps.bars), -_MAX_MOVE, _MAX_MOVE))
        scale = max(float(moves.square().mean().sqrt()), 1e-6)
        belief = current_belief(torch.from_numpy(steps.state), moves / scale)
        rules, chosen = belief.rules, torch.tensor(belief.pairs).T.flatten()
        self._lines[:] = rules.lines[:, chosen]
        self._thresholds[:] = rules.thresholds[chosen].masked_fill(chosen == ALONE, 1e30)
        agree, first, differ, second = belief.cells.T * belief.weights * scale
        self._own[:] = torch.cat([first, second])
        together = torch.cat([agree + differ, agree - differ]) / 2
        self._joint[:] = (together - self._own).diag().roll(KEPT, 0)
        return belief

    def __call__(self, states: Tensor) -> Tensor:
        """(n, 1), in standard deviations of one bar."""
        signal = signals(states.double(), self._lines, self._thresholds).float()
        return (signal * (signal.abs() @ self._joint + self._own)).sum(1, keepdim=True)

    def export(self, graph: Graph) -> str:
        values = graph.add("MatMul", graph.add("Cast", graph.states, to=DOUBLE), self._lines)
        above = graph.add("Cast", graph.add("Greater", values, self._thresholds), to=FLOAT)
        below = graph.add("Cast", graph.add("Less", values, -self._thresholds), to=FLOAT)
        weight = graph.add("Gemm", graph.add("Add", above, below), self._joint, self._own)
        terms = graph.add("Mul", graph.add("Sub", above, below), weight)
        return graph.add("MatMul", terms, torch.ones(2 * KEPT, 1))

    def tensors(self) -> dict[str, Tensor]:
        return {
            "forecaster.lines": self._lines,
            "forecaster.thresholds": self._thresholds,
            "forecaster.own": self._own,
            "forecaster.joint": self._joint,
        }


def describe(belief: Belief) -> str:
    """The likeliest hypothesis, in words."""
    names, (first, second) = belief.rules.names, belief.pairs[0]
    if second == ALONE:
        rule = f'{"follow" if belief.cells[0, 1] > 0 else "fade"} "{names[first]}"'
    else:
        rule = f'combine "{names[first]}" with "{names[second]}"'
    odds = f"10^{belief.log_odds / math.log(10):.1f}"
    return f"{rule}, at odds of {odds} against noise over the last {belief.bars:,} tradable bars"
