import datetime as dt
from collections.abc import Iterable
from typing import Literal

from polars_scale._namespace.base import Guide, Methods
from polars_scale._transforms.bins import MIN_SHARE, Bin, Edge
from polars_scale._transforms.encode import OneHot
from polars_scale._transforms.periodic import Cyclic, TimeOfDay
from polars_scale._transforms.products import Poly


class EncodingMethods[One, Many](Methods[One, Many]):
    def bin(
        self,
        bins: int | Iterable[Edge] = 10,
        *,
        method: Literal["uniform", "quantile", "kmeans"] = "uniform",
        closed: Literal["left", "right"] = "left",
        labels: Iterable[str] | Literal["intervals"] | None = None,
        target: Guide = None,
        monotone: bool = False,
        min_share: float = MIN_SHARE,
        weights: Guide = None,
    ) -> One:
        """Learn bin edges, unless they are given, and give each value's bin.

        The output is a UInt32 index from 0, or an ordered Enum of `labels`. The outer
        bins are open-ended, equal values share a bin, and ties can leave a bin empty.

        Parameters
        ----------
        bins
            How many bins, or the increasing inner edges.
        method
            Bins of equal width, of equal count, or of least squared error.
        closed
            The side of a bin that includes its edge.
        labels
            One name for each bin, or `"intervals"` for names such as `[18, 65)`. Intervals of
            learned edges need `ps.fit`.
        target
            A numeric or Boolean column, in place of `method`. The bins are those that leave it
            the least squared error, and any that are not needed stay empty at the top.
        monotone
            Make the target's mean rise, or fall, from each bin to the next.
        min_share
            With a `target`, the least share of the rows, or of their weight, in a bin.
        weights
            What each row counts for, with `method="quantile"` or a `target`.

        Examples
        --------
        >>> pl.Series([0, 3, 7, 10, None]).scale.bin(2).to_list()
        [0, 0, 1, 1, None]
        >>> pl.Series([17, 18, 70]).scale.bin([18], labels=["child", "adult"]).to_list()
        ['child', 'adult', 'adult']
        >>> pl.Series([1, 2, 3, 4]).scale.bin(2, target=pl.Series([0, 0, 0, 1])).to_list()
        [0, 0, 0, 1]
        """
        kind = "target" if target is not None and method == "uniform" else method
        transform = Bin(bins, kind, closed, labels, monotone, min_share)
        guides = {"target": target, "weights": weights}
        transform.check_roles(role for role, guide in guides.items() if guide is not None)
        return self._one(transform, **guides)

    def onehot(
        self,
        categories: Iterable[object] | None = None,
        *,
        drop_first: bool = False,
        strict: bool = True,
    ) -> Many:
        """Give a UInt8 column `x_<category>` for each category. Learns them only in `ps.fit`.

        A missing value is null in every column.

        Parameters
        ----------
        categories
            The categories, in order. By default they are those of an Enum, or of the `bin`
            or `time_of_day` step before this one, or the sorted ones that `ps.fit` finds.
        drop_first
            Leave out the first category's column.
        strict
            Raise on an unknown category. With `False` it gives zeros or, with
            `drop_first`, where zeros mean the first category, nulls.

        Examples
        --------
        >>> pl.DataFrame({"x": [1, 9]}).select(pl.col("x").scale.bin(2).scale.onehot()).to_dicts()
        [{'x_0': 1, 'x_1': 0}, {'x_0': 0, 'x_1': 1}]
        """
        previous = self._previous()
        if categories is None and previous is not None:
            categories = previous.known_outputs()
        return self._many(OneHot(categories, drop_first, strict))

    def poly(self, degree: int) -> Many:
        """Give the float columns `x^2` up to `x^degree`. Learns nothing.

        Examples
        --------
        >>> pl.Series("x", [3]).scale.poly(3).to_dicts()
        [{'x^2': 9.0, 'x^3': 27.0}]
        """
        return self._many(Poly(degree))

    def cyclic(self, period: float | Literal["day", "week", "year"], *, harmonics: int = 1) -> Many:
        """Place values on a circle, as float columns `x_sin` and `x_cos`. Learns nothing.

        Parameters
        ----------
        period
            A number for a numeric column. For a temporal one, a cycle of local wall time
            that starts at midnight, on Monday or on 1 January.
        harmonics
            How many multiples of the frequency: 2 adds `x_sin2` and `x_cos2`.

        Examples
        --------
        >>> pl.Series("hour", [6, 30]).scale.cyclic(24)["hour_sin"].to_list()
        [1.0, 1.0]
        """
        return self._many(Cyclic(period, harmonics))

    def time_of_day(self, every: str | dt.timedelta = "1h") -> One:
        """Give the UInt32 slot of the local day, of a Time or Datetime. Learns nothing.

        Parameters
        ----------
        every
            The length of a slot, as a timedelta or in Polars' duration language.

        Examples
        --------
        >>> from datetime import time
        >>> pl.Series([time(2, 59), time(3), time(23, 30)]).scale.time_of_day("3h").to_list()
        [0, 1, 7]
        """
        return self._one(TimeOfDay(every))
