"""Bringing the books into line with a snapshot of the account. No I/O happens here.

A market is settled when no intent is outstanding and each trade's deals add up to the
broker's position. Only a settled market takes an entry.
"""

from dataclasses import dataclass, field

from bridge.bars import MINUTE
from bridge.broker import Account, Deal, DealKind, DealReason, Order, Position, Quote, Snapshot
from service.journal.books import LOT_NOISE, Intent, Trade
from service.journal.memory import Journal

_WRITE_OFF_ENTRY_SECONDS = 5 * MINUTE
# An exit names its position, so the server refuses a second one rather than doubling it.
_WRITE_OFF_EXIT_SECONDS = 2 * MINUTE
_MOST_PER_READ_SECONDS = MINUTE  # so that no single read writes anything off
_MISMATCH_ALERT_SECONDS = 5 * MINUTE


@dataclass(slots=True)
class Holdings:
    """One symbol, as the last snapshot showed it."""

    positions: list[Position] = field(default_factory=list)  # ours, oldest first
    orders: list[Order] = field(default_factory=list)  # ours
    shared: bool = False  # netting: someone else trades it too
    unsettled: bool = False


@dataclass(slots=True)
class View:
    account: Account
    positions: list[Position]  # ours
    symbols: dict[str, Holdings]
    new_deals: list[Deal]  # anyone's

    def of(self, symbol: str) -> Holdings:
        if symbol not in self.symbols:
            self.symbols[symbol] = Holdings()
        return self.symbols[symbol]


class Reconciler:
    def __init__(self, journal: Journal, magic: int) -> None:
        self._journal, self._books, self._magic = journal, journal.books, magic

    def reconcile(self, now: int, snapshot: Snapshot) -> View:
        books, account = self._books, snapshot.account
        books.opened = books.opened or now
        new = self._book(snapshot.deals)
        # Older deals were already in the balance that we started from.
        counted_from = books.opened - 10 * MINUTE if books.anchors else 0
        view = View(account, [], {}, [deal for deal in new.values() if deal.time >= counted_from])
        self._sort_out(snapshot, view)
        for deal in snapshot.deals:
            trade = books.trades.get(deal.position_id)
            if trade and deal.side and deal.ticket not in trade.tickets:
                self._apply(deal, trade, account, deal.ticket in new)
        books.deals_since = now
        for position_id, trade in list(books.trades.items()):
            self._compare(now, position_id, trade, view.of(trade.symbol))
        for symbol, market in books.markets.items():
            if market.entry and self._still_outstanding(market.entry, view.of(symbol)):
                books.deals_since = min(books.deals_since, market.entry.time)
            else:
                market.entry = None
        return view

    def count_quiet(self, now: int, view: View, quote: Quote, symbol: str) -> None:
        """Write off an intent after minutes of good reads that show no trace of it."""
        market, holdings = self._books.markets[symbol], view.of(symbol)
        traced = any(t.mismatch_since for t in self._books.trades.values() if t.symbol == symbol)
        if (entry := market.entry) and not traced and self._quiet(entry, quote, holdings):
            market.entry = self._write_off(now, entry)
        for trade in self._books.trades.values():
            closing = trade.closing
            if closing and trade.symbol == symbol and self._quiet(closing, quote, holdings):
                trade.closing = self._write_off(now, closing)

    def accept_broker_positions(self, view: View, symbol: str) -> None:
        """For `resume`: stop waiting for deals that the history never showed."""
        held = {p.id: p.side * p.lots for p in view.of(symbol).positions}
        for position_id, trade in self._books.trades.items():
            if trade.symbol == symbol and (symbol, "books") in self._journal.faults:
                trade.lots = held.get(position_id, 0.0)
                trade.tickets.append(0)

    def _book(self, deals: list[Deal]) -> dict[int, Deal]:
        new = {}
        for deal in deals:
            if self._journal.book(deal):
                new[deal.ticket] = deal
                ours = deal.side and deal.magic == self._magic
                if ours and deal.position_id not in self._books.trades:
                    self._adopt(deal.position_id, deal.symbol, deal.time)
        return new

    def _sort_out(self, snapshot: Snapshot, view: View) -> None:
        books, account = self._books, snapshot.account
        for position in snapshot.positions:
            if position.magic == self._magic and position.id not in books.trades:
                self._adopt(position.id, position.symbol, position.time)
            if position.id in books.trades:
                view.positions.append(position)
                view.of(position.symbol).positions.append(position)
            elif not account.hedging:
                view.of(position.symbol).shared = True
        for order in snapshot.orders:
            if order.magic == self._magic:
                holdings = view.of(order.symbol)
                holdings.orders.append(order)
                holdings.unsettled = True
            elif not account.hedging:
                view.of(order.symbol).shared = True

    def _adopt(self, position_id: int, symbol: str, time: int) -> None:
        trade = self._books.trades[position_id] = Trade(symbol, time)
        if entry := self._books.market(symbol).entry:
            trade.stop, trade.target = entry.stop, entry.target

    def _apply(self, deal: Deal, trade: Trade, account: Account, is_new: bool) -> None:
        journal, market = self._journal, self._books.market(trade.symbol)
        trade.tickets.append(deal.ticket)
        trade.lots += deal.side * deal.lots
        reason, symbol = deal.reason, trade.symbol
        if reason is DealReason.SERVER:
            return
        sent_by_us = deal.magic == self._magic and reason is DealReason.PROGRAM
        if sent_by_us or (deal.kind is DealKind.IN and deal.magic == self._magic):
            trade.own_lots += deal.side * deal.lots
            for intent in (trade.closing, market.entry) if is_new else ():
                if intent and intent.side == deal.side and intent.order in (0, deal.order):
                    intent.filled += deal.lots
                    intent.order = deal.order
                    break
        elif deal.kind is not DealKind.OUT:
            trade.shared = not account.hedging
            return
        elif reason in (DealReason.STOP, DealReason.STOP_OUT):
            market.stopped_side = -deal.side
        elif reason is not DealReason.TARGET and not trade.shared and not market.paused:
            market.paused = "its position was closed by hand"
            text = f"paused: {market.paused}. `mt5pilot resume {symbol}` allows entries again"
            journal.note(deal.time, "pause", symbol, "closed_by_hand", text)
        elif trade.shared and reason is not DealReason.TARGET:
            trade.shared = abs(trade.lots - trade.own_lots) > LOT_NOISE
            return
        if is_new:
            journal.note_fill(deal)

    def _compare(self, now: int, position_id: int, trade: Trade, holdings: Holdings) -> None:
        books, lots = self._books, 0.0
        for position in holdings.positions:
            if position.id == position_id:
                lots = position.side * position.lots
                trade.opened = min(trade.opened, position.time)
        holdings.shared |= trade.shared
        if abs(trade.lots - lots) > LOT_NOISE or not trade.tickets:
            trade.mismatch_since = trade.mismatch_since or now
            holdings.unsettled = True
            books.deals_since = min(books.deals_since, trade.opened)
            if now - trade.mismatch_since > _MISMATCH_ALERT_SECONDS:
                text = (
                    f"position {position_id} has {lots:g} lots, but its deals add up to "
                    f"{trade.lots:g}. No entries until they agree, or until `mt5pilot resume`"
                )
                self._journal.fault(now, trade.symbol, "books", text)
            return
        if trade.mismatch_since:
            trade.mismatch_since = 0
            self._journal.fault(now, trade.symbol, "books", "")
        if trade.closing and not (lots and self._still_outstanding(trade.closing, holdings)):
            if not lots:
                self._settle(trade.closing, "filled" if trade.closing.filled else "cancelled")
            trade.closing = None
        if not lots:
            del books.trades[position_id]

    def _still_outstanding(self, intent: Intent, holdings: Holdings) -> bool:
        if intent.filled and (intent.filled >= intent.lots - LOT_NOISE or not holdings.orders):
            self._settle(intent, "filled")
            return False
        holdings.unsettled = True
        return True

    def _quiet(self, intent: Intent, quote: Quote, holdings: Holdings) -> bool:
        advanced, intent.last_tick = quote.time - intent.last_tick, quote.time
        if holdings.orders:
            intent.quiet_seconds = 0
            return False
        if intent.expires and quote.time > intent.expires + _WRITE_OFF_ENTRY_SECONDS:
            return intent.state == "accepted" or self._waited(intent, advanced)
        return self._waited(intent, advanced)

    def _waited(self, intent: Intent, advanced: int) -> bool:
        intent.quiet_seconds += max(0, min(advanced, _MOST_PER_READ_SECONDS))
        enough = _WRITE_OFF_EXIT_SECONDS if intent.purpose == "close" else _WRITE_OFF_ENTRY_SECONDS
        return intent.quiet_seconds >= enough

    def _write_off(self, now: int, intent: Intent) -> Intent | None:
        self._settle(intent, "written_off")
        text = f"order {intent.number} left no trace and is written off; a late fill is adopted"
        self._journal.note(now, "refusal", intent.symbol, "written_off", text)
        return None

    def _settle(self, intent: Intent, state: str) -> None:
        intent.state = state
        self._journal.intents.append(intent)
