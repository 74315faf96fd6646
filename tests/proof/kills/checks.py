"""What must hold once the killing is over."""

import json
import sqlite3
from contextlib import closing
from itertools import pairwise

from models.store import ModelStore
from service.roster import Roster


def check_orders(ordeal):
    query = "SELECT time / 3600, side FROM deals WHERE kind = 'in' ORDER BY ticket"
    bars = [bar for bar, _ in rows(ordeal.home.journal, query)]
    assert len(bars) == len(set(bars)), "two entries on one bar"
    held = 0
    for (kind,) in rows(ordeal.home.journal, "SELECT kind FROM deals ORDER BY ticket"):
        held += 1 if kind == "in" else -1
        assert held in (0, 1), "two positions at once"
    assert held == 0 and not ordeal.terminal.account.positions
    tags = [request["comment"] for request in ordeal.terminal.requests]
    assert len(tags) == len(set(tags)), "an intent was sent twice"
    numbers = {
        f"mt5pilot {number}"
        for (number,) in rows(ordeal.home.journal, "SELECT number FROM intents")
    }
    assert set(tags) <= numbers and bool(tags) == ordeal.is_live
    ordeal.counts["orders"] = len(numbers)


def check_books(ordeal):
    true, balance = ordeal.terminal.account.deals, ordeal.terminal.account.info["balance"]
    if not ordeal.is_live:
        true = [json.loads(d) for (d,) in rows(ordeal.home.paper, "SELECT deal FROM deals")]
        ((books,),) = rows(ordeal.home.paper, "SELECT books FROM accounts")
        balance = json.loads(books)["balance"]
    booked = dict(rows(ordeal.home.journal, "SELECT ticket, profit + commission + swap FROM deals"))
    assert sorted(booked) == sorted(deal["ticket"] for deal in true)
    assert round(100_000 + sum(booked.values()), 2) == balance
    for path in ordeal.home.root.glob("*.db"):
        assert rows(path, "PRAGMA integrity_check") == [("ok",)]
    ordeal.counts["deals"] = len(booked)


def check_learning(ordeal):
    closed = ordeal.bars.time[: ordeal.terminal.markets["EURUSD"].row].tolist()
    rewards = dict(rows(ordeal.home.journal, "SELECT time, reward FROM replay ORDER BY time"))
    assert list(rewards) == closed, "a bar is missing from the replay"
    decided = {bar for (bar,) in rows(ordeal.home.journal, "SELECT bar FROM decisions")}
    assert ordeal.decided <= decided, "a decision was lost"
    following = [later for bar, later in pairwise(closed) if bar in decided]
    assert all(rewards[bar] is not None for bar in following), "a transition was lost"
    store = ModelStore(ordeal.home.models)
    with Roster(ordeal.home) as roster:
        standing = roster.standing("EURUSD_H1")
    assert {change.model for change in changes(ordeal.home)[-2:]} <= {i.id for i in store.list()}
    for model in {standing.active, standing.challenger, *(i.id for i in store.list())} - {None}:
        assert store.policy(model) and store.checkpoint(model)
    ordeal.counts["transitions"], ordeal.counts["lessons"] = (
        len(following),
        len(changes(ordeal.home)),
    )


def changes(home):
    with Roster(home) as roster:
        return roster.changes()


def rows(path, query):
    with closing(sqlite3.connect(path)) as db:
        return db.execute(query).fetchall()
