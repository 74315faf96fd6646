"""What a recipe must offer to be trained, checkpointed, fine-tuned and exported."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from torch import Tensor

from models.learners.graph import Graph
from models.reward import Transitions

FINE_TUNE_SHARE = 0.1  # of a first training's updates

Progress = Callable[[int, int], None]  # (done, total)


@dataclass(frozen=True, slots=True)
class Findings:
    trades: bool
    summary: str
    details: dict[str, Any]  # JSON-able


class Learner(Protocol):
    """Built from a Recipe. All its randomness is torch's, which `training` seeds."""

    def fit(self, steps: Transitions, progress: Progress) -> Findings:
        """Learn; on a smaller budget if it has learned before, which makes it a fine-tune."""

    def tensors(self) -> dict[str, Tensor]:
        """All that it has learned, optimisers included. Writing into them restores it."""

    def decide(self, states: Tensor) -> tuple[Tensor, Tensor]:
        """(n, 3) actions and (n,) forecasts, from 0 to 1, as `Policy.decide` must give them."""

    def export(self, graph: Graph) -> tuple[str, str]:
        """Add the nodes that compute `decide` from `graph.states`, and name its two results."""
