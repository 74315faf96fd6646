"""The one error that this package raises on purpose."""


class ModelError(Exception):
    """A model cannot be trained, stored or served. The message names the cause and the cure."""
