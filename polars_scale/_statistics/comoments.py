"""Sums of products of columns, from which any least-squares fit follows."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import reduce
from typing import Literal, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_scale._core.arrays import Floats
from polars_scale._core.limits import MAX_PRODUCTS
from polars_scale._statistics.base import Aggregator, Rows
from polars_scale._statistics.counts import FEW_VALUES
from polars_scale._statistics.values import usable_array

type Label = str | int
type TargetKind = Literal["quantity", "classes", "integers"]
"""Integers are summed as classes while they have few values, as a quantity follows from those."""

# Small enough for a chunk of all columns to stay in cache.
_CHUNK_VALUES = 100_000


@dataclass(frozen=True)
class CoMoments:
    """Sums over each fold's rows, of distances d from `pivots`, where 0 stands for missing.

    Pivots are values of their columns, so a constant's distances are exactly 0, and large
    offsets cost no digits. With `classes`, the last columns are their indicators and a spare
    one of zeros.
    """

    pivots: list[float]
    products: Floats
    """[fold, i, j]: the sum of d_i * d_j."""
    sums: Floats
    """[fold, i, j]: the sum of d_i over the rows where j is present."""
    counts: Floats
    """[fold, i, j]: the rows where both are present."""
    classes: list[Label] | None = None

    def shifted(self, by: Floats) -> CoMoments:
        """Add `by` to every present distance. It may differ from fold to fold."""
        down, across = by[..., :, None], by[..., None, :]
        sums = self.sums + down * self.counts
        products = self.products + down * self.sums.swapaxes(1, 2) + across * sums
        return replace(self, products=products, sums=sums)

    def with_classes(self, classes: list[Label]) -> CoMoments:
        assert self.classes is not None
        if classes == self.classes:
            return self
        first = len(self.pivots) - len(self.classes) - 1
        places = {label: first + i for i, label in enumerate(self.classes)}
        order = [*range(first), *(places.get(label, -1) for label in classes), -1]
        tables = (table[:, order][:, :, order] for table in (self.products, self.sums, self.counts))
        products, sums, counts = tables
        return CoMoments([self.pivots[i] for i in order], products, sums, counts, classes)

    def as_quantity(self) -> CoMoments:
        """Replace the indicators of integer classes by the one column that they add up to."""
        if self.classes is None:
            return self
        values = [int(label) for label in self.classes]
        first, pivot = len(self.pivots) - len(values) - 1, values[len(values) // 2] if values else 0
        distances = np.array([*(float(value - pivot) for value in values), 0.0])

        def added(table: Floats) -> Floats:
            return np.concatenate([table[:, :first], (distances @ table[:, first:])[:, None]], 1)

        # Every indicator is present just where the target is, so any of them can stand for it.
        kept = slice(first + 1)
        return CoMoments(
            [*self.pivots[:first], pivot],
            added(added(self.products).swapaxes(1, 2)),
            added(self.sums[:, :, kept]),
            self.counts[:, kept, kept],
        )


@dataclass(frozen=True)
class Products(Aggregator[CoMoments]):
    """The co-moments of features and, last, a target. Rows without a target are left out."""

    width: int
    target: TargetKind = "quantity"
    folds: int = 1
    seed: int = 0
    most_products: int = MAX_PRODUCTS
    complete_rows: bool = False
    """Whether to leave out rows with a missing feature too."""

    def __post_init__(self) -> None:
        self._check_size(0)

    @property
    def needs_positions(self) -> bool:
        return self.folds > 1

    def wants_raw(self, column: int) -> bool:
        return self.target == "classes" and column == self.width - 1

    def summarise(self, rows: Rows) -> CoMoments:
        columns = list(rows.columns)
        classes = self._classes(columns[-1])
        if classes is not None:
            codes = _codes(columns.pop(), classes)
        pivots = [_pivot(column) for column in columns]
        pivots += [] if classes is None else [0] * (len(classes) + 1)
        size = len(pivots)
        products, sums, counts = np.zeros((3, self.folds, size, size))
        total = CoMoments(pivots, products, sums, counts, classes)
        step = max(_CHUNK_VALUES // size, 2_000)
        for start in range(0, rows.height, step):
            block = np.empty((size, min(step, rows.height - start)))
            block[len(columns) :] = 0
            for row, column, pivot in zip(block, columns, pivots, strict=False):
                _write_distances(column.slice(start, step), pivot, row)
            if classes is not None:
                chunk = codes[start : start + step]
                labelled = np.flatnonzero(chunk >= 0)
                block[len(columns) + chunk[labelled], labelled] = 1
                block[-1] = np.where(chunk < 0, np.nan, 0)
            if self.folds == 1:
                self._add(total, 0, block)
                continue
            folds = self._folds(rows.start + start, block.shape[1])
            for fold in range(self.folds):
                self._add(total, fold, block[:, folds == fold])
        return total

    def merge(self, first: CoMoments, second: CoMoments) -> CoMoments:
        classes = None
        if first.classes is not None and second.classes is not None:
            classes = self._as_classes({*first.classes, *second.classes})
        first, second = (
            each.as_quantity() if classes is None else each.with_classes(classes)
            for each in (first, second)
        )
        seen = first.counts.sum(axis=0).diagonal() > 0
        pivots = [
            a if has else b for a, b, has in zip(first.pivots, second.pivots, seen, strict=True)
        ]
        with np.errstate(over="ignore", invalid="ignore"):
            second = second.shifted(
                np.array([float(b - a) for a, b in zip(pivots, second.pivots, strict=True)])
            )
            products, sums = first.products + second.products, first.sums + second.sums
        return CoMoments(pivots, products, sums, first.counts + second.counts, first.classes)

    def _classes(self, target: pl.Series) -> list[Label] | None:
        """Return the classes of a batch, or None if its target is a quantity."""
        if self.target == "classes":
            return self._as_classes(target.unique().drop_nulls().cast(pl.String).to_list())
        # Most quantities show themselves in their first rows, which saves hashing them all.
        if self.target == "quantity" or target.head(1000).drop_nulls().n_unique() > FEW_VALUES:
            return None
        values = target.unique().drop_nulls().head(FEW_VALUES + 1)
        return self._as_classes([int(value) for value in values])

    def _as_classes(self, labels: Collection[Label]) -> list[Label] | None:
        if self.target == "integers" and len(labels) > FEW_VALUES:
            return None
        self._check_size(len(labels))
        return sorted(labels)

    def _check_size(self, classes: int) -> None:
        features, most = self.width - 1, math.isqrt(self.most_products // self.folds) - 1
        if features + classes > most:
            found = f" and at least {classes:,} classes" if classes else ""
            remedies = [
                "thin the features with select_univariate",
                *["use fewer classes"] * bool(classes),
                *["lower `cv`"] * (self.folds > 2),
                *["do without `executor`"] * (self.most_products < MAX_PRODUCTS),
            ]
            raise ValueError(
                f"least squares takes up to {most:,} features and classes in all, "
                f"got {features:,} features{found}; {', or '.join(remedies)}"
            )

    def _folds(self, start: int, length: int) -> NDArray[np.uint64]:
        """Deal each run of `folds` rows out to all the folds, from a random one on."""
        runs, places = np.divmod(np.arange(start, start + length, dtype=np.uint64), self.folds)
        mixed = reduce(_mix, range(2), runs + np.uint64(self.seed * 0x9E3779B97F4A7C15 % 2**64))
        return (places + (mixed >> np.uint64(32))) % np.uint64(self.folds)

    def _add(self, total: CoMoments, fold: int, block: Floats) -> None:
        with np.errstate(over="ignore", invalid="ignore"):  # reported from the totals
            sums = block.sum(axis=1)
            if np.isfinite(sums).all():
                total.sums[fold] += sums[:, None]
                total.counts[fold] += block.shape[1]
            else:
                present = np.isfinite(block)
                present &= present.all(axis=0) if self.complete_rows else present[-1]
                block, weights = np.where(present, block, 0), present.astype(float)
                total.sums[fold] += block @ weights.T
                total.counts[fold] += weights @ weights.T
            # BLAS is slow on a few long rows.
            is_narrow = len(block) <= 4
            total.products[fold] += (
                np.vecdot(block[:, None], block) if is_narrow else block @ block.T
            )


@dataclass(frozen=True)
class PairProducts(Products):
    """The co-moments of one feature and the target, over the rows that have both."""

    width: int = 2
    complete_rows: bool = True

    @classmethod
    def summarise_all(cls, jobs: list[tuple[Self, Rows]]) -> list[CoMoments]:
        # All the pairs of a pass have the same target.
        target = jobs[0][1].columns[1]
        gapless = [i for i, (_, r) in enumerate(jobs) if not any(c.has_nulls() for c in r.columns)]
        paired = zip(gapless, _with_target([jobs[i][1] for i in gapless], target), strict=True)
        found = {i: moments for i, moments in paired if np.isfinite(moments.sums).all()}
        if rest := [i for i in range(len(jobs)) if i not in found]:
            found.update(zip(rest, super().summarise_all([jobs[i] for i in rest]), strict=True))
        return [found[i] for i in range(len(jobs))]


@np.errstate(over="ignore", invalid="ignore")  # reported from the totals
def _with_target(features: list[Rows], target: pl.Series) -> list[CoMoments]:
    """Pair each feature with the target, as if no value were missing, so that they share it."""
    if not features:
        return []
    columns = [target, *(rows.series for rows in features)]
    pivots = [_pivot(column) for column in columns]
    totals, step = np.zeros((len(columns), 3)), _CHUNK_VALUES // 2
    for start in range(0, len(target), step):
        y, x = np.empty((2, min(step, len(target) - start)))
        for i, (column, pivot) in enumerate(zip(columns, pivots, strict=True)):
            distances = x if i else y
            _write_distances(column.slice(start, step), pivot, distances)
            totals[i] += distances.sum(), distances @ distances, distances @ y
    (sum_y, yy, _), counts = totals[0], np.full((1, 2, 2), float(len(target)))
    return [
        CoMoments(
            [pivot, pivots[0]],
            np.array([[[xx, xy], [xy, yy]]]),
            np.array([[[sum_x, sum_x], [sum_y, sum_y]]]),
            counts,
        )
        for pivot, (sum_x, xx, xy) in zip(pivots[1:], totals[1:], strict=True)
    ]


def _mix(bits: NDArray[np.uint64], _: int) -> NDArray[np.uint64]:
    return (bits ^ (bits >> np.uint64(31))) * np.uint64(0xBF58476D1CE4E5B9) + np.uint64(1)


def _codes(target: pl.Series, classes: list[Label]) -> NDArray[np.int64]:
    """Return each row's place among the sorted classes, or -1 if it has none."""
    if target.dtype.is_numeric():
        places = (
            pl.Series(classes, dtype=target.dtype, strict=False)
            .search_sorted(target)
            .set(target.is_null(), None)
        )
    else:
        places = target.cast(pl.String).cast(pl.Enum(map(str, classes))).to_physical()
    return places.cast(pl.Int64).fill_null(-1).to_numpy()


def _pivot(column: pl.Series) -> float:
    """Return a typical value of the column, as a Python number."""
    values = usable_array(column.gather_every(len(column) // 64 + 1))
    values = values if len(values) else usable_array(column)[:64]
    return np.sort(values)[len(values) // 2].item() if len(values) else 0


def _write_distances(column: pl.Series, pivot: float, out: Floats) -> None:
    if column.dtype.is_float():
        with np.errstate(over="ignore"):
            np.subtract(column.to_numpy(), pivot, out=out)
    elif abs(pivot) < 2**52:
        np.subtract(column.cast(pl.Float64).to_numpy(), pivot, out=out)
    else:
        out[:] = (
            (column.cast(pl.Int128) - pl.Series([pivot], dtype=pl.Int128))
            .cast(pl.Float64)
            .to_numpy()
        )
