"""Scoring and choosing features."""
