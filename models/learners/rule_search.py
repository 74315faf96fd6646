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

from models.learners.rules import all_rules, signals

KEPT = 16  # hypotheses in the average
ALONE = -1  # in place of a second rule
_PRIOR_BARS = 100.0  # a cell's mean is thought to be about 1 / sqrt of this, before any evidence
_BLOCK = 240  # bars between the places where the market may have changed
_CHANGE_PRIOR = 0.05
_MAX_ANCHORS = 6

Pair = tuple[int, int]


@dataclass(frozen=True, slots=True)
class Belief:
    """The likeliest hypotheses, best first."""

    pairs: list[Pair]
    weights: Tensor
    cells: Tensor  # (hypothesis, 4): mean move if the rules say (1, 1), (1, 0), (1, -1), (0, 1)
    log_odds: float  # against pure noise
    bars: int  # the latest so many bore on it


def search(states: Tensor, moves: Tensor) -> Belief:
    """`moves` must have a standard deviation of about 1."""
    rules = all_rules()
    sizes = [len(moves) % _BLOCK or _BLOCK] + [_BLOCK] * ((len(moves) - 1) // _BLOCK)
    said = torch.empty(len(moves), len(rules), dtype=torch.int8)
    sums, counts = torch.empty(2, len(sizes), len(rules))
    blocks = zip(*(torch.split(each, sizes) for each in (states, moves, said)), strict=True)
    for block, (state, move, kept) in enumerate(blocks):
        signal = signals(state, rules.lines, rules.thresholds)
        kept.copy_(signal)
        sums[block], counts[block] = move @ signal, signal.abs_().sum(0)

    def between(first: int, last: int, earlier: Belief | None) -> Belief:
        rows = slice(sum(sizes[:first]), sum(sizes[:last]))
        alone = sums[first:last].sum(0), counts[first:last].sum(0)
        return _believe(said[rows], moves[rows], *alone, earlier)

    before = start = 0
    while change := _change(sums[start:], counts[start:]):
        before, start = start, start + change
    return between(start, len(sizes), between(before, start, None) if start else None)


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
    said: Tensor, moves: Tensor, sums: Tensor, counts: Tensor, earlier: Belief | None
) -> Belief:
    """Score every rule alone, then climb through pairs: the best partner, then its best partner.

    What mattered before a change is likelier than the rest to matter after it, in whatever way.
    """
    rules = all_rules()
    remembered = {}
    if earlier and earlier.log_odds > 0:
        remembered = dict(zip(earlier.pairs, earlier.weights.tolist(), strict=True))
    found: dict[Pair, tuple[float, Tensor]] = {}

    def consider(partner: int, sums: Tensor, counts: Tensor) -> Tensor:
        """Each rule with this partner, from the (4, rule) totals of their cells."""
        prior = torch.full(
            (len(rules),), 0.5 / len(rules) if partner == ALONE else len(rules) ** -2
        )
        for pair, weight in remembered.items():
            if partner in pair:
                prior[sum(pair) - partner] += weight
        scores = _log_factor(sums, counts).sum(0) + (prior / (1 + bool(remembered))).log()
        means = sums / (counts + _PRIOR_BARS)
        for rule in scores.topk(KEPT).indices.tolist():
            if (partner, rule) not in found:
                found[rule, partner] = float(scores[rule]), means[:, rule]
        return scores

    only_first = torch.tensor([[0.0], [1.0], [0.0], [0.0]])
    alone = consider(ALONE, only_first * sums, only_first * counts)
    log_odds = float(alone.logsumexp(0))
    anchors = [rule for pair in list(remembered)[:1] for rule in pair if rule != ALONE]
    if log_odds > -1:  # a pair that works shows in one of its rules too
        families = (rules.stochastic, ~rules.stochastic)
        anchors += [int(alone.masked_fill(other, -math.inf).argmax()) for other in families]
    tried: list[int] = []
    while anchors and len(tried) < _MAX_ANCHORS:
        if (anchor := anchors.pop(0)) not in tried:
            tried.append(anchor)
            anchors.append(int(consider(anchor, *_cell_totals(said, moves, anchor)).argmax()))

    pairs = sorted(found, key=lambda pair: -found[pair][0])[:KEPT]
    scores = torch.tensor([found[pair][0] for pair in pairs])
    cells = torch.stack([found[pair][1] for pair in pairs])
    log_odds = max(log_odds, float(scores.logsumexp(0)))
    return Belief(pairs, scores.softmax(0), cells, log_odds, len(moves))


def _cell_totals(said: Tensor, moves: Tensor, partner: int) -> tuple[Tensor, Tensor]:
    """Sums of moves, and counts, as (4, rule), in the cells that each rule makes with `partner`."""
    other = said[:, partner].float()
    by_signal = torch.stack([moves, moves * other.abs(), other])
    by_size = torch.stack([torch.ones_like(moves), moves * other, other.abs()])
    totals = torch.zeros(2, 3, said.shape[1])
    for first in range(0, len(moves), _BLOCK):
        rows = slice(first, first + _BLOCK)
        signal = said[rows].float()
        totals[0].addmm_(by_signal[:, rows], signal)
        totals[1].addmm_(by_size[:, rows], signal.abs_())
    (own, own_in_both, net_agreement), (spoke, others_in_both, both) = totals
    sums = (
        (own_in_both + others_in_both) / 2,
        own - own_in_both,
        (own_in_both - others_in_both) / 2,
        moves @ other - others_in_both,
    )
    agree = (both + net_agreement) / 2
    counts = agree, spoke - both, both - agree, other.abs().sum() - both
    return torch.stack(sums), torch.stack(counts)
