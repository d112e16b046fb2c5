"""The methods for gaps and categories."""

from collections.abc import Iterable
from typing import Literal

import polars as pl

from polars_scale._namespace.base import Guide, Methods
from polars_scale._transforms.categories import Frequency, ImputeMode, Lump
from polars_scale._transforms.encode import Ordinal
from polars_scale._transforms.repair import Impute
from polars_scale._transforms.targets import TargetEncode, WeightOfEvidence


class CategoryMethods[One, Many](Methods[One, Many]):
    def impute(
        self, fill: Literal["mean", "median", "mode"] | float = "mean", *, weights: Guide = None
    ) -> One:
        """Learn the mean, median or mode, and put it in place of null and NaN.

        With no usable value to learn from, missing stays missing.

        Parameters
        ----------
        fill
            `"mean"`, `"median"`, or a number, for which nothing is learned. These give floats.
            `"mode"` is the commonest value, or on a tie the one that sorts first. It takes text
            and times too, and keeps the dtype.
        weights
            How much each row counts.

        Examples
        --------
        >>> pl.Series([1.0, None, float("nan"), 3.0]).scale.impute().to_list()
        [1.0, 2.0, 2.0, 3.0]
        >>> pl.Series(["b", None, "a", "b"]).scale.impute("mode").to_list()
        ['b', 'b', 'a', 'b']
        """
        if isinstance(fill, str) and fill not in ("mean", "median", "mode"):
            raise ValueError(f"`fill` must be 'mean', 'median', 'mode' or a number, got {fill!r}")
        if weights is not None and not isinstance(fill, str):
            raise ValueError(f"impute({fill!r}) learns nothing, so it takes no `weights`")
        return self._one(ImputeMode() if fill == "mode" else Impute(fill), weights=weights)

    def lump(
        self,
        *,
        min_count: int | None = None,
        keep: int | None = None,
        other: str = "other",
        weights: Guide = None,
    ) -> One:
        """Learn which categories are common, and give all the rest one name. The output is text.

        Categories that training did not see become `other` too, and a `onehot` or `ordinal`
        straight after this step always knows `other`.

        Parameters
        ----------
        min_count
            The fewest rows that a kept category has.
        keep
            The most categories to keep: the commonest, and on a tie those that sort first.
        other
            The name for the rest. They join any real category of that name.
        weights
            How much each row counts.

        Examples
        --------
        >>> pl.Series(["a", "b", "a", None]).scale.lump(min_count=2).to_list()
        ['a', 'other', 'a', None]
        """
        return self._one(Lump(min_count, keep, other), weights=weights)

    def ordinal(self, categories: Iterable[object] | None = None, *, strict: bool = True) -> One:
        """Give each category's UInt32 position from 0. Learns the categories, unless given.

        Parameters
        ----------
        categories
            The categories, in order. By default they are those of an Enum, or else the
            column's own, sorted.
        strict
            Raise on an unknown category. With `False` it gives null.

        Examples
        --------
        >>> pl.Series(["S", "L", "M"]).scale.ordinal(["S", "M", "L"]).to_list()
        [0, 2, 1]
        """
        return self._one(Ordinal(categories, strict))

    def frequency(self, *, weights: Guide = None) -> One:
        """Learn each category's share of the rows that have one. An unseen category gets 0.

        Parameters
        ----------
        weights
            How much each row counts.

        Examples
        --------
        >>> pl.Series(["a", "a", "b", "a", None]).scale.frequency().to_list()
        [0.75, 0.75, 0.25, 0.75, None]
        """
        return self._one(Frequency(), weights=weights)

    def woe(self, target: str | pl.Expr | pl.Series, *, weights: Guide = None) -> One:
        """Learn each category's weight of evidence for an event.

        That is the log of its share of the events over its share of the other rows, with 0.5
        added to both of its counts. A missing category is one of its own, and an unseen one
        gets 0. A row counts toward its own result, so bin or lump rare categories first.

        Parameters
        ----------
        target
            True or 1 for an event, and False or 0 otherwise. Rows without it are left out.
        weights
            How much each row counts.

        Examples
        --------
        >>> loans = pl.DataFrame({"grade": ["a", "a", "b", "b"], "bad": [0, 0, 1, 1]})
        >>> loans.select(pl.col("grade").scale.woe("bad").round(3))["grade"].to_list()
        [-1.609, -1.609, 1.609, 1.609]
        """
        return self._one(WeightOfEvidence(), target=target, weights=weights)

    def target_encode(
        self,
        target: str | pl.Expr | pl.Series,
        *,
        fold: str | pl.Expr | pl.Series,
        smoothing: float = 10.0,
        weights: Guide = None,
    ) -> One:
        """Learn each category's mean target, and never show a row its own.

        The result is (sum + smoothing × overall mean) / (count + smoothing), so an unseen
        category gets the overall mean.

        Parameters
        ----------
        target
            Numbers or Booleans. Rows without one are left out.
        fold
            Integers, such as a row number or a customer id. A row is encoded from the training
            rows whose fold differs from its own modulo 5. Where the fold is null or absent, as
            in new data, they all count. A row that is learned from must have one.
        smoothing
            How many rows the overall mean counts as.
        weights
            How much each row counts.

        Examples
        --------
        >>> sales = pl.DataFrame({"id": [0, 1, 2], "shop": ["a", "a", "b"], "sold": [1, 3, 8]})
        >>> encoded = pl.col("shop").scale.target_encode("sold", fold="id", smoothing=0)
        >>> sales.select(encoded)["shop"].to_list()
        [3.0, 1.0, 2.0]
        """
        return self._one(TargetEncode(smoothing), target=target, fold=fold, weights=weights)
