"""Several perceptrons of one shape, run and trained as one.

Networks this small cost what their calls cost, so a stack of ten is little dearer than one. For the
same reason all weights lie in one flat tensor, on which Adam and the target's update are a few
calls. (torch.optim would also spend seconds importing its compiler.)
"""

from itertools import pairwise

import torch
from torch import Tensor

from models.learners.graph import Graph

_ACTIVATIONS = {"Relu": torch.relu, "Sigmoid": torch.sigmoid}  # by their ONNX names
_MOMENTUM, _SQUARE_MOMENTUM = 0.9, 0.99


class Networks:
    def __init__(self, count: int, sizes: tuple[int, ...], activation: str = "Relu") -> None:
        initial = [
            torch.empty(count, rows, outputs).uniform_(-(inputs**-0.5), inputs**-0.5)
            for inputs, outputs in pairwise(sizes)
            for rows in (inputs, 1)
        ]
        self._shapes = [part.shape for part in initial]
        self._activation = activation
        self.weights = torch.cat([part.flatten() for part in initial])
        self.target_weights = self.weights.clone()
        self._layers = [part.requires_grad_() for part in self._parts(self.weights)]
        self._target_layers = self._parts(self.target_weights)
        self._mean, self._square = torch.zeros_like(self.weights), torch.zeros_like(self.weights)
        self._steps = torch.zeros((), dtype=torch.int64)

    @property
    def steps(self) -> int:
        return int(self._steps)

    def __call__(self, inputs: Tensor) -> Tensor:
        """(count, batch, outputs) from (count, batch, inputs)."""
        return self._forward(inputs, self._layers)

    def target(self, inputs: Tensor) -> Tensor:
        return self._forward(inputs, self._target_layers)

    def descend(self, loss: Tensor, rate: float) -> None:
        """One step of Adam."""
        gradient = torch.cat([part.flatten() for part in torch.autograd.grad(loss, self._layers)])
        steps = int(self._steps.add_(1))
        self._mean.lerp_(gradient, 1 - _MOMENTUM)
        self._square.lerp_(gradient.square_(), 1 - _SQUARE_MOMENTUM)
        unbias = (1 - _SQUARE_MOMENTUM**steps) ** 0.5 / (1 - _MOMENTUM**steps)
        self.weights.addcdiv_(self._mean, self._square.add(1e-16).sqrt_(), value=-rate * unbias)

    def update_target(self, rate: float) -> None:
        """Move the target part of the way to the trained weights; a rate of 1 copies them."""
        self.target_weights.lerp_(self.weights, rate)

    def tensors(self, name: str) -> dict[str, Tensor]:
        return {
            f"{name}.weights": self.weights,
            f"{name}.target": self.target_weights,
            f"{name}.adam_mean": self._mean,
            f"{name}.adam_square": self._square,
            f"{name}.steps": self._steps,
        }

    def export(self, graph: Graph, inputs: str, member: int = 0) -> str:
        """One network of the stack: (batch, outputs) from (batch, inputs)."""
        for first in range(0, len(self._layers), 2):
            weight, bias = self._layers[first : first + 2]
            inputs = graph.add(self._activation, inputs) if first else inputs
            inputs = graph.add("Gemm", inputs, weight[member], bias[member, 0])
        return inputs

    def _forward(self, inputs: Tensor, layers: list[Tensor]) -> Tensor:
        for first in range(0, len(layers), 2):
            inputs = _ACTIVATIONS[self._activation](inputs) if first else inputs
            inputs = torch.baddbmm(layers[first + 1], inputs, layers[first])
        return inputs

    def _parts(self, flat: Tensor) -> list[Tensor]:
        pieces = torch.split(flat, [shape.numel() for shape in self._shapes])
        return [each.view(shape).detach() for each, shape in zip(pieces, self._shapes, strict=True)]
