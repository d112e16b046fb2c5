"""Bringing a file of an earlier format up to the current one, with the same results."""

from polars_scale._format.layout import Document, Statistics
from polars_scale._format.values import reading


def from_version_1(document: Document) -> None:
    """Fill in the statistics that format 1 lacked, with values that change no row.

    Its steps are `verbatim`: they take every difference as real, and borrow no spread.
    """
    for number, step in enumerate(document.steps):
        step.verbatim = bool(step.statistics)
        for statistics in filter(None, (step.statistics, step.ungrouped)):
            with reading(f"step {number}"):
                _complete(step.transform, statistics)


def _complete(transform: str, statistics: Statistics) -> None:
    if "categories" in statistics:
        statistics["counts"] = {"columns": []}
    if "known" in statistics:
        flags = statistics.pop("known")
        statistics["count"] = (
            [*map(_as_count, flags)] if isinstance(flags, list) else _as_count(flags)
        )
    centre = "mean" if "mean" in statistics else "median" if transform == "robust" else None
    if centre in statistics:
        value = statistics[centre]
        # A range of 0 made `robust` divide by 1, and is of no account beside a deviation.
        end = [*map(_base, value)] if isinstance(value, list) else _base(value)
        statistics.update(min=end, max=end)


def _as_count(flag: object) -> int:
    if not isinstance(flag, bool):
        raise ValueError("'known' is not true or false")
    return int(flag)


def _base(value: object) -> object:
    return value["base"] if isinstance(value, dict) and "base" in value else value
