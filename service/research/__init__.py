"""Judging models on history: backtests, walk-forwards, searches and audits."""
