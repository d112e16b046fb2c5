"""Formulas as plain Python, for one row at a time."""
