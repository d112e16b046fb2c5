"""The result of a selection."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from polars_scale._core.display import html_table

_SHOWN_ROWS = 50
_NO_SCORE = "no score: constant, or too few values"


@dataclass(frozen=True, eq=False)
class Selection:
    """The chosen features, and why each stayed or went."""

    columns: list[str]
    """The names of the kept features, in the frame's order."""
    scores: pl.DataFrame
    """One row for each feature, best first: `feature`, `score`, `rank`, `kept` and `reason`."""

    def __repr__(self) -> str:
        return f"{self._title()}\n{self.scores}"

    def _repr_html_(self) -> str:
        rows = self.scores.head(_SHOWN_ROWS).rows()
        return html_table(self._title(), self.scores.columns, rows, self.scores.height)

    def _title(self) -> str:
        return f"Selection: {len(self.columns):,} of {self.scores.height:,} features"


class Verdict(NamedTuple):
    """Why a feature, given by its number, has its rank."""

    feature: int
    score: float | None
    reason: str


def selection(names: Sequence[str], verdicts: Sequence[Verdict], keep: int) -> Selection:
    """Keep the first of `verdicts`, which are in order from the best."""
    scores = pl.DataFrame(
        [(names[v.feature], v.score, i + 1, i < keep, v.reason) for i, v in enumerate(verdicts)],
        {
            "feature": pl.String,
            "score": pl.Float64,
            "rank": pl.UInt32,
            "kept": pl.Boolean,
            "reason": pl.String,
        },
        orient="row",
    )
    return Selection([names[i] for i in sorted(v.feature for v in verdicts[:keep])], scores)


def by_score(scores: Sequence[float | None], keep: int, what: str) -> list[Verdict]:
    """Rank by descending score, with ties in column order and null last."""
    order = sorted(range(len(scores)), key=lambda i: (scores[i] is None, -_coarse(scores[i] or 0)))
    verdicts = []
    for rank, i in enumerate(order):
        reason = f"{'among' if rank < keep else 'not among'} the {keep} largest {what}"
        verdicts.append(Verdict(i, scores[i], _NO_SCORE if scores[i] is None else reason))
    return verdicts


def _coarse(score: float) -> float:
    """Drop the last digits, so that equal features tie whatever order they were summed in."""
    return float(f"{score:.9e}")
