"""Comparing new numbers with the extremes, quantiles and moments of training.

Each row is scored against its own group's statistics, and the scores of all groups are added up.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from polars_scale._core import dtypes
from polars_scale._core.arrays import Floats, Integers
from polars_scale._fitted.check import evidence
from polars_scale._fitted.check.evidence import ENOUGH, LEAST_GAP, Samples
from polars_scale._fitted.check.figures import Figures
from polars_scale._fitted.check.reference import Numbers, counts_of, width_of
from polars_scale._fitted.check.tails import Tails
from polars_scale._fitted.check.watch import Finding, Verdict, Watch, percent
from polars_scale._formula.nodes import Node
from polars_scale._plan.graph import Step

# Where a file has no count, a modest one is assumed.
_ASSUMED_COUNT = 30
# New rows come without weights, which may have changed the odds of any event by this factor.
_MOST_REWEIGHTING = 10
# Without extremes, Cantelli's inequality bounds the share beyond so many deviations.
_DEVIATIONS = (0.25, 0.5, 1, 2, 4, 16)


class _Line:
    """Counts the values on one side of a line, where training had at most a known share."""

    def __init__(self, at: Floats, side: int, most: Floats, name: str) -> None:
        self.at, self.side, self.most, self.name, self.count = at, side, most, name, 0

    def add(self, x: Floats, group: Integers | int) -> None:
        self.count += int(
            np.count_nonzero((np.greater if self.side > 0 else np.less)(x, self.at[group]))
        )


class _Clipped:
    """Measures values from the training mean, clipped to the training range and in units of it.

    Clipping changed no training value, so the moments of these bounded scores are known.
    """

    def __init__(
        self, moments: tuple[Floats, Floats], extremes: tuple[Floats, Floats], rounding: float
    ) -> None:
        (self._mean, deviation), (self._low, self._high) = moments, extremes
        size, span = np.maximum(abs(self._low), abs(self._high)), self._high - self._low
        self._range = np.where(span > 100 * rounding * size, span, np.inf)
        self.place = ((self._mean - self._low) / self._range).clip(0, 1)
        """How far through its range each mean lies."""
        self.variance = (deviation / self._range) ** 2
        self.farthest = (abs(self.place - 0.5) + 0.5) ** 2
        """The greatest squared distance that a value can have."""
        self.sums = np.zeros(3)
        """Those of the distances, of their squares, and of the squares over the farthest."""

    def add(self, x: Floats, group: Integers | int) -> None:
        clipped = x.clip(self._low[group], self._high[group])
        distance = (clipped - self._mean[group]) / self._range[group]
        square = distance * distance
        self.sums += distance.sum(), square.sum(), (square / self.farthest[group]).sum()


class Distribution(Watch):
    """Watches the finite values that reach one step."""

    @np.errstate(all="ignore")
    def __init__(
        self, values: Sequence[Node], group: Node | None, step: Step, known: Numbers, slack: float
    ) -> None:
        self.nodes = [*values, *([] if group is None else [group])]
        self._column, self._known, self._width = step.field.name, known, width_of(step)
        self._is_grouped, self._is_weighted = group is not None, "weights" in step.guides
        assert step.statistic is not None
        saved = counts_of(step)
        self._is_counted = saved is not None
        assumed = np.where(step.statistic.known(step.stats), float(_ASSUMED_COUNT), 0.0)
        counts = assumed if saved is None else saved
        counts = counts if known.is_by_group else counts.sum(keepdims=True)
        self._is_known, self._counts = np.append(counts > 0, False), counts.clip(1)
        self._found = np.zeros(len(counts))
        # One sample's luck is allowed for as chance, but that of many groups adds up to a bias.
        is_biased = self._is_grouped or self._is_weighted
        self._slack = slack + is_biased / (self._counts + 1)
        self._rounding = max(4 * dtypes.epsilon(step.field.dtype), 1e-12)
        self._lines = list(self._make_lines())
        self._tails = Tails(known, self._counts)
        self._figures = Figures(known, counts)
        self._clipped = None
        if known.moments and known.extremes:
            self._clipped = _Clipped(known.moments, known.extremes, self._rounding)

    def _make_lines(self) -> Iterator[_Line]:
        known, counts = self._known, self._counts
        size = np.max(
            [abs(at) for _, at in known.quantiles] + list(map(abs, known.moments or ())), 0
        )
        blur = size * self._rounding
        for level, at in known.quantiles:
            rank = np.round(level * (counts - 1), 6)
            name = _name_of(float(level[counts.argmax()]))
            yield _Line(at - blur, -1, np.ceil(rank) / counts, name)
            yield _Line(at + blur, 1, (counts - 1 - np.floor(rank)) / counts, name)
        if known.moments and not known.extremes:
            mean, deviation = known.moments
            for side in (-1, 1):
                for k in _DEVIATIONS:
                    name = f"mean {'+' if side > 0 else '-'} {k:g} std"
                    most = np.where(deviation > 0, 1 / (1 + k * k), 0.0)
                    yield _Line(mean + side * (k * deviation + blur), side, most, name)

    @np.errstate(all="ignore")
    def add(self, columns: Sequence[pl.Series]) -> None:
        numbers = columns[-1].to_numpy().astype(np.int64) if self._is_grouped else None
        for column in columns[:-1] if self._is_grouped else columns:
            x = column.to_numpy()
            kept = np.isfinite(x) & self._is_known[0 if numbers is None else numbers]
            x, group = x if kept.all() else x[kept], 0 if numbers is None else numbers[kept]
            if not len(x):
                continue
            self._found += (
                np.bincount(group, minlength=len(self._found)) if np.ndim(group) else len(x)
            )
            for line in self._lines:
                line.add(x, group)
            self._tails.add(x, group)
            self._figures.add(x, group)
            if self._clipped:
                self._clipped.add(x, group)

    @np.errstate(all="ignore")
    def verdict(self, rows: int) -> Verdict:
        if not (count := self._found.sum()):
            return Verdict()
        trained = count / self._averaged(self._found / self._counts)
        samples = Samples(trained / self._width, count / self._width)
        figures = {**self._figures.found(), "psi": self._stability()}
        verdict = Verdict(
            {n: v if v is None or math.isfinite(v) else None for n, v in figures.items()}
        )
        sentence = self._by_moments(samples) or self._by_lines(samples)
        if not sentence and self._slack.min() < 0.5:
            each = count / self._averaged(count / self._counts) if self._is_counted else None
            sentence = self._tails.sentence(count, each)
        if sentence:
            verdict.findings.append(Finding(self._column, "values", sentence))
        return verdict

    def _averaged(self, by_group: Floats) -> float:
        return float(self._found @ by_group / self._found.sum())

    def _ceiling(self, share: Floats, *, slack: int = 1) -> float:
        """Return the most that a score's mean may be on new rows, by this one in training."""
        share = (share + slack * self._slack).clip(0, 1)
        if self._is_weighted:
            share = _MOST_REWEIGHTING * share / (1 + (_MOST_REWEIGHTING - 1) * share)
        return self._averaged(share)

    def _by_lines(self, samples: Samples) -> str | None:
        count = self._found.sum()
        ceilings = {line: self._ceiling(line.most) for line in self._lines}
        # The more rows training had, the further out its extremes lie, and the smaller the share
        # that other units put beyond them. If nothing else is known, that share is the only sign.
        least_gap = LEAST_GAP if self._known.moments or self._known.inner else 0.0
        passed = [
            line
            for line, most in ceilings.items()
            if samples.exceeds(most, line.count / count, least_gap)
        ]
        if not passed:
            return None
        line = max(passed, key=lambda line: line.count / count - ceilings[line])
        where = f"{'above' if line.side > 0 else 'below'} the training {line.name}"
        most = self._averaged(line.most)
        against = f", against at most {percent(most)} in training" if most else ""
        return f"has {percent(line.count / count)} of its values {where}{against}"

    def _by_moments(self, samples: Samples) -> str | None:
        clipped, figures = self._clipped, self._figures.found()
        if clipped is None or not figures:
            return None
        place, variance, shift = clipped.place, clipped.variance, figures["shift"]
        distance, square, score = clipped.sums / self._found.sum()
        pooled = (samples.trained * self._averaged(variance) + samples.new * square) / sum(samples)
        found = self._averaged(place) + distance
        for most, mean in (self._ceiling(place), found), (self._ceiling(1 - place), 1 - found):
            gap = mean - most
            is_large = gap > 0.5 * math.sqrt(self._averaged(variance)) or (
                gap > 0 and evidence.odds_grew(most, mean, 2)
            )
            surest = max(samples.evidence(most, mean), samples.evidence_of_shift(gap, pooled))
            if is_large and surest > ENOUGH:
                side = "above" if shift > 0 else "below"
                return f"has a mean {abs(shift):.3g} standard deviations {side} that of training"
        usual = variance / clipped.farthest
        least, most = 1 - self._ceiling(1 - usual, slack=2), self._ceiling(usual, slack=2)
        for bound, is_large in (least, score < least / 2.25), (most, score > most * 2.25):
            if is_large and samples.evidence(bound, score) > ENOUGH:
                return f"has {figures['spread']:.3g} times the standard deviation of training"
        return None

    def _stability(self) -> float | None:
        """Return the PSI between the quantiles. Values tied with one may count on either side."""
        if not self._known.inner or self._is_weighted:
            return None
        count, levels, shares = self._found.sum(), [0.0], [0.0]
        lines = zip(self._known.quantiles, self._lines[::2], self._lines[1::2], strict=True)
        for (by_group, _), below, above in lines:
            if 0 < (level := self._averaged(by_group)) < 1:
                levels.append(level)
                shares.append(min(max(level, below.count / count), 1 - above.count / count))
        return evidence.stability_index(np.diff([*levels, 1]), np.diff([*shares, 1]))


def _name_of(level: float) -> str:
    return {0: "minimum", 0.5: "median", 1: "maximum"}.get(level, f"{level:.2g} quantile")
