from abc import ABC, abstractmethod
from typing import Generic, TypeVar

from polars_scale._transforms.base import Transform

One = TypeVar("One")
Many = TypeVar("Many")


class Methods(ABC, Generic[One, Many]):
    """Applies a transform with one output, or with several, to whatever owns the namespace."""

    @abstractmethod
    def _one(self, transform: Transform) -> One: ...

    @abstractmethod
    def _many(self, transform: Transform) -> Many: ...

    @abstractmethod
    def _previous(self) -> Transform | None:
        """Return the step that made the input, if that is known."""
