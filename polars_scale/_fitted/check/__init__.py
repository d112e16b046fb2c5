"""Comparing new rows with what a fit learned, in one streaming pass."""

from polars_scale._fitted.check.report import check

__all__ = ["check"]
