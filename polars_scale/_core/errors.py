"""What is wrong with a column's values, and the errors that say so."""

from typing import NamedTuple

import polars as pl


class DataError(pl.exceptions.InvalidOperationError):
    """Values that a transform has no result for. It has a line for each bad column."""

    __module__ = "polars_scale"


class Problem(NamedTuple):
    """A rule that a column's values can break."""

    column: str
    finding: str
    """What is wrong, as in "has values at or below 0"."""
    remedy: str
    labels: tuple[str, ...] = ()
    """What stands before each of the values that show a bad row, as in "city="."""

    def sentence(self, evidence: str = "") -> str:
        found = f"{self.finding} ({evidence})" if evidence else self.finding
        return f"column {self.column!r} {found}; {self.remedy}"


class StatisticError(ValueError):
    """A learned number that later arithmetic cannot use."""

    entry = 0
    """Its place among the groups or columns that were learned together."""

    def renamed(self, old: str, new: str) -> StatisticError:
        return StatisticError(str(self).replace(f"column {old!r}", f"column {new!r}", 1))
