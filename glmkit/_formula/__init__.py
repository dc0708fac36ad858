"""Parses a formula and builds its Design from the data."""
