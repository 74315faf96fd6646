"""What an action means: above 0.5 buys, below sells, and a band around 0.5 holds no position."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

# Exact in binary, so that float32 and float64 actions fall on the same side.
BAND = 0.125
_LEVELS = 3


def side(action: float) -> int:
    return int(action > 0.5 + BAND) - int(action < 0.5 - BAND)


def sides(actions: NDArray[np.floating[Any]]) -> NDArray[np.int8]:
    buys: NDArray[np.int8] = (actions > 0.5 + BAND).astype("int8")
    return buys - (actions < 0.5 - BAND)


def strength(action: float) -> float:
    """A third, two thirds or all of a full position, by the action's distance from the band."""
    beyond = max(abs(action - 0.5) - BAND, 0) / (0.5 - BAND)
    return min(int(beyond * _LEVELS) + 1, _LEVELS) / _LEVELS
