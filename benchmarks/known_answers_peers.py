"""The known-answer table for Stable-Baselines3's DDPG and PPO, in the peers' environment.

python -m benchmarks.known_answers_peers [frozen] [noise] [online] [--seeds N]

A peer trains about ten times as long as the default recipe. Its "best" is the best of ten
checkpoints, picked on the very bars that it is scored on, which flatters it.
"""

import argparse
import tempfile

import numpy as np

from benchmarks.baselines import ROUND_STEPS, Peer, learning_curve
from benchmarks.known_answers import (
    LATER_BARS,
    LEARN_EVERY,
    TRAINING_BARS,
    follow,
    frozen_capture,
    row,
)
from models.known_answers import JUDGING_RULES, generate
from models.recipe import Recipe
from models.store import ModelStore

BARS = TRAINING_BARS + LATER_BARS
CHECKPOINTS, ROUNDS = 10, 6
FIRST_SEED = 100
# Online, a peer learns from the latest so many bars: by the time it is scored, all are reversed.
MEMORY_BARS = LATER_BARS // 2


def trained(name, history, seed):
    peer = Peer(name, history[:TRAINING_BARS], seed)
    peer.learn(CHECKPOINTS * ROUNDS)
    return peer


def frozen(seeds):
    row("hidden rule", "ours", *(f"{n}, {k}" for n in ROUND_STEPS for k in ("best", "last", "s")))
    for title, rule in JUDGING_RULES.items():
        runs = []
        for seed in seeds:
            market = generate(rule, BARS, seed)
            with tempfile.TemporaryDirectory() as folder:
                runs.append([frozen_capture(market, ModelStore(folder), Recipe(seed=seed))])
            for name in ROUND_STEPS:
                seconds, captures = learning_curve(name, market, seed, CHECKPOINTS, ROUNDS).T
                runs[-1] += [captures.max(), captures[-1], seconds[-1]]
        row(title, *np.median(runs, axis=0))


def noise(seeds):
    row("market", "peer", "bars with a change, %", "flat, %")
    for title, dip in (("noise", False), ("noise with a rollover dip", True)):
        for name in ROUND_STEPS:
            runs = []
            for seed in seeds:
                history = generate(None, BARS, seed, dip=dip).history
                position = follow(history, trained(name, history, seed), TRAINING_BARS)
                runs.append((np.mean(np.diff(position) != 0), np.mean(position == 0)))
            row(title, name, *100 * np.median(runs, axis=0))


def follow_learning(history, peer):
    taken = [0]
    for start in range(TRAINING_BARS, BARS, LEARN_EVERY):
        peer.move_to(history[start - MEMORY_BARS : start])
        peer.learn(1)
        taken += follow(history, peer, start, start + LEARN_EVERY, taken[-1]).tolist()
    return np.array(taken[1:])


def online(seeds):
    """On the first rule of each kind."""
    row("hidden rule", "peer", "reversed: learning", "holding: learning")
    for kind in ("trend", "reversion", "combined"):
        title = next(title for title in JUDGING_RULES if title.startswith(kind))
        for name in ROUND_STEPS:
            captures = []
            for reverse_at, skipped in ((TRAINING_BARS, LATER_BARS // 2), (None, 0)):
                runs = []
                for seed in seeds:
                    market = generate(JUDGING_RULES[title], BARS, seed, reverse_at)
                    taken = follow_learning(market.history, trained(name, market.history, seed))
                    runs.append(market.capture(taken[skipped:], TRAINING_BARS + skipped))
                captures.append(np.median(runs))
            row(title, name, *captures)


def main():
    tables = {table.__name__: table for table in (frozen, noise, online)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=list(tables), help=", ".join(tables))
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    for name in arguments.tables:
        print(f"\n{name}, median of {arguments.seeds} seeds")
        tables[name](range(FIRST_SEED, FIRST_SEED + arguments.seeds))


if __name__ == "__main__":
    main()
