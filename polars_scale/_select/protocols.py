"""What selection asks of scikit-learn's objects, without importing it."""

from collections.abc import Callable
from typing import Protocol


class Estimator(Protocol):
    """A scikit-learn estimator. The parameters of `fit` differ from one to the next."""

    @property
    def fit(self) -> Callable[..., object]: ...


type Scoring = str | Callable[..., float] | None
