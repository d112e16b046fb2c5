from typing import Literal

from polars_scale._namespace.base import Guide, Methods
from polars_scale._transforms.power import BoxCox, YeoJohnson
from polars_scale._transforms.quantile import Quantile
from polars_scale._transforms.spline import Spline


class ShapeMethods[One, Many](Methods[One, Many]):
    def boxcox(
        self,
        lmbda: float | None = None,
        *,
        standardize: bool = True,
        ddof: int = 1,
        strict: bool = True,
    ) -> One:
        """Learn the power that makes positive values most nearly normal.

        `(x ** lmbda - 1) / lmbda`, or `log(x)` at 0, as floats.

        Parameters
        ----------
        lmbda
            The power. By default it is found by maximum likelihood over all rows.
        standardize
            Take the z-score of the result, which stays finite at any power. With `False`,
            a result that would overflow or round to a constant is an error.
        ddof
            As in `zscore`.
        strict
            Raise on values at or below 0. With `False` those give null.

        Examples
        --------
        >>> pl.Series([500, 501, 502, 504, 530]).scale.boxcox(ddof=0).round(3).to_list()
        [-1.023, -0.658, -0.339, 0.184, 1.836]
        """
        return self._one(BoxCox(lmbda, standardize, ddof, strict))

    def yeojohnson(
        self, lmbda: float | None = None, *, standardize: bool = True, ddof: int = 1
    ) -> One:
        """Learn the power that makes values of either sign most nearly normal.

        Box-Cox of `1 + x` from 0 up, and minus Box-Cox of `1 - x` with power `2 - lmbda`
        below, as floats. The parameters are those of `boxcox`.

        Examples
        --------
        >>> pl.Series([-1, 0, 8]).scale.yeojohnson(0.5, standardize=False).round(3).to_list()
        [-1.219, 0.0, 4.0]
        """
        return self._one(YeoJohnson(lmbda, standardize, ddof))

    def quantile(
        self,
        n_quantiles: int = 1000,
        *,
        output: Literal["uniform", "normal"] = "uniform",
        weights: Guide = None,
    ) -> One:
        """Learn evenly spaced quantiles, and give each value's position among them.

        The output is floats from 0 to 1: linear between quantiles, and flat beyond them.
        A value equal to several quantiles takes the middle of their levels.

        Parameters
        ----------
        n_quantiles
            How many, or one for each of the `n` usable values if those are fewer.
        output
            `"normal"` gives the normal score of the position, which is first kept
            between `0.5 / n` and `1 - 0.5 / n`.
        weights
            As in `zscore`.

        Examples
        --------
        >>> pl.Series([1, 5, 5, 5, 900]).scale.quantile().to_list()
        [0.0, 0.5, 0.5, 0.5, 1.0]
        """
        return self._one(Quantile(n_quantiles, output), weights=weights)

    def spline(
        self,
        knots: int = 5,
        *,
        degree: int = 3,
        method: Literal["uniform", "quantile"] = "uniform",
        weights: Guide = None,
    ) -> Many:
        """Learn knots over the range, and give B-splines with which a linear model can bend.

        The output is `knots + degree - 1` float columns, `x_sp0` and so on, as from
        scikit-learn's `SplineTransformer`. They sum to 1, and are flat beyond the range.

        Parameters
        ----------
        knots
            How many, from 2 to 100, with the minimum and the maximum.
        degree
            That of the polynomial between two knots, from 1 to 5. For steps, write
            `bin(k).scale.onehot()`.
        method
            Whether the knots are evenly spaced, or at evenly spaced quantiles.
        weights
            As in `zscore`, for `method="quantile"`.

        Examples
        --------
        >>> pl.Series("x", [0, 1, 4]).scale.spline(3, degree=1).rows()
        [(1.0, 0.0, 0.0), (0.5, 0.5, 0.0), (0.0, 0.0, 1.0)]
        """
        transform = Spline(knots, degree, method)
        if weights is not None and method == "uniform":
            raise ValueError("evenly spaced knots take no `weights`; add method='quantile'")
        return self._many(transform, weights=weights)
