"""Fitting in passes, and the frozen result."""
