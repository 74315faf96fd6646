"""A few hundred seeds of the fault simulation, and bugs planted to show that it can fail."""

from collections import Counter

import pytest

from bridge.broker import Outcome
from bridge.terminal import orders, results
from service.engine import exits, reconcile
from service.engine.entries import Entries
from service.engine.reconcile import Reconciler
from service.engine.sender import Sender
from service.journal.durable import DurableJournal
from tests.proof.simulation.auditor import BrokenPromiseError
from tests.proof.simulation.run import Run

BATCH = 50
RARE_CASES = (161, 66)  # tried first, to save time: these catch the least frequent bugs


def broken_promise(seed, counts=None):
    run = Run(seed)
    try:
        run.play()
    except BrokenPromiseError as error:
        return str(error)
    if counts is not None:
        counts.update(run.counts)
    return ""


@pytest.mark.parametrize("first", range(0, 300, BATCH))
def test_no_promise_breaks(first):
    counts = Counter()
    for seed in range(first, first + BATCH):
        assert broken_promise(seed, counts) == "", f"seed {seed}"

    happened = ("crashes at write", "crashes at order_send", "told: written_off", "deals")
    assert all(counts[kind] > 10 for kind in happened), counts


def test_one_seed_gives_one_trace():
    assert Run(7).play() == Run(7).play() != Run(9).play()


def resend_on_timeout(patch):
    patch.setitem(results._BY_RETCODE, 10012, Outcome.REQUOTED)


def resend_after_a_lost_answer(patch):
    patch.setitem(results._BY_ERROR, -10002, Outcome.LATER)


def write_off_at_once(patch):
    patch.setattr(reconcile, "WRITE_OFF_ENTRY_SECONDS", 1)


def send_before_writing(patch):
    send = Sender.open

    def planted(self, *arguments):
        self._journal.try_commit = lambda now: True
        try:
            return send(self, *arguments)
        finally:
            del self._journal.try_commit

    patch.setattr(Sender, "open", planted)


def leave_out_the_stop(patch):
    opening = orders.opening
    patch.setattr(orders, "opening", lambda *given: opening(*given) | {"sl": 0.0})


def never_restore_a_stop(patch):
    patch.setattr(exits.Exits, "_restore_stop", lambda *_: None)


def take_every_position_for_ours(patch):
    sort_out = Reconciler._sort_out

    def planted(self, snapshot, view):
        for position in snapshot.positions:
            position.magic = self._magic
        sort_out(self, snapshot, view)

    patch.setattr(Reconciler, "_sort_out", planted)


def close_a_netted_position_whole(patch):
    patch.setattr(exits, "own_lots", lambda position, *_: position.lots)


def forget_halts_in_a_restart(patch):
    start = DurableJournal.__init__

    def planted(self, *arguments):
        start(self, *arguments)
        self.books.daily_halt = self.books.total_halt = ""

    patch.setattr(DurableJournal, "__init__", planted)


def enter_while_unsettled(patch):
    check = Entries._not_in_this_market

    def planted(self, desk, view):
        view.of(desk.symbol).unsettled = False
        return check(self, desk, view)

    patch.setattr(Entries, "_not_in_this_market", planted)


def drop_deals_when_a_commit_fails(patch):
    write = DurableJournal._write

    def planted(self):
        try:
            write(self)
        finally:
            self.deals = []

    patch.setattr(DurableJournal, "_write", planted)


def never_write_off(patch):
    patch.setattr(Reconciler, "count_quiet", lambda *_: None)


def keep_a_late_fill_on_top(patch):
    close = exits.Exits._lots_to_close
    patch.setattr(exits.Exits, "_lots_to_close", lambda *given: close(*given[:-1], 0.0))


@pytest.mark.parametrize(
    ("plant", "caught_as"),
    [
        (resend_on_timeout, "doubled an order"),
        (resend_after_a_lost_answer, "doubled an order"),
        (write_off_at_once, "added risk while unsure"),
        (send_before_writing, "sent before the intent was on disk"),
        (leave_out_the_stop, "no stop"),
        (never_restore_a_stop, "no stop"),
        (take_every_position_for_ours, "touched a foreign position"),
        (close_a_netted_position_whole, "touched a foreign position"),
        (forget_halts_in_a_restart, "added risk while halted"),
        (enter_while_unsettled, "added risk while unsure"),
        (drop_deals_when_a_commit_fails, "books differ"),
        (never_write_off, "trading did not resume"),
        (keep_a_late_fill_on_top, "holds more than intended"),
    ],
)
def test_a_planted_bug_is_caught(monkeypatch, plant, caught_as):
    plant(monkeypatch)
    assert any(caught_as in broken_promise(seed) for seed in (*RARE_CASES, *range(1000)))
