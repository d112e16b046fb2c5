"""Formulas as native Polars expressions."""
