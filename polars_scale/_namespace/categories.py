"""The methods for gaps and categories."""

from typing import Literal

from polars_scale._namespace.base import Many, Methods, One
from polars_scale._transforms import repair


class CategoryMethods(Methods[One, Many]):
    def impute(self, fill: Literal["mean", "median"] | float = "mean") -> One:
        """Learn the mean or median, and put it in place of null and NaN.

        The output is floats. With no usable value to learn from, missing stays missing.

        Parameters
        ----------
        fill
            `"mean"`, `"median"`, or a number, for which nothing is learned.

        Examples
        --------
        >>> pl.Series([1.0, None, float("nan"), 3.0]).scale.impute().to_list()
        [1.0, 2.0, 2.0, 3.0]
        """
        return self._one(repair.Impute(fill))
