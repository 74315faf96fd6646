"""Logging to the console and to a rotating file."""

import logging

from service.home import Home


def start_logging(home: Home, name: str) -> None:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
