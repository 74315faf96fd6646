"""What a recipe asks of a stack of agents, whichever algorithm they learn by."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor

from models.learners.graph import Graph
from models.learners.learner import Progress
from models.learners.networks import Networks
from models.learners.replay import Batch, Replay

POSITIONS = torch.tensor([-1.0, 0.0, 1.0])


class Agents(ABC):
    critic: Networks  # V(s, k): the worth of having got to short, flat or long

    def learn(
        self,
        replay: Replay,
        updates: int,
        batch_size: int,
        rate: float,
        progress: Progress | None = None,
    ) -> None:
        """The rate falls to nothing, so that the last batches' luck is not left in the weights."""
        for done in range(updates):
            self.update(replay.sample(batch_size), rate * (1 - done / updates))
            if progress and done % 50 == 0:
                progress(done, updates)

    @abstractmethod
    def update(self, batch: Batch, rate: float) -> None: ...

    @abstractmethod
    def vote(self, state: Tensor, cost: Tensor) -> Tensor:
        """(n, 3): the stack's joint exposure, from -1 to 1, if short, flat and long."""

    @abstractmethod
    def export(self, graph: Graph, state: str) -> str:
        """The nodes that compute `vote`."""

    @abstractmethod
    def tensors(self) -> dict[str, Tensor]: ...
