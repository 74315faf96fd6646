"""Several perceptrons of one shape, run and trained as one.

Networks this small cost what their calls cost, so a stack of ten is little dearer than one. For the
same reason backpropagation is written out, which is twice as fast as autograd, and all weights lie
in one flat tensor, on which Adam and the target's update are a few calls.
"""

from collections.abc import Callable
from itertools import pairwise

import torch
from torch import Tensor

from models.learners.graph import Graph

# By their ONNX names: the function, and its derivative in terms of its own result.
_ACTIVATIONS: dict[str, tuple[Callable[[Tensor], Tensor], Callable[[Tensor], Tensor]]] = {
    "Relu": (torch.relu_, torch.sign),
    "Sigmoid": (torch.sigmoid_, lambda result: result * (1 - result)),
}
_MOMENTUM, _SQUARE_MOMENTUM = 0.9, 0.99

Layer = tuple[Tensor, Tensor]  # weights and biases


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
        self.gradient = torch.zeros_like(self.weights)
        self._layers, self._target_layers, self._gradient_layers = (
            self._split(flat) for flat in (self.weights, self.target_weights, self.gradient)
        )
        self._mean, self._square = torch.zeros_like(self.weights), torch.zeros_like(self.weights)
        self._steps = torch.zeros((), dtype=torch.int64)

    @property
    def steps(self) -> int:
        return int(self._steps)

    def __call__(self, inputs: Tensor) -> Tensor:
        """(count, batch, outputs) from (count, batch, inputs)."""
        return self.trace(inputs)[-1]

    def target(self, inputs: Tensor) -> Tensor:
        return self._forward(inputs, self._target_layers)[-1]

    def trace(self, inputs: Tensor) -> list[Tensor]:
        """What goes into each layer, and last the outputs."""
        return self._forward(inputs, self._layers)

    def regress(
        self, inputs: Tensor, wanted: Tensor, rate: float, weight: Tensor | None = None
    ) -> Tensor:
        """One step of weighted least squares. It returns the outputs from before the step."""
        trace = self.trace(inputs)
        errors = trace[-1] - wanted
        self.descend(trace, errors if weight is None else errors.mul_(weight), rate)
        return trace[-1]

    def descend(self, trace: list[Tensor], slope: Tensor, rate: float) -> None:
        """One step of Adam, given the loss's derivative by each output. Its scale is immaterial."""
        self._backpropagate(trace, slope)
        steps = int(self._steps.add_(1))
        self._mean.lerp_(self.gradient, 1 - _MOMENTUM)
        self._square.lerp_(self.gradient.square(), 1 - _SQUARE_MOMENTUM)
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
        for layer, (weight, bias) in enumerate(self._layers):
            inputs = graph.add(self._activation, inputs) if layer else inputs
            inputs = graph.add("Gemm", inputs, weight[member], bias[member, 0])
        return inputs

    def _forward(self, inputs: Tensor, layers: list[Layer]) -> list[Tensor]:
        trace = [inputs]
        for weight, bias in layers:
            if len(trace) > 1:
                _ACTIVATIONS[self._activation][0](trace[-1])
            trace.append(torch.baddbmm(bias, trace[-1], weight))
        return trace

    def _backpropagate(self, trace: list[Tensor], slope: Tensor) -> None:
        derivative = _ACTIVATIONS[self._activation][1]
        for layer in reversed(range(len(self._layers))):
            by_weight, by_bias = self._gradient_layers[layer]
            torch.bmm(trace[layer].mT, slope, out=by_weight)
            torch.sum(slope, 1, keepdim=True, out=by_bias)
            if layer:
                slope = torch.bmm(slope, self._layers[layer][0].mT).mul_(derivative(trace[layer]))

    def _split(self, flat: Tensor) -> list[Layer]:
        pieces = torch.split(flat, [shape.numel() for shape in self._shapes])
        parts = [each.view(shape) for each, shape in zip(pieces, self._shapes, strict=True)]
        return list(zip(parts[::2], parts[1::2], strict=True))
