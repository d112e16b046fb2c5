"""What the methods of `.scale` have in common, whoever owns the namespace."""

import reprlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import wraps
from inspect import isfunction
from typing import TYPE_CHECKING, get_args

import polars as pl

from polars_scale._plan.recipe import as_exprs
from polars_scale._statistics.base import Role
from polars_scale._transforms.base import AnyTransform

type Guide = str | pl.Expr | pl.Series | None
"""A column by its name or as an expression or, beside a Series, another Series."""

# What scikit-learn and pandas call our options.
_FOREIGN = {
    "strategy": "the first argument of impute, or method= in bin",
    "feature_range": "two numbers, as in minmax(0, 1)",
    "n_bins": "the first argument, as in bin(5)",
    "encode": "a further step, as in bin(5).scale.onehot()",
    "right": 'closed="right"',
    "quantile_range": "quantiles=(0.25, 0.75), from 0 to 1",
    "output_distribution": 'output="normal"',
    "with_mean": "zscore(center=False)",
    "with_centering": "robust(center=False)",
    "with_std": "center()",
    "drop": "drop_first=True",
    "handle_unknown": "strict=False",
    "fill_value": "the first argument, as in impute(0)",
    "sample_weight": "weights=",
}
_FOREIGN_METHODS = {
    **dict.fromkeys(("standardize", "standardise", "standard"), "zscore()"),
    **dict.fromkeys(("normalize", "normalise"), "minmax(), or ps.normalize_rows for unit rows"),
    **dict.fromkeys(("cut", "qcut", "discretize"), "bin()"),
    "to_dummies": "onehot()",
}


class _Short(reprlib.Repr):
    def repr_instance(self, x: object, level: int) -> str:
        return str(x) if isinstance(x, pl.Expr) else super().repr_instance(x, level)


_SHORT = _Short()
_SHORT.maxstring = _SHORT.maxother = 60


def written(name: str, args: tuple[object, ...], options: Mapping[str, object]) -> str:
    """Spell out a call, with long arguments cut short."""
    parts = [*map(_SHORT.repr, args), *(f"{k}={_SHORT.repr(v)}" for k, v in options.items())]
    return f"{name}({', '.join(parts)})"


def guide_exprs(guides: Mapping[str, Guide]) -> dict[Role, pl.Expr]:
    given = (role for role in get_args(Role) if guides.get(role) is not None)
    exprs = {}
    for role in given:
        if not isinstance(guides[role], str | pl.Expr):
            kind = type(guides[role]).__name__
            raise TypeError(f"`{role}` must be a column's name or an expression, got {kind}")
        (exprs[role],) = as_exprs([guides[role]])
    return exprs


class Methods[One, Many](ABC):
    """Applies a transform with one output, or with several, to whatever owns the namespace."""

    _written = ""
    """The call that is being made, for the expression to print."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        for name, method in list(vars(cls).items()):
            if isfunction(method) and not name.startswith("_"):
                setattr(cls, name, _noting(method))

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> object:
            hint = f"; here that is {_FOREIGN_METHODS[name]}" if name in _FOREIGN_METHODS else ""
            raise AttributeError(f"`.scale` has no method {name!r}{hint}", name=name, obj=self)

    @abstractmethod
    def _one(self, transform: AnyTransform, **guides: Guide) -> One: ...

    @abstractmethod
    def _many(self, transform: AnyTransform, **guides: Guide) -> Many: ...

    @abstractmethod
    def _previous(self) -> AnyTransform | None:
        """Return the step that made the input, if that is known."""


def _noting[T](method: Callable[..., T]) -> Callable[..., T]:
    """Make a method note how it was called, and say how we write others' options."""

    @wraps(method)
    def noting(self: Methods[object, object], *args: object, **options: object) -> T:
        for name in options.keys() & _FOREIGN.keys():
            raise TypeError(f"{method.__name__} has no `{name}`; here that is {_FOREIGN[name]}")
        self._written = written(method.__name__, args, options)
        return method(self, *args, **options)

    return noting
