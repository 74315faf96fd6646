"""Whose books these are. Paper never mixes with live, nor one account with another."""

from typing import NamedTuple


class AccountName(NamedTuple):
    mode: str
    server: str
    login: str

    @classmethod
    def of(cls, key: str) -> "AccountName":
        mode, _, rest = key.partition("/")
        server, _, login = rest.rpartition("/")
        return cls(mode, server, login)

    @property
    def key(self) -> str:
        return "/".join(self)
