"""Formulas as one SELECT for DuckDB, PostgreSQL or SQLite."""
