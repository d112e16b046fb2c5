"""What is counted as the rows stream by, and the watches for missing and unknown values."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from polars_scale._core.arrays import Floats
from polars_scale._fitted.check.evidence import ENOUGH, Samples, stability_index
from polars_scale._formula.nodes import Node

_BUCKETS = 20


class Finding(NamedTuple):
    column: str
    kind: Literal["rows", "values"]
    """Whether some rows have no proper result, or the values as a whole have moved."""
    sentence: str


@dataclass
class Verdict:
    """What one watch adds to the report: figures by their column, and reasons for a flag."""

    figures: Mapping[str, float | None] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)


class Watch(ABC):
    """Keeps a summary of some formulas' values, whose size does not grow with the rows."""

    nodes: Sequence[Node]

    @abstractmethod
    def add(self, columns: Sequence[pl.Series]) -> None:
        """Take the values of `nodes` on one batch."""

    @abstractmethod
    def verdict(self, rows: int) -> Verdict: ...


def percent(share: float) -> str:
    if 0 < share < 0.001:
        return "under 0.1%"
    return f"{share:.1%}" if 0 < share < 0.1 or 0.99 < share < 1 else f"{share:.0%}"


class Allowance(NamedTuple):
    """The share of rows that training leads one to expect, and how many it had."""

    share: float
    trained: float

    def is_passed(self, count: int, rows: int) -> bool:
        return count > 0 and Samples(self.trained, rows).exceeds(self.share, count / rows)


def unseen_allowance(counts: Floats | None) -> Allowance | None:
    """Expect new labels as often as training had single ones, unless none was at all rare."""
    if counts is None or not counts.any():
        return None
    if counts.min() >= min(max(counts.mean() / 4, 10), 20):
        return None
    return Allowance((counts <= 1).sum() / counts.sum(), counts.sum())


class Tally(Watch):
    """Counts the rows on which a condition holds. Without an allowance, one is too many.

    `figure` is the column of the report that shows the count. A rule of `transform` has none.
    """

    def __init__(
        self,
        condition: Node,
        figure: str | None,
        column: str,
        finding: str,
        allowance: Allowance | None = None,
    ) -> None:
        self.nodes, self._figure, self._column = [condition], figure, column
        self._finding, self._allowance, self._count = finding, allowance, 0

    def add(self, columns: Sequence[pl.Series]) -> None:
        self._count += int(columns[0].sum())

    def verdict(self, rows: int) -> Verdict:
        count = self._count
        verdict = Verdict({self._figure: count} if self._figure else {})
        if count and (self._allowance is None or self._allowance.is_passed(count, rows)):
            consequence = "" if self._figure else ", so transform would raise"
            sentence = f"{self._finding} ({count:,} row{'s' * (count > 1)}){consequence}"
            verdict.findings.append(Finding(self._column, "rows", sentence))
        return verdict


class Missing(Watch):
    """Compares the share of unusable values with that of training, where that is known."""

    def __init__(
        self, usable: Sequence[Node], column: str, trained: Allowance | None, slack: float = 0.0
    ) -> None:
        self.nodes, self._column, self._trained, self._slack = usable, column, trained, slack
        self._usable = 0

    def add(self, columns: Sequence[pl.Series]) -> None:
        self._usable += sum(int(column.sum()) for column in columns)

    def verdict(self, rows: int) -> Verdict:
        trained = self._trained
        share = 1 - self._usable / (rows * len(self.nodes)) if rows else None
        verdict = Verdict({"missing": share, "missing_in_training": trained and trained.share})
        if not (share and trained):
            return verdict
        most = trained.share + self._slack
        # From a share near a half, even 10 more points do not double the odds.
        samples = Samples(trained.trained, rows)
        is_many = share - most >= 0.1 and samples.evidence(most, share) > ENOUGH
        if is_many or samples.exceeds(most, share):
            sentence = (
                f"is missing in {percent(share)} of the rows, "
                f"against {percent(trained.share)} in training"
            )
            verdict.findings.append(Finding(self._column, "rows", sentence))
        return verdict


class Shares(Watch):
    """Compares the shares of the known categories, in a few buckets if there are many."""

    def __init__(
        self, positions: Sequence[Node], table: pl.DataFrame, column: str, slack: float
    ) -> None:
        self.nodes, self._column = positions, column
        counts = table["rows"].to_numpy().astype(float)
        label = table["label"].rank("dense").to_numpy().astype(np.int64) - 1
        by_label = np.bincount(label, counts)
        self._labels = table["label"].unique().sort() if len(by_label) <= _BUCKETS else None
        if self._labels is None:
            # Buckets of the commonest would favour those that were lucky in training.
            middle = (by_label.cumsum() - by_label / 2) / by_label.sum()
            label = (middle * _BUCKETS).astype(np.int64)[label]
        self._bucket = np.append(label, _BUCKETS)
        self._trained = np.bincount(label, counts, _BUCKETS)
        self._found = np.zeros(_BUCKETS)
        self._slack = slack + (counts == 1).sum() / counts.sum()

    def add(self, columns: Sequence[pl.Series]) -> None:
        for column in columns:
            buckets = self._bucket[column.drop_nulls().to_numpy()]
            self._found += np.bincount(buckets, minlength=_BUCKETS + 1)[:-1]

    def verdict(self, rows: int) -> Verdict:
        if not self._found.any():
            return Verdict()
        trained, found = self._trained / self._trained.sum(), self._found / self._found.sum()
        verdict = Verdict({"psi": stability_index(trained, found)})
        width = len(self.nodes)
        samples = Samples(self._trained.sum() / width, self._found.sum() / width)
        for i in np.argsort(-abs(found - trained)):
            before, after = trained[i], found[i]
            sides = (before, after), (1 - before, 1 - after)
            if abs(after - before) >= 0.05 and any(
                samples.exceeds(most + self._slack, share) for most, share in sides
            ):
                what = "some categories" if self._labels is None else _quoted(self._labels[int(i)])
                sentence = (
                    f"has {what} in {percent(after)} of its known values, "
                    f"against {percent(before)} in training"
                )
                verdict.findings.append(Finding(self._column, "values", sentence))
                break
        return verdict


def _quoted(label: object) -> str:
    return repr(label[:40]) if isinstance(label, str) else str(label)
