"""The `article` recipe: for each pattern, a supervised forecaster and an agent that reads it."""

import numpy as np
import torch
from torch import Tensor

from models import patterns
from models.features import PATTERN_CODES
from models.learners.actor_critic import ActorCritic
from models.learners.graph import INTEGER, Graph
from models.learners.learner import Findings, Progress
from models.learners.networks import Networks
from models.learners.replay import Replay
from models.recipe import PATTERN_COUNT, Recipe
from models.reward import Transitions, positions

TRAINING_SHARE = 0.8  # the rest says which patterns held up
_CODES = torch.arange(2**patterns.BITS)
_BITS = (_CODES[:, None] >> torch.arange(patterns.BITS) & 1).float()
_HIDDEN = 16  # a pattern has at most 27 distinct inputs
_FOLDS = 4
_FORECASTER_UPDATES, _FORECASTER_RATE = 120, 0.03
_STATE_SCALE = 10.0  # forecasts lie close to 0.5
_BATCH = 64
_NOISE, _NOISE_MEMORY = 0.3, 0.85
_FINE_TUNE_SHARE = 0.1


class ArticleLearner:
    def __init__(self, recipe: Recipe) -> None:
        self._recipe = recipe
        self.patterns = list(range(PATTERN_COUNT)) if recipe.pattern is None else [recipe.pattern]
        count = len(self.patterns)
        self._columns = [PATTERN_CODES.start + pattern for pattern in self.patterns]
        sizes = (patterns.BITS, _HIDDEN, _HIDDEN, 1)
        self._forecasters = Networks(_FOLDS * count, sizes, "Sigmoid")
        self._agents = ActorCritic(recipe, count, inputs=1)
        self._held_up = torch.zeros(count, dtype=torch.bool)

    def fit(self, steps: Transitions, progress: Progress) -> Findings:
        if self._forecasters.steps:
            self._learn(steps, _FINE_TUNE_SHARE, progress)
        else:
            split = int(len(steps) * TRAINING_SHARE)
            self._learn(steps[:split], 1, progress)
            actions, _ = self.decide_each(torch.from_numpy(steps.state[split:]))
            earned = [steps[split:].rewards(each.numpy()).sum() for each in actions]
            self._held_up[:] = torch.tensor(np.array(earned)) > 0
        held_up = [each for each, kept in zip(self.patterns, self._held_up, strict=True) if kept]
        summary = f"Patterns that held up on validation bars: {', '.join(map(str, held_up))}."
        if not held_up:
            summary = "No pattern held up on validation bars, so none is left out of the vote."
        actions, _ = self.decide(torch.from_numpy(steps.state))
        trades = bool(positions(actions.numpy(), np.ones(len(steps), bool)).any())
        return Findings(trades, summary, {"held_up": held_up})

    def tensors(self) -> dict[str, Tensor]:
        learned = self._forecasters.tensors("forecaster") | self._agents.tensors()
        return learned | {"held_up": self._held_up}

    def decide(self, states: Tensor) -> tuple[Tensor, Tensor]:
        actions, forecasts = self.decide_each(states)
        return actions[self._voters()].mean(0), forecasts[self._voters()].mean(0)

    def decide_each(self, states: Tensor) -> tuple[Tensor, Tensor]:
        """Each pattern's own actions (pattern, n, 3) and forecasts (pattern, n)."""
        actions, forecasts = self._tables()
        pattern, code = torch.arange(len(self.patterns))[:, None], self._codes(states)
        return actions[pattern, code], forecasts[pattern, code]

    def export(self, graph: Graph) -> tuple[str, str]:
        """The networks' answers to every possible code: exact, and far quicker to serve."""
        voters = self._voters()
        actions, forecasts = (table[voters] for table in self._tables())
        codes = graph.add("Gather", graph.states, torch.tensor(self._columns)[voters], axis=1)
        offsets = torch.arange(len(actions)) * len(_CODES)
        rows = graph.add("Add", graph.add("Cast", codes, to=INTEGER), offsets)
        answers = torch.cat([actions, forecasts[..., None]], 2).flatten(0, 1)
        vote = graph.add("ReduceMean", graph.add("Gather", answers, rows), [1], keepdims=0)
        action = graph.add("Clip", graph.add("Slice", vote, [0], [3], [1]), 0.0, 1.0)
        return action, graph.add("Gather", vote, torch.tensor(3), axis=1)

    def _learn(self, steps: Transitions, share: float, progress: Progress) -> None:
        """Forecaster f learns the first f + 1 quarters and forecasts the next for the agent.

        So the agent never meets a forecast that has seen its own outcome.
        """
        codes = self._codes(torch.from_numpy(steps.state))
        fold = torch.arange(len(steps)) * _FOLDS // len(steps)
        self._fit_forecasters(codes, fold, torch.from_numpy(steps.move), share)
        first = int((fold == 0).sum())
        pattern, codes = torch.arange(len(codes))[:, None], codes[:, first:]
        with torch.no_grad():
            states = _state(self._forecasts())
        state = states[fold[first:] - 1, pattern, codes]
        later = steps[first:]
        payoff, cost = torch.from_numpy(later.payoff(later.move)), torch.from_numpy(later.cost)
        exposures = torch.stack([self._agents.exposures(each) for each in states[:-1]])
        taken = _explore(exposures[fold[first:] - 1, pattern, codes])
        updates, rate = max(round(self._recipe.updates * share), 1), self._recipe.learning_rate
        replay = Replay(state, payoff, cost, known=taken)
        self._agents.learn(replay, updates, _BATCH, rate * share**0.5, progress)

    def _fit_forecasters(self, codes: Tensor, fold: Tensor, move: Tensor, share: float) -> None:
        """Least squares on 1 for a rise and 0 for a fall. Bars with one code are summed first."""
        shape = (_FOLDS, len(codes), len(_CODES))
        cell = (fold * len(codes) + torch.arange(len(codes))[:, None]) * len(_CODES) + codes
        label = ((move.sign() + 1) / 2).expand_as(cell)
        counts, rises = (
            cell.flatten().bincount(weight, int(np.prod(shape))).view(shape).cumsum(0).float()
            for weight in (None, label.flatten())
        )
        weight, mean = counts / counts.sum(2, keepdim=True), rises / counts.clamp(min=1)
        updates = round(_FORECASTER_UPDATES * share)
        for done in range(updates):
            loss = (weight * (self._forecasts() - mean).square()).sum()
            self._forecasters.descend(loss, _FORECASTER_RATE * share * (1 - done / updates))

    def _forecasts(self) -> Tensor:
        """(fold, pattern, code)"""
        outputs = self._forecasters(_BITS.expand(_FOLDS * len(self.patterns), -1, -1))
        return outputs.view(_FOLDS, -1, len(_CODES)).sigmoid()

    def _tables(self) -> tuple[Tensor, Tensor]:
        forecasts = self._forecasts()[-1].detach()
        return (self._agents.exposures(_state(forecasts)) + 1) / 2, forecasts

    def _codes(self, states: Tensor) -> Tensor:
        return states[:, self._columns].T.long()

    def _voters(self) -> Tensor:
        return self._held_up if self._held_up.any() else ~self._held_up


def _state(forecast: Tensor) -> Tensor:
    return (forecast[..., None] - 0.5) * _STATE_SCALE


def _explore(exposures: Tensor) -> Tensor:
    """Play the bars with Ornstein-Uhlenbeck noise on the actor: one-hot positions taken."""
    agents, count, _ = exposures.shape
    decay = _NOISE_MEMORY ** np.arange(40)
    taken = []
    for exposure, shocks in zip(exposures.numpy(), torch.randn(agents, count).numpy(), strict=True):
        noise = _NOISE * np.convolve(shocks, decay)[:count, None]
        taken.append(positions((exposure + noise + 1) / 2, np.ones(count, bool)))
    return torch.eye(3)[torch.from_numpy(np.array(taken)).long() + 1]
