"""The event file: news releases and early closes to be flat for."""

from typing import Literal

from pydantic import AwareDatetime

from service.config.schema import Section


class CalendarEvent(Section):
    name: str
    kind: Literal["news", "early_close"] = "news"
    at: AwareDatetime
    until: AwareDatetime | None = None  # when an early close ends; by default a day later
    affects: list[str] | None = None  # currencies or symbols; by default every market


class Calendar(Section):
    version: Literal[1] = 1
    valid_until: AwareDatetime
    events: list[CalendarEvent] = []  # noqa: RUF012
