"""One trial, as a worker runs it."""

from typing import NamedTuple

from models.recipe import Recipe
from service.evidence.folds import Fold
from service.evidence.judgement import curve_of
from service.evidence.walkforward import walk_forward
from service.research.dataset import Dataset


class Score(NamedTuple):
    sharpe: float
    daily_returns: list[float]


def score(data: Dataset, recipe: Recipe, folds: list[Fold]) -> Score:
    curve = curve_of(walk_forward(data, [recipe], folds))
    return Score(curve.sharpe, curve.daily.round(8).tolist())
