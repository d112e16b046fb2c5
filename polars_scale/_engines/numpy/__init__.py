"""Formulas as NumPy calls on cache-sized tiles of a DataFrame."""
