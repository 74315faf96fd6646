"""Which rule, or pair of rules, the next bar's move follows: Bayesian model averaging.

An edge is a few hundredths of a bar's noise, too faint to fit dozens of free weights to. Picking
from a list costs only the logarithm of its length in evidence, and the same sum says whether there
is anything to pick. A pair of rules cuts the bars into four cells, mirror images counted together,
and each cell has a mean move of its own, so "both", "either" and "unless" are all pairs.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import softplus

from models.features import STOCHASTICS
from models.learners.rule_sums import likely_sums
from models.learners.rules import Rules, listed_rules, signals

KEPT = 16  # hypotheses in the average
ALONE = -1  # in place of a second rule
_PRIOR_BARS = 100.0  # a cell's mean is thought to be about 1 / sqrt of this, before any evidence
_BLOCK = 240  # bars between the places where the market may have changed
_CHANGE_PRIOR = 0.05
_ROUNDS = 3

Pair = tuple[int, int]


@dataclass(frozen=True, slots=True)
class Belief:
    """The likeliest hypotheses, best first."""

    rules: Rules
    pairs: list[Pair]  # of places in `rules`
    weights: Tensor
    cells: Tensor  # (hypothesis, 4): mean move if the rules say (1, 1), (1, 0), (1, -1), (0, 1)
    log_odds: float  # against pure noise
    bars: int  # the latest so many bore on it


def search(states: Tensor, moves: Tensor) -> Belief:
    """`moves` must have a standard deviation of about 1."""
    said, sums, counts = _listen(listed_rules(), states, moves)

    def between(first: int, last: int, earlier: Belief | None) -> Belief:
        sizes = _block_sizes(len(moves))
        rows = slice(sum(sizes[:first]), sum(sizes[:last]))
        alone = sums[first:last].sum(0), counts[first:last].sum(0)
        return _believe(states[rows], said[rows], moves[rows], *alone, earlier)

    before = start = 0
    while change := _change(sums[start:], counts[start:]):
        before, start = start, start + change
    whole = between(before, len(sums), None)
    if not start:
        return whole
    # Single rules can see a change where a pair or a sum explains all the bars.
    head = between(before, start, None)
    tail = between(start, len(sums), head)
    split = _or_noise(head) + _or_noise(tail) + math.log(_CHANGE_PRIOR / (len(sums) - before))
    return tail if split > _or_noise(whole) else whole


def _or_noise(belief: Belief) -> float:
    return float(softplus(torch.tensor(belief.log_odds))) - math.log(2)


def _listen(rules: Rules, states: Tensor, moves: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """What each rule said at each bar; and by block, its signed sum of moves and its count."""
    sizes = _block_sizes(len(moves))
    said = torch.empty(len(moves), len(rules), dtype=torch.int8)
    sums, counts = torch.empty(2, len(sizes), len(rules))
    blocks = zip(*(torch.split(each, sizes) for each in (states, moves, said)), strict=True)
    for block, (state, move, kept) in enumerate(blocks):
        signal = signals(state, rules.lines, rules.thresholds)
        kept.copy_(signal)
        sums[block], counts[block] = move @ signal, signal.abs_().sum(0)
    return said, sums, counts


def _block_sizes(bars: int) -> list[int]:
    return [bars % _BLOCK or _BLOCK] + [_BLOCK] * ((bars - 1) // _BLOCK)


def _change(sums: Tensor, counts: Tensor) -> int:
    """The block from which the market behaves differently, or 0 if it is all of a piece."""
    if len(sums) < 2:
        return 0
    sums, counts = sums.cumsum(0), counts.cumsum(0)
    heads = _log_evidence(sums, counts)
    tails = _log_evidence(sums[-1] - sums[:-1], counts[-1] - counts[:-1])
    splits = heads[:-1] + tails + math.log(_CHANGE_PRIOR / len(tails))
    return int(splits.argmax()) + 1 if splits.logsumexp(0) > heads[-1] else 0


def _log_evidence(sums: Tensor, counts: Tensor) -> Tensor:
    """For each span of bars, if noise and some one rule are equally likely beforehand."""
    any_rule = _log_factor(sums, counts).logsumexp(1) - math.log(sums.shape[1])
    return torch.logaddexp(any_rule, torch.zeros(())) - math.log(2)


def _log_factor(sums: Tensor, counts: Tensor) -> Tensor:
    """The Bayes factor of "these moves have a mean" against "they have none"."""
    return (sums.square() / (counts + _PRIOR_BARS) - torch.log1p(counts / _PRIOR_BARS)) / 2


def _believe(
    states: Tensor,
    said: Tensor,
    moves: Tensor,
    sums: Tensor,
    counts: Tensor,
    earlier: Belief | None,
) -> Belief:
    """Score every rule alone, then climb through pairs: the best partner, then its best partner."""
    listed, summed = listed_rules(), likely_sums(states, moves)
    ranking = _Ranking(len(listed), earlier)
    alone = ranking.add_alone(sums, counts, 0.5 / len(listed))
    _, sums, counts = _listen(summed.rules, states, moves)
    ranking.add_alone(sums.sum(0), counts.sum(0), 0.25 / summed.out_of, first=len(listed))

    stochastic = listed.lines[STOCHASTICS].any(0)
    leaders = [
        int(alone.masked_fill(other, -math.inf).argmax()) for other in (stochastic, ~stochastic)
    ]
    anchors = {*leaders, *summed.best_parts, *ranking.remembered_rules()}
    tried: set[int] = set()
    for _ in range(_ROUNDS):
        if not (partners := sorted(anchors - tried)):
            break
        for partner, *totals in zip(partners, *_cell_totals(said, moves, partners), strict=True):
            ranking.add_pairs(partner, *totals)
        tried |= anchors
        anchors = {rule for pair in ranking.best(2) if ALONE not in pair for rule in pair}

    pairs = ranking.best(KEPT)
    scores = torch.tensor([ranking.found[pair][0] for pair in pairs])
    cells = torch.stack([ranking.found[pair][1] for pair in pairs])
    log_odds = float(max(alone.logsumexp(0), scores.logsumexp(0)))
    return Belief(listed + summed.rules, pairs, scores.softmax(0), cells, log_odds, len(moves))


class _Ranking:
    """Hypotheses so far. What mattered before a change is likelier than the rest to matter after."""

    def __init__(self, listed: int, earlier: Belief | None) -> None:
        self.found: dict[Pair, tuple[float, Tensor]] = {}  # log odds against noise, cell means
        self._remembered: dict[Pair, float] = {}
        if earlier and earlier.log_odds > 0:
            weighted = zip(earlier.pairs, earlier.weights.tolist(), strict=True)
            self._remembered = {pair: weight for pair, weight in weighted if pair[0] < listed}

    def remembered_rules(self) -> set[int]:
        return {rule for pair in list(self._remembered)[:1] for rule in pair if rule != ALONE}

    def best(self, count: int) -> list[Pair]:
        return sorted(self.found, key=lambda pair: -self.found[pair][0])[:count]

    def add_alone(self, sums: Tensor, counts: Tensor, prior: float, first: int = 0) -> Tensor:
        means = torch.tensor([[0.0], [1.0], [0.0], [0.0]]) * sums / (counts + _PRIOR_BARS)
        return self._add(ALONE, _log_factor(sums, counts), means, prior, first)

    def add_pairs(self, partner: int, sums: Tensor, counts: Tensor) -> None:
        """Each rule with this partner. Each of their four cells is as likely as not to be noise."""
        factors = _log_factor(sums, counts)
        means = factors.sigmoid() * sums / (counts + _PRIOR_BARS)
        evidence = (softplus(factors) - math.log(2)).sum(0)
        self._add(partner, evidence, means, 0.5 / len(evidence) ** 2, 0)

    def _add(
        self, partner: int, evidence: Tensor, means: Tensor, prior: float, first: int
    ) -> Tensor:
        priors = torch.full_like(evidence, prior)
        for pair, weight in self._remembered.items():
            if partner in pair and not first:
                priors[sum(pair) - partner] += weight
        scores = evidence + (priors / (1 + bool(self._remembered))).log()
        for rule in scores.topk(KEPT).indices.tolist():
            if (partner, first + rule) not in self.found:
                self.found[first + rule, partner] = float(scores[rule]), means[:, rule]
        return scores


def _cell_totals(said: Tensor, moves: Tensor, partners: list[int]) -> tuple[Tensor, Tensor]:
    """Sums of moves, and counts, as (partner, 4, rule), in the cells of each rule and partner."""
    other = said[:, partners].T.float()
    by_signal = torch.cat([moves[None], moves * other.abs(), other])
    by_size = torch.cat([torch.ones_like(moves)[None], moves * other, other.abs()])
    totals = torch.zeros(2, len(by_signal), said.shape[1])
    for first in range(0, len(moves), _BLOCK):
        rows = slice(first, first + _BLOCK)
        signal = said[rows].float()
        totals[0].addmm_(by_signal[:, rows], signal)
        totals[1].addmm_(by_size[:, rows], signal.abs_())
    own, own_in_both, net_agreement = totals[0].tensor_split([1, 1 + len(partners)])
    spoke, others_in_both, both = totals[1].tensor_split([1, 1 + len(partners)])
    sums = (
        (own_in_both + others_in_both) / 2,
        own - own_in_both,
        (own_in_both - others_in_both) / 2,
        other @ moves[:, None] - others_in_both,
    )
    agree = (both + net_agreement) / 2
    counts = agree, spoke - both, both - agree, other.abs().sum(1, keepdim=True) - both
    return torch.stack(sums, 1), torch.stack(counts, 1)
