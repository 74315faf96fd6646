"""One seed of each row of benchmarks/known_answers.py, on seeds that nothing was tuned on."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.drawn_rules import drawn
from benchmarks.known_answers import follow_learning
from tests.known_answers import JUDGING_RULES, generate
from tests.models.histories import followed, noise, trained

TRAINING, LATER = 18_000, 3_000
TREND = JUDGING_RULES["trend: close over SMA 43"]


@pytest.mark.parametrize(
    ("rule", "agent", "least"),
    [
        (JUDGING_RULES["trend: EMA 9 over EMA 31"], "ddpg", 0.9),
        (JUDGING_RULES["trend: LWMA 15 over SMMA 29"], "td3", 0.9),
        (JUDGING_RULES["reversion: K 16 beyond 25/75"], "ddpg", 0.9),
        (JUDGING_RULES["combined: EMA 17/61 and K 7 agree"], "ddpg", 0.7),
        (drawn("combined: side of their sum", 200)[1], "td3", 0.7),
    ],
    ids=["trend", "other trend", "reversion", "both agree", "their sum"],
)
def test_it_captures_a_hidden_rule(store, rule, agent, least):
    market = generate(rule, TRAINING + LATER, 200)
    policy = store.policy(trained(market.history[:TRAINING], store, agent=agent).id)
    assert market.capture(followed(market.history, policy, TRAINING), TRAINING) >= least


@pytest.mark.parametrize("dip", [False, True])
@pytest.mark.parametrize("seed", [200, 201])
def test_it_stays_flat_on_noise_and_on_the_rollover_dip(store, seed, dip):
    history = generate(None, TRAINING + LATER, seed, dip=dip).history
    info = trained(history[:TRAINING], store)
    assert not info.trades and info.summary.startswith("Found nothing worth trading")
    assert not followed(history, store.policy(info.id), TRAINING).any()


def test_a_steady_drift_is_not_taken_for_a_rule(store):
    history = noise(6_000, 200)
    rise = 0.00002 * np.arange(len(history))
    prices = {name: getattr(history, name) + rise for name in ("open", "high", "low", "close")}
    assert not trained(replace(history, **prices), store).trades


def test_it_trades_less_as_costs_rise_and_at_last_not_at_all(store):
    history, changes = generate(TREND, 9_000, 200).history, []
    for factor in (1, 5, 40):
        dearer = replace(history, cost=history.cost * factor)
        info = trained(dearer, store)
        changes.append(np.count_nonzero(np.diff(followed(dearer, store.policy(info.id), 200))))
    assert changes[0] > changes[1] > 0 == changes[2]
    assert "costs outweigh" in info.summary


def test_learning_recovers_from_a_reversal_where_the_frozen_model_loses(store):
    market = generate(TREND, 10_000, 200, reverse_at=6_000)
    model = trained(market.history[:6_000], store).id
    assert market.capture(followed(market.history, store.policy(model), 9_000), 9_000) < -0.5
    taken, changes = follow_learning(market.history, store, model, 6_000)
    assert "promote" in [change for _, change in changes]
    assert market.capture(taken[3_000:], 9_000) >= 0.6


def test_learning_costs_nothing_while_the_rule_holds(store):
    market = generate(TREND, 8_000, 200)
    model = trained(market.history[:6_000], store).id
    frozen = market.capture(followed(market.history, store.policy(model), 6_000), 6_000)
    taken, _ = follow_learning(market.history, store, model, 6_000)
    assert market.capture(taken, 6_000) >= frozen - 0.05 > 0.7


@pytest.mark.parametrize("recipe", ["default", "article"])
def test_nothing_is_promoted_on_noise(store, recipe):
    history = noise(4_000, 200)
    _, changes = follow_learning(history, store, trained(history[:2_000], store, recipe).id, 2_000)
    assert "promote" not in [change for _, change in changes]
