"""Transitions as tensors, from which a stack of agents draws uniform batches."""

from typing import NamedTuple

import torch
from torch import Tensor


class Batch(NamedTuple):
    """Each is (agents, rows, width). A width of 3 is for short, flat and long."""

    state: Tensor
    payoff: Tensor  # of each position, before the cost of getting into it
    known: Tensor  # 1 for the positions whose payoff is to be learned from, otherwise 0
    cost: Tensor
    next_state: Tensor
    next_cost: Tensor


class Replay:
    def __init__(self, state: Tensor, payoff: Tensor, cost: Tensor, known: Tensor | None = None):
        """Row i + 1 follows row i. `state` is (agents, n, width), and `cost` is (n,)."""
        known = torch.ones_like(payoff) if known is None else known
        now = [part.expand(len(state), -1, -1) for part in (state, payoff, known, cost[:, None])]
        parts = [*(part[:, :-1] for part in now), now[0][:, 1:], now[3][:, 1:]]
        self._widths = [part.shape[2] for part in parts]
        self._table = torch.cat(parts, 2)

    def __len__(self) -> int:
        return self._table.shape[1]

    def rows(self, chosen: Tensor) -> Batch:
        return Batch(*self._table.index_select(1, chosen).split_with_sizes(self._widths, 2))

    def sample(self, size: int) -> Batch:
        return self.rows(torch.randint(len(self), (size,)))
