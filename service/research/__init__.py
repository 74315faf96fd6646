"""Bars as datasets, and the engine played over them."""
