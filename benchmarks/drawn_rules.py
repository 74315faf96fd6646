"""Hidden rules drawn at random: any kind of mean, any period, stepped or smooth drifts."""

import numpy as np

from tests.known_answers import (
    CLOSE,
    DEVIATION,
    agree,
    blend,
    fade,
    mean,
    over,
    override,
    percent_k,
)

KINDS = ("sma", "ema", "lwma", "smma")


def period(rng, lowest, highest):
    return round(np.exp(rng.uniform(np.log(lowest), np.log(highest))))


def two_means(rng):
    kind, slow = rng.choice(KINDS, p=(0.4, 0.3, 0.15, 0.15)), period(rng, 12, 120)
    slow = slow // 2 if kind == "smma" else slow  # it remembers as long as an EMA of twice that
    fast, lag = max(round(slow / rng.uniform(2, 6)), 2), rng.choice((1, 1, 2, 3, 5))
    return [
        (f"{kind} {fast} over {slow}", mean(kind, fast), mean(kind, slow)),
        (f"close over {kind} {slow}", CLOSE, mean(kind, slow)),
        (f"{lag}-bar slope of {kind} {slow}", mean(kind, slow), mean(kind, slow, lag)),
    ][rng.choice(3, p=(0.5, 0.3, 0.2))]


def gap(rng):
    """The distance between two means, in its own standard deviations on a random walk."""
    name, first, second = two_means(rng)
    walks = DEVIATION * rng.standard_normal((200, 300)).cumsum(1)
    deviation = np.std([first(w, w, w) - second(w, w, w) for w in walks])
    return name, lambda *bars: (first(*bars) - second(*bars)) / deviation


def oscillator(rng):
    length, slowing = period(rng, 5, 50), rng.choice((1, 1, 3, 3, 3, 2, 5))
    closes_only, signal = rng.random() < 0.25, rng.random() < 0.15
    lines = [percent_k(length, slowing, lag, closes_only) for lag in range(3 if signal else 1)]
    name = f"{'D' if signal else 'K'} {length}/{slowing}{' of closes' * closes_only}"
    return name, lambda *bars: sum(line(*bars) for line in lines) / len(lines)


def stepped_trend(rng):
    name, first, second = two_means(rng)
    return name, over(first, second)


def banded_trend(rng):
    (name, line), band = gap(rng), rng.uniform(0.2, 0.8)
    return f"{name} by {band:.1f}", lambda *bars: np.sign(v := line(*bars)) * (abs(v) > band)


def smooth_trend(rng):
    name, line = gap(rng)
    return name, lambda *bars: np.tanh(2 * line(*bars))


def stepped_reversion(rng, levels=(20, 20, 25, 30, 30, 35, 50, 50)):
    (name, line), level = oscillator(rng), rng.choice(levels)
    return f"{name} beyond {level}", fade(line, level)


def smooth_reversion(rng):
    name, line = oscillator(rng)
    return name, lambda *bars: np.clip((50 - line(*bars)) / 30, -1, 1)


def signal_line(rng):
    length, sign = period(rng, 5, 50), rng.choice((-1, 1))
    lines = [percent_k(length, 3, lag) for lag in range(3)]

    def rule(*bars):
        now, *before = (line(*bars) for line in lines)
        return sign * np.sign(2 * now - sum(before))

    return f"K {length} {'over' if sign > 0 else 'under'} D", rule


def pair(combine, levels):
    def draw(rng):
        (first, trend), (second, reversion) = stepped_trend(rng), stepped_reversion(rng, levels)
        return f"{first}; {second}", combine(trend, reversion)

    return draw


def summed(rng):
    (first, trend), (second, line) = gap(rng), oscillator(rng)
    return f"{first}; {second}", lambda *bars: np.sign(trend(*bars) + (50 - line(*bars)) / 25)


FAMILIES = {
    "trend: side of two means": stepped_trend,
    "trend: with a dead band": banded_trend,
    "trend: smooth": smooth_trend,
    "reversion: Stochastic level": stepped_reversion,
    "reversion: smooth": smooth_reversion,
    "Stochastic against its signal line": signal_line,
    "combined: both agree": pair(agree, (30, 40, 50, 50)),
    "combined: mean of both": pair(blend, (20, 25, 30, 50)),
    "combined: trend unless extreme": pair(override, (15, 20, 25)),
    "combined: side of their sum": summed,
}


def drawn(family, seed):
    """A rule's name, and the rule."""
    return FAMILIES[family](np.random.default_rng([seed, list(FAMILIES).index(family)]))
