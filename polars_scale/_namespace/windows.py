"""The methods that scale each row by the rows before it."""

from datetime import timedelta
from typing import Literal

from polars_scale._namespace.base import Guide, Methods
from polars_scale._transforms import windows

type Window = int | str | timedelta | None
type Closed = Literal["right", "left"]


class WindowMethods[One, Many](Methods[One, Many]):
    def rolling_zscore(
        self,
        window: Window = None,
        *,
        by: Guide = None,
        min_samples: int | None = None,
        closed: Closed = "right",
    ) -> One:
        """Take the `zscore` of each row in its own window, which holds no later row.

        The output is floats, and null until the window has `min_samples` usable values.
        Nothing is kept, so `ps.fit` refuses it.

        Parameters
        ----------
        window
            A number of rows, a duration such as `"30d"` along `by`, or None for all rows so far.
        by
            A column of dates, datetimes or integers, in any order. Rows with the same value
            have the same window.
        min_samples
            By default a whole window of rows, or else 2.
        closed
            `"left"` leaves out the row itself, and any others with its `by` value.

        Examples
        --------
        >>> pl.Series([1, 2, 3, 3, 3]).scale.rolling_zscore(3).round(3).to_list()
        [None, None, 1.0, 0.577, 0.0]
        >>> pl.Series([1, 2, 3, 9]).scale.rolling_zscore(3, closed="left").to_list()
        [None, None, None, 7.0]
        """
        return self._one(windows.RollingZScore(window, min_samples, closed, by is not None), by=by)

    def rolling_minmax(
        self,
        window: Window = None,
        *,
        by: Guide = None,
        min_samples: int | None = None,
        closed: Closed = "right",
    ) -> One:
        """Take the `minmax` of each row in its own window, which holds no later row.

        The parameters are those of `rolling_zscore`. With `closed="left"`, a new high is
        above 1 and a new low is below 0.

        Examples
        --------
        >>> pl.Series([0, 8, 2, 2, 2]).scale.rolling_minmax(3).to_list()
        [None, None, 0.25, 0.0, 0.5]
        """
        return self._one(windows.RollingMinMax(window, min_samples, closed, by is not None), by=by)

    def rolling_robust(
        self,
        window: Window = None,
        *,
        by: Guide = None,
        min_samples: int | None = None,
        closed: Closed = "right",
    ) -> One:
        """Scale each row by the median and quartiles of its window, which holds no later row.

        The formula is that of `robust`, and the parameters are those of `rolling_zscore`.

        Examples
        --------
        >>> pl.Series([10, 20, 30, 40, 1030]).scale.rolling_robust(5).to_list()
        [None, None, None, None, 50.0]
        """
        return self._one(windows.RollingRobust(window, min_samples, closed, by is not None), by=by)

    def rolling_rank(
        self,
        window: Window = None,
        *,
        by: Guide = None,
        min_samples: int | None = None,
        closed: Closed = "right",
    ) -> One:
        """Rank each row from 0 to 1 in its own window, which holds no later row.

        The rank is the share of the window's other values that are lower, and an equal one
        counts as a half. The parameters are those of `rolling_zscore`.

        Examples
        --------
        >>> pl.Series([1, 9, 5, 5, 2]).scale.rolling_rank(3).to_list()
        [None, None, 0.5, 0.25, 0.0]
        """
        return self._one(windows.RollingRank(window, min_samples, closed, by is not None), by=by)

    def ewm_zscore(self, half_life: float, *, min_samples: int = 2) -> One:
        """Take the z-score of each row among the rows so far, of which older ones count less.

        `(x - x.ewm_mean(half_life=...)) / x.ewm_std(half_life=...)`, as floats. Nothing is
        kept, so `ps.fit` refuses it.

        Parameters
        ----------
        half_life
            After how many rows a weight has halved. Rows with a missing value count too.
        min_samples
            The output is null until there are so many usable values.

        Examples
        --------
        >>> pl.Series([5, 5, 8, 6]).scale.ewm_zscore(1).round(3).to_list()
        [None, 0.0, 0.655, -0.245]
        """
        return self._one(windows.EwmZScore(half_life, min_samples))
