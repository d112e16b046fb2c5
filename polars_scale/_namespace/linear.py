from polars_scale._namespace.base import Guide, Methods
from polars_scale._transforms import linear, repair


class LinearMethods[One, Many](Methods[One, Many]):
    def minmax(self, low: float = 0.0, high: float = 1.0, *, clip: bool = False) -> One:
        """Learn the minimum and maximum, and map them to exactly `low` and `high`.

        `low + (high - low) * (x - min) / (max - min)`, as floats. A constant column gives
        the midpoint.

        Parameters
        ----------
        low, high
            The ends of the output range.
        clip
            Keep infinities, and new data beyond the fitted range, within those ends.

        Examples
        --------
        >>> pl.DataFrame({"lb": [115, 140, 175, None]}).select(pl.col("lb").scale.minmax())
        shape: (4, 1)
        ┌──────────┐
        │ lb       │
        │ ---      │
        │ f64      │
        ╞══════════╡
        │ 0.0      │
        │ 0.416667 │
        │ 1.0      │
        │ null     │
        └──────────┘
        >>> pl.Series([10, 10]).scale.minmax().to_list()
        [0.5, 0.5]
        """
        return self._one(linear.MinMax(low, high, clip))

    def zscore(self, *, ddof: int = 1, center: bool = True, weights: Guide = None) -> One:
        """Learn the mean and standard deviation, and make them 0 and 1.

        `(x - mean) / std`, as floats. A constant column gives exactly 0.

        Parameters
        ----------
        ddof
            The variance divides by `n - ddof`. Polars uses 1, and scikit-learn 0.
        center
            With `False` it only divides, so zeros stay zero and a constant stays as it is.
        weights
            A column or expression that says how much each row counts. Only the
            proportions matter, and 0 leaves a row out of the statistics.

        Examples
        --------
        >>> pl.Series([2.0, float("nan"), 4.0, None, 6.0]).scale.zscore().to_list()
        [-1.0, nan, 0.0, None, 1.0]
        >>> pl.Series([0.1, 0.1, 0.1]).scale.zscore().to_list()
        [0.0, 0.0, 0.0]
        >>> pl.Series([0, 2, 4]).scale.zscore(center=False).to_list()
        [0.0, 1.0, 2.0]
        """
        return self._one(linear.ZScore(ddof, center=center), weights=weights)

    def center(self, *, weights: Guide = None) -> One:
        """Learn the mean, and subtract it. The output is floats.

        Parameters
        ----------
        weights
            As in `zscore`.

        Examples
        --------
        >>> pl.Series([1, 2, 6]).scale.center().to_list()
        [-2.0, -1.0, 3.0]
        >>> pl.Series([0, 8]).scale.center(weights=pl.Series([3, 1])).to_list()
        [-2.0, 6.0]
        """
        return self._one(linear.Center(), weights=weights)

    def maxabs(self) -> One:
        """Learn the largest absolute value, and divide by it.

        The output is floats. Zeros stay zero, and the largest value is exactly 1 or -1.

        Examples
        --------
        >>> pl.Series([-4, 0, 1]).scale.maxabs().to_list()
        [-1.0, 0.0, 0.25]
        """
        return self._one(linear.MaxAbs())

    def robust(
        self,
        *,
        quantiles: tuple[float, float] = (0.25, 0.75),
        center: bool = True,
        weights: Guide = None,
    ) -> One:
        """Learn the median and a quantile range, which outliers barely move.

        `(x - median) / (upper - lower)`, as floats. Where those two quantiles are tied, it
        divides by the whole range.

        Parameters
        ----------
        quantiles
            The levels of the lower and upper quantile, from 0 to 1.
        center, weights
            As in `zscore`.

        Examples
        --------
        >>> pl.Series([10, 20, 30, 40, 1030]).scale.robust().to_list()
        [-1.0, -0.5, 0.0, 0.5, 50.0]
        >>> pl.Series([4, 4, 4, 4, 17004]).scale.robust().to_list()
        [0.0, 0.0, 0.0, 0.0, 1.0]
        """
        return self._one(linear.Robust(quantiles, center=center), weights=weights)

    def winsorize(
        self, *, quantiles: tuple[float, float] = (0.01, 0.99), weights: Guide = None
    ) -> One:
        """Learn two quantiles, and clip to them. The output is floats.

        Parameters
        ----------
        quantiles
            The levels of the lower and upper quantile, from 0 to 1.
        weights
            As in `zscore`.

        Examples
        --------
        >>> pl.Series([1, 2, 3, 4, 99]).scale.winsorize(quantiles=(0, 0.75)).to_list()
        [1.0, 2.0, 3.0, 4.0, 4.0]
        """
        return self._one(repair.Winsorize(quantiles), weights=weights)
