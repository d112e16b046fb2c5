import math

from polars_scale._namespace.base import Methods
from polars_scale._transforms import log


class LogMethods[One, Many](Methods[One, Many]):
    def log(self, base: float = math.e, *, offset: float = 0.0, strict: bool = True) -> One:
        """Take the logarithm of `x + offset`, as floats. Learns nothing.

        Parameters
        ----------
        base
            Whole powers of 2 and 10 are exact in those bases.
        offset
            Added first, to move zeros into the domain.
        strict
            Raise where `x + offset` is at or below 0. With `False` those give null, which
            is the form to use inside `when/then`, as Polars computes both branches.

        Examples
        --------
        >>> pl.Series([1, 0, -2]).scale.log(strict=False).to_list()
        [0.0, None, None]
        """
        return self._one(log.Log(strict, base, offset))

    def log2(self, *, strict: bool = True) -> One:
        """Take the logarithm to base 2, as floats. Learns nothing. See `log`.

        Examples
        --------
        >>> pl.Series([0.5, 1024.0]).scale.log2().to_list()
        [-1.0, 10.0]
        """
        return self._one(log.Log(strict, 2, 0.0))

    def log10(self, *, strict: bool = True) -> One:
        """Take the logarithm to base 10, as floats. Learns nothing. See `log`.

        Examples
        --------
        >>> pl.Series([1000, 1000000]).scale.log10().to_list()
        [3.0, 6.0]
        """
        return self._one(log.Log(strict, 10, 0.0))

    def log1p(self, *, strict: bool = True) -> One:
        """Take `log(1 + x)`, as floats that are accurate near 0. Learns nothing.

        Parameters
        ----------
        strict
            Raise on values at or below -1. With `False` those give null.

        Examples
        --------
        >>> pl.Series([0.0, 1e-20]).scale.log1p().to_list()
        [0.0, 1e-20]
        """
        return self._one(log.Log1p(strict))

    def symlog(self) -> One:
        """Take `sign(x) * log1p(abs(x))`, as floats. Learns nothing.

        This is the logarithm for columns with zeros and negative values.

        Examples
        --------
        >>> pl.Series([-99, 0, 99]).scale.symlog().round(3).to_list()
        [-4.605, 0.0, 4.605]
        """
        return self._one(log.SymLog())

    def exp(self) -> One:
        """Take `e ** x`, as floats. Learns nothing.

        Examples
        --------
        >>> pl.Series([0, 1]).scale.exp().round(3).to_list()
        [1.0, 2.718]
        """
        return self._one(log.Exp())

    def expm1(self) -> One:
        """Take `e ** x - 1`, as floats that are accurate near 0. Learns nothing.

        Examples
        --------
        >>> pl.Series([0.0, 1e-20]).scale.expm1().to_list()
        [0.0, 1e-20]
        """
        return self._one(log.Expm1())

    def logit(self, *, strict: bool = True) -> One:
        """Take the log-odds `log(x / (1 - x))`, as floats. Learns nothing.

        Parameters
        ----------
        strict
            Raise on values not strictly between 0 and 1. With `False` those give null.

        Examples
        --------
        >>> pl.Series([0.5, 0.9, 1.0]).scale.logit(strict=False).round(3).to_list()
        [0.0, 2.197, None]
        """
        return self._one(log.Logit(strict))
