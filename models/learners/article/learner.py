"""The `article` recipe: for each pattern, a supervised forecaster and an agent that reads it.

As published, an agent sees that one number and not its position, and learns only from the actions
that it took. It and its forecaster answer an upside-down chart with the opposite: a year's drift
is far larger than what a pattern tells, and would teach them to hold one side for ever.
"""

import math

import numpy as np
import torch
from torch import Tensor

from models.action import BAND, sides
from models.learners.actor_critic import ActorCritic
from models.learners.agents import POSITIONS
from models.learners.graph import INTEGER, Graph
from models.learners.learner import FINE_TUNE_SHARE, Findings, Progress
from models.learners.networks import Networks
from models.learners.replay import Replay
from models.recipe import PATTERN_COUNT, Recipe
from models.reward import Transitions, positions
from models.state import patterns
from models.state.features import PATTERN_CODES

TRAINING_SHARE = 0.8  # the rest says which patterns held up
_CODES = torch.arange(2**patterns.BITS)
_BITS = (_CODES[:, None] >> torch.arange(patterns.BITS) & 1) * 4.0 - 2  # centred, to learn faster
_HIDDEN = 16  # a pattern has at most 27 distinct inputs
_FOLDS = 4
_FORECASTER_UPDATES, _FORECASTER_RATE = 120, 0.03
_LABEL_SCALE = _STATE_SCALE = 20.0  # forecasts lie within a few hundredths of 0.5
_BATCH, _EPISODES = 64, 4
_NOISE, _NOISE_MEMORY = 0.3, 0.85
THRESHOLD = 0.1  # the Wizard's: a vote this strong opens a position, or closes the opposite one


class ArticleLearner:
    def __init__(self, recipe: Recipe) -> None:
        self._recipe = recipe
        self.patterns = list(range(PATTERN_COUNT)) if recipe.pattern is None else [recipe.pattern]
        count = len(self.patterns)
        self._columns = [PATTERN_CODES.start + pattern for pattern in self.patterns]
        self._mirrored = torch.from_numpy(patterns.mirrored_codes()[self.patterns])
        sizes = (patterns.BITS, _HIDDEN, _HIDDEN, 1)
        self._forecasters = Networks(_FOLDS * count, sizes, "Sigmoid")
        self._agents = ActorCritic(recipe, count, inputs=1, sees_position=False)
        self._held_up = torch.zeros(count, dtype=torch.bool)

    def fit(self, steps: Transitions, progress: Progress) -> Findings:
        if self._forecasters.steps:
            self._learn(steps, FINE_TUNE_SHARE, progress)
        else:
            split = int(len(steps) * TRAINING_SHARE)
            self._learn(steps[:split], 1, progress)
            actions, _ = self.decide_each(torch.from_numpy(steps.state[split:]))
            self._held_up[:] = torch.tensor([_holds_up(steps[split:], each) for each in actions])
        held_up = [each for each, kept in zip(self.patterns, self._held_up, strict=True) if kept]
        summary = f"Patterns that held up on validation bars: {', '.join(map(str, held_up))}."
        if not held_up:
            summary = "No pattern held up on validation bars, so none is left out of the vote."
        actions, _ = self.decide(torch.from_numpy(steps.state))
        return Findings(bool(sides(actions[:, 1].numpy()).any()), summary, {"held_up": held_up})

    def tensors(self) -> dict[str, Tensor]:
        learned = self._forecasters.tensors("forecaster") | self._agents.tensors()
        return learned | {"held_up": self._held_up}

    def decide(self, states: Tensor) -> tuple[Tensor, Tensor]:
        vote = self._answers_to(states)[self._voters()].mean(0)
        return vote[:, :3].clamp(0, 1), vote[:, 3]

    def decide_each(self, states: Tensor) -> tuple[Tensor, Tensor]:
        """Each pattern's own actions (pattern, n, 3) and forecasts (pattern, n)."""
        answers = self._answers_to(states)
        return answers[..., :3].clamp(0, 1), answers[..., 3]

    def export(self, graph: Graph) -> tuple[str, str]:
        """The networks' answers to every possible code: exact, and far quicker to serve."""
        voters = self._voters()
        answers = self._answers()[voters]
        codes = graph.add("Gather", graph.states, torch.tensor(self._columns)[voters], axis=1)
        offsets = torch.arange(len(answers)) * len(_CODES)
        rows = graph.add("Add", graph.add("Cast", codes, to=INTEGER), offsets)
        ballots = graph.add("Gather", answers.flatten(0, 1), rows)
        vote = graph.add("ReduceMean", ballots, [1], keepdims=0)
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
        later, states = steps[first:], _state(self._forecasts())
        met = fold[first:] - 1, torch.arange(len(codes))[:, None], codes[:, first:]
        state = states[met]

        episodes = math.ceil(_EPISODES * share)
        updates = math.ceil(self._recipe.updates * share / episodes)
        rate = self._recipe.learning_rate * share**0.5
        played = torch.zeros(2, len(codes), len(later), 3)
        no_cost = torch.zeros(len(later))  # blind to its position, it finds costs only in rewards
        for episode in range(episodes):
            played += _play(torch.stack([self._exposures(each) for each in states])[met], later)
            # A bearish forecast is learned as its mirror image, and one of 0.5 not at all.
            taken, rewards = played * (state > 0) + played.flip(3) * (state < 0)
            replay = Replay(
                state.abs(), rewards / taken.clamp(min=1), no_cost, taken / (episode + 1)
            )
            self._agents.learn(replay, updates, _BATCH, rate)
            progress(episode + 1, episodes)

    def _fit_forecasters(self, codes: Tensor, fold: Tensor, move: Tensor, share: float) -> None:
        """Least squares on 1 for a rise and 0 for a fall. Bars with one code are summed first."""
        shape = (_FOLDS, len(codes), len(_CODES))
        cell = (fold * len(codes) + torch.arange(len(codes))[:, None]) * len(_CODES) + codes
        lean = (move.sign() / 2).expand_as(cell)  # the label less 0.5
        counts, leans = (
            cell.flatten().bincount(weight, math.prod(shape)).view(shape).cumsum(0).float()
            for weight in (None, lean.flatten())
        )
        counts = counts.scatter_add(2, self._mirrored.expand(shape), counts).flatten(0, 1)
        leans = leans.scatter_add(2, self._mirrored.expand(shape), -leans).flatten(0, 1)
        mean = _LABEL_SCALE * leans / counts.clamp(min=1)
        weight = counts / counts.sum(1, keepdim=True)
        inputs, updates = _BITS.expand(len(mean), -1, -1), round(_FORECASTER_UPDATES * share)
        for done in range(updates):
            rate = _FORECASTER_RATE * share * (1 - done / updates)
            self._forecasters.regress(inputs, mean[..., None], rate, weight[..., None])

    def _forecasts(self) -> Tensor:
        """(fold, pattern, code)"""
        leans = self._forecasters(_BITS.expand(_FOLDS * len(self.patterns), -1, -1))
        leans = leans.view(_FOLDS, -1, len(_CODES)) / _LABEL_SCALE
        return (0.5 + (leans - leans.gather(2, self._mirrored.expand_as(leans))) / 2).clamp(0, 1)

    def _exposures(self, state: Tensor) -> Tensor:
        return self._agents.exposures(state.abs()) * state.sign()

    def _answers(self) -> Tensor:
        """(pattern, code, 4): actions for short, flat and long, yet unclipped, and the forecast."""
        forecasts = self._forecasts()[-1]
        votes = self._exposures(_state(forecasts))
        actions = 0.5 + BAND * (votes / THRESHOLD + 2 * POSITIONS)
        return torch.cat([actions, forecasts[..., None]], 2)

    def _answers_to(self, states: Tensor) -> Tensor:
        return self._answers()[torch.arange(len(self.patterns))[:, None], self._codes(states)]

    def _codes(self, states: Tensor) -> Tensor:
        return states[:, self._columns].T.long()

    def _voters(self) -> Tensor:
        return self._held_up if self._held_up.any() else ~self._held_up


def _state(forecast: Tensor) -> Tensor:
    return (forecast[..., None] - 0.5) * _STATE_SCALE


def _holds_up(steps: Transitions, actions: Tensor) -> bool:
    """It made money and took both sides: one lucky position held throughout shows nothing."""
    taken = positions(actions.numpy(), np.ones(len(steps), bool))
    return bool(steps.rewards(actions.numpy()).sum() > 0 and taken.min() < 0 < taken.max())


def _play(exposures: Tensor, steps: Transitions) -> Tensor:
    """One episode, with Ornstein-Uhlenbeck noise on the actors' (agent, n, 1) exposures.

    It gives (2, agent, n, 3): 1 at the position taken, and its reward there.
    """
    decay = _NOISE * _NOISE_MEMORY ** np.arange(40)
    shocks = torch.randn(exposures.shape[:2]).numpy()
    noise = np.array([np.convolve(each, decay)[: len(steps)] for each in shocks])
    side = sides((exposures[..., 0].numpy() + noise + 1) / 2)
    paid = torch.from_numpy(steps.cost * np.abs(np.diff(side, prepend=np.int8(0))))
    taken = (torch.from_numpy(side)[..., None] == POSITIONS).float()
    rewards = torch.from_numpy(steps.payoff(steps.move)) - paid[..., None]
    return torch.stack([taken, taken * rewards])
