"""Telling skill from luck, on plain arrays of returns."""
