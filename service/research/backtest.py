"""A model's run over a dataset, frozen or learning as it goes. The home is left as it was."""

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from shutil import copy

from models.gate import ODDS, Standing
from models.history import History
from models.policy import Policy
from models.state.features import WINDOW
from models.store import ModelInfo, ModelStore
from service.journal.memory import Event
from service.research.dataset import Dataset
from service.research.playback import Opinions, Playback
from service.research.run import Run
from service.research.tally import tally

_BATCH_BARS = 50_000


@dataclass(frozen=True)
class Watcher:
    progress: Callable[[int, int], None] = lambda done, total: None
    event: Callable[[Event], None] | None = None


def backtest(data: Dataset, store: ModelStore, model: str, watcher: Watcher | None = None) -> Run:
    policy, playback = store.policy(model), _playback(data, watcher)
    played = []
    for first, end in _stretches(data, _BATCH_BARS, watcher):
        played.append((opinions_of(policy, data.history, first, end), policy.info))
        playback.play(played[-1][0])
    return tally(data, playback, played)


def backtest_learning(
    data: Dataset, earlier: Dataset, store: ModelStore, model: str, watcher: Watcher | None = None
) -> Run:
    """As the daemon would: a lesson every few bars, and a new model only through the gate.

    `earlier` ends with `data`, and may start before it to fill the replay.
    """
    from models.online import learn

    learning, playback = data.config.learning, _playback(data, watcher)
    lead = len(earlier.bars) - len(data.bars)
    played: list[tuple[Opinions, ModelInfo]] = []
    fine_tunes = promotions = 0
    with tempfile.TemporaryDirectory() as folder:
        policy = store.policy(model)
        for path in store.folder.glob(f"{model}.*"):
            copy(path, folder)
        scratch = ModelStore(Path(folder))
        # Bars from before the test are no evidence: the daemon would not have been there.
        standing = Standing(model, scored_until=int(data.bars.time[WINDOW - 1]))
        for first, end in _stretches(data, learning.interval_bars(data.market), watcher):
            opinions = opinions_of(policy, data.history, first, end, standing.benched)
            played.append((opinions, policy.info))
            playback.play(opinions)
            if end == len(data.bars):
                break
            replay = earlier.history[max(0, lead + end - learning.replay_bars) : lead + end]
            lesson, now = learn(replay, standing, scratch), int(playback.tape.time_after[end - 1])
            if lesson.standing.challenger != standing.challenger:
                fine_tunes += 1
                tuned, odds = lesson.standing.challenger, lesson.standing.challenger_wins.odds
                text = f"fine-tuned {tuned}: odds of {odds:.1f} against flat, of {ODDS:.0f} needed"
                playback.journal.note(now, "note", data.market.symbol, "fine_tune", text)
            standing = lesson.standing
            if lesson.change:
                promotions += lesson.change == "promote"
                playback.journal.note(now, "model", data.market.symbol, lesson.change, lesson.why)
                policy = scratch.policy(standing.active)
            scratch.prune({standing.active, standing.challenger or ""})
    run = tally(data, playback, played)
    run.fine_tunes, run.promotions = fine_tunes, promotions
    return run


def opinions_of(
    policy: Policy, history: History, first: int, end: int, benched: bool = False
) -> Opinions:
    actions, forecast = policy.decide_bars(history[first - WINDOW + 1 : end])
    return Opinions(first, policy.info.id, actions, forecast, benched)


def _playback(data: Dataset, watcher: Watcher | None) -> Playback:
    playback = Playback(data)
    playback.journal.listener = watcher.event if watcher else None
    return playback


def _stretches(data: Dataset, size: int, watcher: Watcher | None) -> Iterator[tuple[int, int]]:
    count = len(data.bars)
    for first in range(WINDOW - 1, count, size):
        end = min(first + size, count)
        yield first, end
        if watcher:
            watcher.progress(end - WINDOW + 1, count - WINDOW + 1)
